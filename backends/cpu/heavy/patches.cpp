#include "cpu/heavy/patches.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "cpu/host/threads.h"
#include "sym/interval.h"

namespace ingot::cpu {
namespace {

/// The taps of a window, along one axis, that take part in one product.
struct Taps {
  std::int64_t first = 0, step = 1, count = 1;
};

Taps taps_of(const op::Conv& conv, int axis, std::int64_t phase) {
  const std::int64_t size = conv.window.size[axis], stride = conv.window.strides[axis];
  const std::int64_t dilation = conv.window.dilations[axis];
  if (!conv.transposed) return {0, 1, size};
  const std::int64_t step = stride / std::gcd(stride, dilation);
  for (std::int64_t first = 0; first < size; ++first) {
    if (first * dilation % stride == phase) return {first, step, divide_up(size - first, step)};
  }
  return {0, 1, 0};
}

RowAxis row_axis_of(const op::Conv& conv, int axis, std::int64_t phase, std::int64_t result_extent,
                    const Bindings& symbols) {
  const std::int64_t stride = conv.window.strides[axis], dilation = conv.window.dilations[axis];
  const std::int64_t pad = conv.window.pads_before[axis].evaluate(symbols);
  const Taps taps = taps_of(conv, axis, phase);
  if (!conv.transposed) return {result_extent, taps.count, -pad, stride, dilation};
  // Solves result + pad = input * stride + tap * dilation for the input.
  const std::int64_t first = floor_modulo(phase - pad, stride);
  return {.extent = divide_up(result_extent - first, stride),
          .taps = taps.count,
          .shift = (first + pad - phase) / stride - taps.first * dilation / stride,
          .dilation = -taps.step * dilation / stride,
          .result_first = first,
          .result_step = stride};
}

}  // namespace

std::vector<Ints> phases_of(const Task& task) {
  std::vector<Ints> phases{{}};
  const auto* conv = std::get_if<op::Conv>(&*task.anchor);
  if (!conv) return phases;
  for (const std::int64_t stride : conv->window.strides) {
    std::vector<Ints> longer;
    for (const Ints& prefix : phases) {
      for (std::int64_t phase = 0; phase < (conv->transposed ? stride : 1); ++phase) {
        longer.emplace_back(prefix).push_back(phase);
      }
    }
    phases = std::move(longer);
  }
  return phases;
}

View weights_of(const Task& task, const Ints& phase) {
  View view = View::of(task.inputs[1], {});
  const auto* conv = std::get_if<op::Conv>(&*task.anchor);
  if (!conv) return view;
  view = view.move_axis(conv->transposed ? 0 : 1, -1).move_axis(0, -1);
  for (int axis = 0; axis < std::ssize(phase); ++axis) {
    const Taps taps = taps_of(*conv, axis, phase[axis]);
    view.offset += taps.first * view.strides[axis];
    view.strides[axis] *= taps.step;
    view.shape[axis] = taps.count;
  }
  return view;
}

std::vector<RowAxis> row_axes(const Task& task, const Ints& phase, const Ints& result, const Bindings& symbols) {
  std::vector<RowAxis> axes;
  while (axes.size() + phase.size() + 1 < result.size()) axes.push_back({result[axes.size()]});
  for (int axis = 0; axis < std::ssize(phase); ++axis) {
    axes.push_back(row_axis_of(std::get<op::Conv>(*task.anchor), axis, phase[axis], result[axes.size()], symbols));
  }
  return axes;
}

Patches::Patches(std::vector<RowAxis> axes, const View& source) : axes_(std::move(axes)), source_(source), taps_(1) {
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    rows_ *= axes_[axis].extent;
    std::vector<Tap> longer;
    for (Tap tap : taps_) {
      for (std::int64_t i = 0; i < axes_[axis].taps; ++i) {
        tap.shifts[axis] = i * axes_[axis].dilation;
        longer.push_back({tap.shifts, tap.offset + tap.shifts[axis] * source.strides[axis]});
      }
    }
    taps_ = std::move(longer);
  }
  if (source.has_dense_rows() && source.shape.back() >= 8) return;
  for (const Tap& tap : taps_) {
    for (std::int64_t c = 0; c < source.shape.back(); ++c) elements_.push_back(tap.offset + c * source.strides.back());
  }
}

