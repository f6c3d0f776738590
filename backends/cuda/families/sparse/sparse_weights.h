// 2:4 sparse weights, in the form that tensor cores read from shared memory.
//
// They lie as [step][block of 128 columns]. A block holds two slabs of 64 swizzled rows, each row being the kept half
// of one column's step, and then the metadata of each of the 128 threads that multiply it.
#pragma once

#include <vector>

#include "cuda/family/family.h"
#include "cuda/hopper/steps.h"

namespace ingot::cuda {

inline constexpr int kSparseBlockColumns = 128;
inline constexpr int kSparseRowBytes = 128;  ///< Of the activations, in one step.
inline constexpr int kSparseRun = 4;         ///< The neighbouring columns that a thread has.
inline constexpr int kRowTableBytes = 16;    ///< The most that sparse_sums.cuh keeps in shared memory for each row.

/// What one step of one column takes, with two bits of metadata for each weight that is kept.
inline int sparse_column_bytes(DType dtype) {
  return kSparseRowBytes / 2 + kSparseRowBytes / static_cast<int>(size_of(dtype)) / 8;
}
inline std::int64_t sparse_packed_columns(const Product& product) {
  return round_up(product.columns, kSparseBlockColumns);
}
std::int64_t sparse_steps(const Product& product);

/// One block of zeros follows, for a tile that hangs over the last column. `constants` is as in Loading. Throws if the
/// weights are not 2:4 sparse.
std::vector<std::byte> pack_sparse(const Product& product, std::span<const void* const> constants);

/// The same on the GPU, where kernels with the same weights share it.
class SparseWeights {
 public:
  SparseWeights(const Loading& loading, const Product& product);
  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(memory_.get()), size_}; }

 private:
  std::size_t size_;
  std::shared_ptr<void> memory_;
};

}  // namespace ingot::cuda
