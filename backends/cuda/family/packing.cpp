#include "cuda/family/packing.h"

#include <algorithm>
#include <cstring>

#include "cuda/device/gpu.h"

namespace ingot::cuda {
namespace {

struct Axis {
  std::int64_t extent, from_stride, to_stride;
};

/// Calls `copy(from, to)` with the addresses of each element.
template <class Copy>
void walk(std::span<const Axis> axes, std::int64_t from, std::int64_t to, const Copy& copy) {
  const auto [extent, from_stride, to_stride] = axes.front();
  for (std::int64_t i = 0; i < extent; ++i, from += from_stride, to += to_stride) {
    if (axes.size() == 1) {
      copy(from, to);
    } else {
      walk(axes.subspan(1), from, to, copy);
    }
  }
}

template <class Word>
auto copier(const void* source, void* destination) {
  return [=](std::int64_t from, std::int64_t to) {
    std::memcpy(static_cast<Word*>(destination) + to, static_cast<const Word*>(source) + from, sizeof(Word));
  };
}

}  // namespace

bool can_pack(const Operand& operand) {
  const auto is_known = [](const Expr& expr) { return expr.constant().has_value(); };
  return operand.constant && is_known(operand.offset) && std::ranges::all_of(operand.shape, is_known) &&
         std::ranges::all_of(operand.strides, is_known);
}

Operand packed_along(const Operand& operand, DType dtype, int fastest, std::int64_t row_multiple) {
  Shape shape = operand.shape;
  shape.push_back(ceil_div(shape[fastest], row_multiple) * row_multiple);
  shape[fastest] = 1;
  Shape strides = dense_strides(shape);
  strides.pop_back();
  strides[fastest] = 1;
  return {dtype, operand.shape, strides, 0, operand.constant};
}

std::vector<std::byte> pack(const Packing& packing, const void* buffer) {
  const Operand& from = packing.from;
  const Operand& to = packing.to;
  if (product(to.shape) == 0) return {};
  std::vector<Axis> axes;
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < to.shape.size(); ++axis) {
    axes.push_back({to.shape[axis].offset(), from.strides[axis].offset(), to.strides[axis].offset()});
    count += (axes.back().extent - 1) * axes.back().to_stride;
  }
  std::ranges::stable_sort(axes, std::greater(),
                           [](const Axis& axis) { return std::pair(axis.to_stride, -axis.extent); });

  const std::size_t size = size_of(to.dtype);
  std::vector<std::byte> packed((count * size + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment);
  const auto copy_all = [&](const auto& copy) { walk(axes, from.offset.offset(), 0, copy); };
  if (from.dtype == to.dtype && size == 1) {
    copy_all(copier<std::uint8_t>(buffer, packed.data()));
  } else if (from.dtype == to.dtype && size == 2) {
    copy_all(copier<std::uint16_t>(buffer, packed.data()));
  } else if (from.dtype == to.dtype && size == 4) {
    copy_all(copier<std::uint32_t>(buffer, packed.data()));
  } else {
    copy_all([&](std::int64_t source, std::int64_t destination) {
      const Number value = convert(load_number(buffer, from.dtype, source), from.dtype, to.dtype);
      store_number(packed.data(), to.dtype, destination, value);
    });
  }
  return packed;
}

PackedInputs::PackedInputs(const Loading& loading, std::span<const Packing> packings) {
  for (const Packing& packing : packings) {
    const std::vector<std::byte> bytes = pack(packing, loading.constants[packing.input]);
    memory_[packing.input] = loading.gpu->upload(bytes.data(), bytes.size(), loading.allocator);
    loading.packed_memory.emplace_back(static_cast<std::byte*>(memory_[packing.input].get()), bytes.size());
  }
}

}  // namespace ingot::cuda