std::optional<std::int64_t> Patches::stride_in_place() const {
  if (taps_.size() != 1 || !source_.has_dense_rows()) return {};
  std::int64_t stride = 0, rows = 1;
  for (int axis = static_cast<int>(axes_.size()) - 1; axis >= 0; --axis) {
    const RowAxis& along = axes_[axis];
    if (along.shift != 0 || !is_inside(axis, along.extent - 1)) return {};
    if (along.extent == 1) continue;
    const std::int64_t step = along.stride * source_.strides[axis];
    if (rows == 1) stride = step;
    if (step != stride * rows) return {};
    rows *= along.extent;
  }
  return stride;
}

template <class Visit>
void Patches::for_runs(std::int64_t first_row, std::int64_t count, const Visit& visit) const {
  const int last = static_cast<int>(axes_.size()) - 1;
  for (const std::int64_t end = first_row + count; first_row < end;) {
    RowCoords row{};
    for (std::int64_t axis = last, rest = first_row; axis >= 0; --axis) {
      row[axis] = rest % axes_[axis].extent;
      rest /= axes_[axis].extent;
    }
    const std::int64_t length = std::min(axes_[last].extent - row[last], end - first_row);
    visit(row, length);
    first_row += length;
  }
}

std::int64_t Patches::origin_of(const RowCoords& row) const {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis)
    offset += (axes_[axis].shift + row[axis] * axes_[axis].stride) * source_.strides[axis];
  return offset;
}

bool Patches::is_inside(int axis, std::int64_t row) const {
  const RowAxis& along = axes_[axis];
  const std::int64_t first = along.shift + row * along.stride, last = first + (along.taps - 1) * along.dilation;
  return std::min(first, last) >= 0 && std::max(first, last) < source_.shape[axis];
}

void Patches::gather_with_padding(const float* source, std::int64_t offset, const RowCoords& row, float* to) const {
  const std::int64_t channels = source_.shape.back(), stride = source_.strides.back();
  for (const Tap& tap : taps_) {
    bool inside = true;
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      const std::int64_t at = axes_[axis].shift + row[axis] * axes_[axis].stride + tap.shifts[axis];
      inside &= at >= 0 && at < source_.shape[axis];
    }
    if (!inside) {
      std::fill_n(to, channels, 0.f);
    } else if (stride == 1) {
      std::copy_n(source + (offset + tap.offset), channels, to);
    } else {
      for (std::int64_t c = 0; c < channels; ++c) to[c] = source[offset + tap.offset + c * stride];
    }
    to += channels;
  }
}

void Patches::gather(const float* source, std::int64_t first_row, std::int64_t count, float* to,
                     std::int64_t stride) const {
  const int last = static_cast<int>(axes_.size()) - 1;
  const std::int64_t channels = source_.shape.back(), step = axes_[last].stride * source_.strides[last];
  for_runs(first_row, count, [&](RowCoords row, std::int64_t length) {
    std::int64_t offset = origin_of(row);
    bool run_inside = true;
    for (int axis = 0; axis < last; ++axis) run_inside &= is_inside(axis, row[axis]);
    for (; length > 0; --length, ++row[last], offset += step, to += stride) {
      if (!run_inside || !is_inside(last, row[last])) {
        gather_with_padding(source, offset, row, to);
      } else if (elements_.empty()) {
        for (std::size_t i = 0; i < taps_.size(); ++i) {
          std::copy_n(source + (offset + taps_[i].offset), channels, to + i * channels);
        }
      } else {
#pragma GCC unroll 4
        for (std::size_t i = 0; i < elements_.size(); ++i) to[i] = source[offset + elements_[i]];
      }
    }
  });
}

void Patches::origins(std::int64_t first_row, std::int64_t count, std::int64_t* offsets) const {
  const std::int64_t step = axes_.back().stride * source_.strides[axes_.size() - 1];
  for_runs(first_row, count, [&](const RowCoords& row, std::int64_t length) {
    for (std::int64_t offset = origin_of(row); length > 0; --length, offset += step) *offsets++ = offset;
  });
}

Ints Patches::tap_offsets() const {
  Ints offsets;
  for (const Tap& tap : taps_) offsets.push_back(tap.offset);
  return offsets;
}

void Patches::locate(std::int64_t first_row, std::int64_t count, BlockFinish& block) const {
  for_runs(first_row, count, [&](RowCoords row, std::int64_t length) {
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      row[axis] = axes_[axis].result_first + row[axis] * axes_[axis].result_step;
    }
    block.add_rows(row, length, axes_.back().result_step);
  });
}

}  // namespace ingot::cpu
