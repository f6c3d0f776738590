#include "reference/memory.h"

#include <algorithm>
#include <numeric>

#include "base/system.h"

namespace ingot::reference {

Array Array::of(const Operand& operand, const void* data, const Bindings& symbols) {
  return {const_cast<void*>(data), operand.dtype, ingot::evaluate(operand.shape, symbols),
          ingot::evaluate(operand.strides, symbols), operand.offset.evaluate(symbols)};
}

Array Array::of(const Tensor& tensor) {
  const Shape shape = to_shape(tensor.shape());
  return of({tensor.dtype(), shape, dense_strides(shape)}, tensor.data(), {});
}

std::int64_t Array::address(std::initializer_list<std::int64_t> at) const {
  return std::inner_product(at.begin(), at.end(), strides.begin(), offset);
}

Interval Array::bounds() const {
  if (count_of(shape) == 0) return {0, -1};
  Interval result{offset, offset};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    (strides[axis] < 0 ? result.min : result.max) += (shape[axis] - 1) * strides[axis];
  }
  return result;
}

void Memory::store(int slot, std::int64_t address, Number value, DType from) const {
  const Array& array = outputs[slot];
  if (record) {
    record->insert_or_assign(record->end(), {slot, address}, convert(value, from, array.dtype));
  } else {
    store_number(array.data, array.dtype, address, from == array.dtype ? value : convert(value, from, array.dtype));
  }
}

Number Memory::reload(int slot, std::int64_t address) const {
  constexpr std::int64_t kOnes = -1;
  const Array& array = outputs[slot];
  if (!record) return load_number(array.data, array.dtype, address);
  const auto stored = record->find({slot, address});
  return stored != record->end() ? stored->second : load_number(&kOnes, array.dtype, 0);
}

std::int64_t count_of(const Extents& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= std::max<std::int64_t>(extent, 0);
  return count;
}

void locate(std::int64_t index, const Extents& shape, std::int64_t* at) {
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) at[axis] = index % shape[axis];
}

bool advance(const Extents& shape, std::int64_t* at) {
  for (std::size_t axis = shape.size(); axis-- > 0; at[axis] = 0) {
    if (++at[axis] < shape[axis]) return true;
  }
  return false;
}

void for_each_chunk(std::int64_t count, double cost, const std::function<void(std::int64_t, std::int64_t)>& work) {
  if (count == 0) return;
  constexpr double kChunkCost = 1 << 17;
  const auto size = static_cast<std::int64_t>(kChunkCost / std::max(cost, 1.0)) + 1;
  if (size >= count) return work(0, count);
  parallel_for((count + size - 1) / size, [&](std::size_t chunk) {
    const auto begin = static_cast<std::int64_t>(chunk) * size;
    work(begin, std::min(begin + size, count));
  });
}

}  // namespace ingot::reference
