#include "ir/views.h"

#include <algorithm>

#include "base/fail.h"
#include "base/memory.h"

namespace ingot {
namespace {

/// Cuts both shapes wherever their leading axes hold equally many elements, so that divisions stay within each group.
Coords reshape_source(const Shape& from, const Shape& to, const Coords& at) {
  Coords source;
  std::size_t done = 0;
  const auto add_group = [&](std::size_t from_end, std::size_t to_end) {
    const Shape inner(from.begin() + std::ssize(source), from.begin() + static_cast<std::ptrdiff_t>(from_end));
    Expr index = 0;
    for (; done < to_end; ++done) index = index * to[done] + at[done];
    const Coords group = unflatten(index, inner);
    for (std::size_t axis = 0; axis < inner.size(); ++axis) source.push_back(inner[axis] == 1 ? 0 : group[axis]);
  };
  Shape leading{1};
  for (const Expr& extent : to) leading.push_back(leading.back() * extent);
  Expr count = 1;
  for (std::size_t axis = 0; axis + 1 < from.size(); ++axis) {
    count = count * from[axis];
    const auto cut = std::find(leading.begin() + static_cast<std::ptrdiff_t>(done), leading.end(), count);
    if (cut != leading.end()) add_group(axis + 1, cut - leading.begin());
  }
  add_group(from.size(), to.size());
  return source;
}

}  // namespace

Coords broadcast_source(const Shape& from, const Shape& to, const Coords& at) {
  Coords source;
  for (std::size_t axis = 0, target = to.size() - from.size(); axis < from.size(); ++axis, ++target) {
    const bool same = from[axis] == to[target] && from[axis] != 1;
    source.push_back(same ? at[target] : at[target] * negate(equal(from[axis], 1)));
  }
  return source;
}

Coords source_of(const Op& view, const Shape& from, const Shape& to, const Coords& at) {
  if (is<op::Reshape>(view)) return reshape_source(from, to, at);
  if (is<op::Broadcast>(view)) return broadcast_source(from, to, at);
  Coords source(at.size());
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    if (const auto* slice = std::get_if<op::Slice>(&view)) {
      source[axis] = slice->starts[axis] + at[axis] * slice->steps[axis];
    } else {
      source[std::get<op::Transpose>(view).order[axis]] = at[axis];
    }
  }
  return source;
}

bool is_identity(const Op& view, const Shape& from, const Shape& to) {
  if (from != to) return false;
  if (const auto* transpose = std::get_if<op::Transpose>(&view)) return std::ranges::is_sorted(transpose->order);
  if (const auto* slice = std::get_if<op::Slice>(&view)) {
    for (std::size_t axis = 0; axis < to.size(); ++axis) {
      if (slice->starts[axis] != 0 || (slice->steps[axis] != 1 && to[axis] != 1)) return false;
    }
  }
  return true;
}

Tensor reshaped(const Tensor& tensor, Extents shape) {
  if (bytes_of(tensor.dtype(), shape) != tensor.bytes()) {
    fail(ErrorCode::invalid_argument, "cannot reshape {} to {}", extents_text(tensor.shape()), extents_text(shape));
  }
  if (tensor.count() == 0) return {tensor.dtype(), std::move(shape)};
  return Tensor::borrow(tensor.data(), tensor.dtype(), std::move(shape), tensor.device(),
                        std::make_shared<Tensor>(tensor));
}

std::optional<Extents> static_extents(const Shape& shape) {
  Extents extents;
  for (const Expr& extent : shape) {
    if (!extent.constant()) return std::nullopt;
    extents.push_back(extent.offset());
  }
  return extents;
}

}  // namespace ingot
