// The inner loops of products with weights of a few bits. A panel is as wide as those of gemm.h.
#pragma once

#include <cstdint>

namespace ingot::cpu {

/// Some blocks of one panel.
struct PackedBlocks {
  const std::uint32_t* words = nullptr;  ///< [words, panel]. Each holds consecutive codes of one column.
  const float* parameters = nullptr;     ///< [blocks, 1 or 2, panel]: the scales, and then any zero points.
  std::int64_t count = 0, words_in_each = 0;
  bool has_zeros;
  float zero;  ///< Of every block, if they have none of their own.
};

struct PackedKernels {
  /// Writes the weights as floats, [depth, panel].
  void (*expand)(const PackedBlocks& blocks, float* weights);
  /// Multiplies one row, which spares expanding. Codes are masked but not shifted within each half of a word, so `row`
  /// must be divided by the place of each. `totals` are the sums of the real row's blocks.
  void (*multiply_row)(const PackedBlocks& blocks, const float* row, const float* totals, float* result);
};

const PackedKernels& packed_kernels(std::int64_t bits);

}  // namespace ingot::cpu
