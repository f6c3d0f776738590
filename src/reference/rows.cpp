#include "reference/rows.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "base/fail.h"
#include "reference/memory.h"

namespace ingot::reference {
namespace {

/// The same elements in as few axes as the strides of all the arrays allow, and in one at least.
template <std::size_t N>
std::array<Array, N> merge_axes(const std::array<Array, N>& arrays) {
  std::array<Array, N> merged = arrays;
  for (Array& array : merged) array.shape = array.strides = {1};
  for (std::size_t axis = 0; axis < arrays[0].shape.size(); ++axis) {
    const std::int64_t extent = arrays[0].shape[axis];
    if (extent == 1) continue;
    bool continues = true;
    for (std::size_t i = 0; i < N; ++i) continues &= merged[i].strides.back() == arrays[i].strides[axis] * extent;
    for (std::size_t i = 0; i < N; ++i) {
      if (!continues) {
        merged[i].shape.push_back(1);
        merged[i].strides.push_back(0);
      }
      merged[i].shape.back() *= extent;
      merged[i].strides.back() = arrays[i].strides[axis];
    }
  }
  return merged;
}

/// Sets each element of `result` to `function` of the operands', which have its shape. They need not be aligned.
template <class T, class Function, class... Operands>
void transform(const Array& result, Function function, const Operands&... operands) {
  if (count_of(result.shape) == 0) return;
  const auto arrays = merge_axes(std::array{result, operands...});
  const Extents rows(arrays[0].shape.begin(), arrays[0].shape.end() - 1);
  const std::int64_t length = arrays[0].shape.back();
  for_each_chunk(count_of(rows), static_cast<double>(length) / 4, [&](std::int64_t begin, std::int64_t end) {
    Extents at(rows.size());
    locate(begin, rows, at.data());
    for (std::int64_t row = begin; row < end; ++row, advance(rows, at.data())) {
      std::array<char*, arrays.size()> cursors{};
      std::array<std::int64_t, arrays.size()> steps{};
      for (std::size_t i = 0; i < arrays.size(); ++i) {
        const std::int64_t start =
            std::inner_product(at.begin(), at.end(), arrays[i].strides.begin(), arrays[i].offset);
        cursors[i] = static_cast<char*>(arrays[i].data) + start * std::int64_t{sizeof(T)};
        steps[i] = arrays[i].strides.back() * std::int64_t{sizeof(T)};
      }
      for (std::int64_t column = 0; column < length; ++column) {
        std::array<T, sizeof...(operands)> args;
        for (std::size_t i = 0; i < args.size(); ++i)
          std::memcpy(&args[i], cursors[i + 1] + column * steps[i + 1], sizeof(T));
        const T value = std::apply(function, args);
        std::memcpy(cursors[0] + column * steps[0], &value, sizeof(T));
      }
    }
  });
}

void copy(const Array& to, const Array& from) {
  // clang-format off
  switch (size_of(to.dtype)) {
    case 1: return transform<std::uint8_t>(to, std::identity(), from);
    case 2: return transform<std::uint16_t>(to, std::identity(), from);
    case 4: return transform<std::uint32_t>(to, std::identity(), from);
    default: return transform<std::uint64_t>(to, std::identity(), from);
  }
  // clang-format on
}

[[noreturn]] void misfit(const Tensor& input) {
  fail(ErrorCode::invalid_argument, "an input of shape {} does not fit its operation", text(to_shape(input.shape())));
}

Array broadcast(const Tensor& tensor, const Extents& shape) {
  Array array = Array::of(tensor);
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    if (array.shape[axis] == 1) {
      array.strides[axis] = 0;
    } else if (array.shape[axis] != shape[axis + shape.size() - array.shape.size()]) {
      misfit(tensor);
    }
  }
  array.strides.insert(array.strides.begin(), shape.size() - array.shape.size(), 0);
  array.shape = shape;
  return array;
}

Array view(const Op& op, const Tensor& tensor, const Extents& shape, const Bindings& symbols) {
  if (is<op::Broadcast>(op)) return broadcast(tensor, shape);
  const Array source = Array::of(tensor);
  Array array = source;
  array.shape = shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (const auto* slice = std::get_if<op::Slice>(&op)) {
      array.offset += slice->starts[axis].evaluate(symbols) * source.strides[axis];
      if (shape[axis] > 1) array.strides[axis] *= slice->steps[axis].evaluate(symbols);
    } else {
      array.strides[axis] = source.strides[std::get<op::Transpose>(op).order[axis]];
    }
  }
  if (array.bounds().min < 0 || array.bounds().max >= tensor.count()) misfit(tensor);
  return array;
}

void concatenate(std::span<const Tensor> inputs, int axis, Array target) {
  const Interval room = target.bounds();
  for (const Tensor& input : inputs) {
    target.shape = input.shape();
    if (target.bounds().max > room.max) misfit(input);
    copy(target, Array::of(input));
    target.offset += target.shape[axis] * target.strides[axis];
  }
}

bool arithmetic(Fn fn, std::span<const Tensor> inputs, const Array& target) {
  if (target.dtype != DType::f32 || !is_arithmetic(fn)) return false;
  const Array a = broadcast(inputs[0], target.shape), b = broadcast(inputs[1], target.shape);
  if (fn == Fn::add) transform<float>(target, std::plus(), a, b);
  if (fn == Fn::subtract) transform<float>(target, std::minus(), a, b);
  if (fn == Fn::multiply) transform<float>(target, std::multiplies(), a, b);
  if (fn == Fn::divide) transform<float>(target, std::divides(), a, b);
  return true;
}

}  // namespace

bool evaluate_by_rows(const Op& op, std::span<const Tensor> inputs, const Tensor& result, const Bindings& symbols) {
  const Array target = Array::of(result);
  if (const auto* map = std::get_if<op::Map>(&op)) return arithmetic(map->fn, inputs, target);
  if (const auto* concat = std::get_if<op::Concat>(&op)) {
    concatenate(inputs, concat->axis, target);
  } else if (is<op::Transpose, op::Slice, op::Broadcast>(op)) {
    copy(target, view(op, inputs[0], result.shape(), symbols));
  } else {
    return false;
  }
  return true;
}

}  // namespace ingot::reference
