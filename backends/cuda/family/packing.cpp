#include "cuda/family/packing.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/memory.h"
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

/// With the padding of its last row.
std::size_t bytes_of(const Operand& packed) {
  if (product(packed.shape) == 0) return 0;
  std::int64_t count = 1, whole_rows = 0;
  for (std::size_t axis = 0; axis < packed.shape.size(); ++axis) {
    count += (packed.shape[axis].offset() - 1) * packed.strides[axis].offset();
    whole_rows = std::max(whole_rows, packed.shape[axis].offset() * packed.strides[axis].offset());
  }
  return align_up(std::max(count, whole_rows) * size_of(packed.dtype), kBufferAlignment);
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
  for (std::size_t axis = 0; axis < to.shape.size(); ++axis) {
    axes.push_back({to.shape[axis].offset(), from.strides[axis].offset(), to.strides[axis].offset()});
  }
  std::ranges::stable_sort(axes, std::greater(),
                           [](const Axis& axis) { return std::pair(axis.to_stride, -axis.extent); });

  const std::size_t size = size_of(to.dtype);
  std::vector<std::byte> packed(bytes_of(to));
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

std::shared_ptr<void> find_or_make(const std::string& key, const std::function<std::shared_ptr<void>()>& make) {
  struct Copy {
    std::once_flag made;
    std::shared_ptr<void> memory;
  };
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<Copy>> copies;

  std::unique_lock lock(mutex);
  std::erase_if(copies, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Copy> copy = copies[key].lock();
  if (!copy) copies[key] = copy = std::make_shared<Copy>();
  lock.unlock();
  std::call_once(copy->made, [&] { copy->memory = make(); });
  return {copy, copy->memory.get()};
}

PackedInputs::PackedInputs(const Loading& loading, std::span<const Packing> packings) {
  for (const Packing& packing : packings) {
    const void* source = loading.constants[packing.input];
    std::string key = fmt::format("{} {}", fmt::ptr(loading.gpu.get()), source);
    for (const Operand* side : {&packing.from, &packing.to})
      key += fmt::format(" {} {} {} {}", name_of(side->dtype), side->shape, side->strides, side->offset);
    memory_[packing.input] = find_or_make(key, [&] {
      const std::vector<std::byte> bytes = pack(packing, source);
      return loading.gpu->upload(bytes.data(), bytes.size(), loading.allocator);
    });
    loading.packed_memory.emplace_back(static_cast<std::byte*>(memory_[packing.input].get()), bytes_of(packing.to));
  }
}

}  // namespace ingot::cuda
