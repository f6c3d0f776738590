// Operands whose symbols have been given values.
#pragma once

#include <map>
#include <random>

#include "ir/task.h"
#include "reference/evaluate.h"

namespace ingot::reference {

/// A strided array in host memory.
struct Array {
  void* data = nullptr;
  DType dtype = DType::f32;
  Extents shape, strides;
  std::int64_t offset = 0;
  /// Stands in for `data`, to work out the element at an address only when it is read.
  std::function<Number(std::int64_t)> compute;

  static Array of(const Operand& operand, const void* data, const Bindings& symbols);
  static Array of(const Tensor& tensor);

  std::int64_t address(std::initializer_list<std::int64_t> at) const;
  /// The lowest and highest address, which cross if the array is empty.
  Interval bounds() const;
};

/// What has been stored, by slot and address.
using Record = std::map<std::pair<int, std::int64_t>, Number>;

/// The arrays of a task. With a `record`, the outputs are kept there instead.
struct Memory {
  std::vector<Array> inputs, outputs;
  Record* record = nullptr;
  std::minstd_rand* noise = nullptr;  ///< As in sample().

  /// `value` is in compute_type(from).
  void store(int slot, std::int64_t address, Number value, DType from) const;
  Number reload(int slot, std::int64_t address) const;
};

std::int64_t count_of(const Extents& shape);
/// Sets `at` to the coordinates of the element numbered `index` in row-major order.
void locate(std::int64_t index, const Extents& shape, std::int64_t* at);
/// Moves `at` to the next element. After the last, it returns false and is back at the first.
bool advance(const Extents& shape, std::int64_t* at);
/// Covers [0, count) with calls of `work(begin, end)`, on all cores if that is worth it at this `cost` for each item.
void for_each_chunk(std::int64_t count, double cost, const std::function<void(std::int64_t, std::int64_t)>& work);

}  // namespace ingot::reference
