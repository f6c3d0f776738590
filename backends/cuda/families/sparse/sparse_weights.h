// 2:4 sparse weights, in the form that wgmma reads from shared memory.
//
// They lie as [step][block of 128 columns]. A block holds two slabs of 64 swizzled rows, each row being the kept half
// of one column's step, and then the metadata of each of a warpgroup's threads.
#pragma once

#include <vector>

#include "cuda/family/family.h"
#include "cuda/hopper/steps.h"

namespace ingot::cuda {

inline constexpr int kSparseBlockColumns = 128;
inline constexpr int kSparseRowBytes = 128;  ///< Of the activations, in one step.

/// What one step of one column takes, with two bits of metadata for each weight that is kept.
inline int sparse_column_bytes(DType dtype) {
  return kSparseRowBytes / 2 + kSparseRowBytes / static_cast<int>(size_of(dtype)) / 8;
}
inline std::int64_t sparse_packed_columns(const Product& product) {
  return round_up(product.columns, kSparseBlockColumns);
}

/// One block of zeros follows, for a tile that hangs over the last column. `constants` is as in Loading. Throws if the
/// weights are not 2:4 sparse.
std::vector<std::byte> pack_sparse(const Product& product, std::span<const void* const> constants);
/// The same on the GPU, where kernels with the same weights share it.
std::shared_ptr<void> upload_sparse(const Loading& loading, const Product& product);
/// Without the last block.
std::size_t sparse_bytes(const Product& product);

}  // namespace ingot::cuda
