// Vectorised loops over the rows of FP32 matrices, for work that is too small or too brief to pack.
#pragma once

#include <cstdint>

namespace ingot::cpu {

/// Each row is contiguous.
template <class T>
struct Rows {
  T* data;
  std::int64_t count, length, stride;
};

struct RowKernels {
  void (*softmax)(const float* from, float* to, std::int64_t length);
  /// The dot product of `vector` with each row.
  void (*dots)(const float* vector, Rows<const float> rows, float* products);
  /// Adds each row, times its weight, to `sums`.
  void (*add_weighted)(const float* weights, Rows<const float> rows, float* sums);
  /// Moves words of four bytes, whatever they hold.
  void (*transpose)(Rows<const float> from, float* to, std::int64_t to_stride);
  /// How many elements at the start are not NaN and, times `sign`, at least `bar`. It may count too few.
  std::int64_t (*count_at_least)(const float* row, std::int64_t length, float sign, float bar);
};

const RowKernels& row_kernels();

}  // namespace ingot::cpu
