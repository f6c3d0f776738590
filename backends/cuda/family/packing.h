// Constants that a kernel keeps in a type and layout of its own.
#pragma once

#include <map>
#include <vector>

#include "cuda/family/family.h"

namespace ingot::cuda {

/// A copy of one input, element for element, into memory that starts as zeros. Both operands have the same shape.
struct Packing {
  int input = 0;
  Operand from, to;
};

/// Whether an operand's elements and their places are known when it is loaded.
bool can_pack(const Operand& operand);
/// An operand of the same shape that is row-major, except that the axis `fastest` comes last and is padded to a
/// multiple of `row_multiple`.
Operand packed_along(const Operand& operand, DType dtype, int fastest, std::int64_t row_multiple);
/// The packed bytes, from the input's host buffer.
std::vector<std::byte> pack(const Packing& packing, const void* buffer);

/// Device memory that kernels which pack the same weights in the same way share.
/// A key may name host memory by its address: that outlives every kernel, and so every copy, made from it.
std::shared_ptr<void> find_or_make(const std::string& key, const std::function<std::shared_ptr<void>()>& make);

/// The packed inputs of one kernel, on its GPU.
class PackedInputs {
 public:
  PackedInputs(const Loading& loading, std::span<const Packing> packings);
  bool contains(int input) const { return memory_.contains(input); }
  const void* at(int input) const { return memory_.at(input).get(); }
  /// Puts them in their places among a launch's buffers.
  void fill_in(std::span<void*> buffers) const {
    for (const auto& [input, memory] : memory_) buffers[input] = memory.get();
  }

 private:
  std::map<int, std::shared_ptr<void>> memory_;
};

}  // namespace ingot::cuda
