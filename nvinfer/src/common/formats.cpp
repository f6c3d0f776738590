#include "common/formats.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <map>

namespace ingot::nv {
namespace {

struct FormatRow {
  const char* name;
  ingot_layout layout;
};

const std::map<TensorFormat, FormatRow>& format_rows() {
  using enum TensorFormat;
  static const std::map<TensorFormat, FormatRow> rows{
      {kLINEAR, {"linear", {0, 1, 0}}}, {kCHW2, {"chw2", {2, 2, 0}}},      {kHWC8, {"hwc8", {2, 8, 1}}},
      {kCHW4, {"chw4", {2, 4, 0}}},     {kCHW16, {"chw16", {2, 16, 0}}},   {kCHW32, {"chw32", {2, 32, 0}}},
      {kDHWC8, {"dhwc8", {3, 8, 1}}},   {kCDHW32, {"cdhw32", {3, 32, 0}}}, {kHWC, {"hwc", {2, 1, 1}}},
      {kHWC16, {"hwc16", {2, 16, 1}}},  {kDHWC, {"dhwc", {3, 1, 1}}}};
  return rows;
}

}  // namespace

std::vector<Format> Format::all_for(const Extents& shape) {
  std::vector<Format> formats{{}};
  for (const auto& [kind, row] : format_rows()) {
    const int axis = Format{kind}.channel_axis(shape.size());
    if (kind != TensorFormat::kLINEAR && axis >= 0 && shape[axis] > 0) formats.push_back({kind, shape[axis]});
  }
  return formats;
}

const char* Format::name() const { return format_rows().at(kind).name; }
ingot_layout Format::layout() const { return format_rows().at(kind).layout; }

Extents Format::stored(Extents shape) const {
  if (is_linear()) return shape;
  const int axis = channel_axis(shape.size());
  if (axis < 0 || shape[axis] != channels) fail("the shape {} does not have {} channels", shape, channels);
  const std::int64_t vectors = shape[axis] = (channels + lanes() - 1) / lanes();
  if (layout().channels_last != 0) shape.erase(shape.begin() + axis);
  shape.push_back(layout().channels_last != 0 ? vectors * lanes() : lanes());
  return shape;
}

Extents Format::logical(Extents stored) const {
  if (is_linear()) return stored;
  if (std::ssize(stored) < layout().space_rank + 2 - layout().channels_last) fail("{} is not in {}", stored, name());
  stored.pop_back();
  const auto space = stored.end() - layout().space_rank;
  if (layout().channels_last != 0) {
    stored.insert(space, channels);
  } else {
    space[-1] = channels;
  }
  return stored;
}

Extents Format::strides(const Extents& shape) const {
  Extents strides = stored(shape);
  if (!is_linear()) strides.back() /= lanes();
  std::int64_t next = 1;
  for (auto extent = strides.rbegin(); extent != strides.rend(); ++extent) next *= std::exchange(*extent, next);
  if (is_linear()) return strides;
  strides.pop_back();
  if (layout().channels_last != 0) strides.insert(strides.end() - layout().space_rank, 1);
  return strides;
}

Tensor Format::arranged(const Tensor& linear) const {
  if (is_linear()) return linear;
  const Tensor source = linear.to(Device::cpu()), result(linear.dtype(), stored(linear.shape()));
  std::memset(result.data(), 0, result.bytes());
  const Extents &shape = linear.shape(), steps = strides(shape);
  const auto size = static_cast<std::int64_t>(size_of(linear.dtype()));
  const int channel = channel_axis(shape.size()), width = lanes();
  for (std::int64_t index = 0; index < source.count(); ++index) {
    std::int64_t place = 0, rest = index;
    for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; rest /= shape[axis--]) {
      const std::int64_t at = rest % shape[axis];
      place += axis == channel ? at / width * steps[axis] * width + at % width : at * steps[axis] * width;
    }
    std::memcpy(static_cast<char*>(result.data()) + place * size,
                static_cast<const char*>(source.data()) + index * size, size);
  }
  return result;
}

}  // namespace ingot::nv
