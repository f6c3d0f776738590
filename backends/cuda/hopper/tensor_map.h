// Descriptions of activations for the copy engine. Whatever lies outside the tensor loads as zero.
#pragma once

#include <cuda.h>

#include "cuda/product/product.h"
#include "sym/formulas.h"

namespace ingot::cuda {

/// All of a tensor map but its sizes and its address. Each kind loads `row_bytes` of channels.
class TensorMapForm {
 public:
  /// For `count` consecutive rows of the result: as a matrix if the source is one, and otherwise one tap at a time.
  static TensorMapForm rows(Formulas& formulas, const Source& source, int row_bytes, int count);
  /// For consecutive pixels of the images, with the padding before them but none after.
  static TensorMapForm band(Formulas& formulas, const Source& source, int row_bytes, int count);
  /// For a rectangle of pixels.
  static TensorMapForm patches(Formulas& formulas, const Source& source, int row_bytes, Yx size);

  CUtensorMap encode(const Formulas::Values& sizes, std::span<void* const> buffers) const;

 private:
  static constexpr std::size_t kMostAxes = 5;
  TensorMapForm(Formulas& formulas, const Source& source, int row_bytes);
  void slide(const Source& source);

  int slot_, row_bytes_;
  std::int64_t element_bytes_;
  Formula offset_;
  std::vector<std::pair<Formula, Formula>> axes_;  // Extents and strides, from the fastest.
  std::array<cuuint32_t, kMostAxes> box_{1, 1, 1, 1, 1}, steps_{1, 1, 1, 1, 1};
  std::vector<int> lower_corner_, upper_corner_;  // Empty unless it loads taps.
};

/// Whether the product has no groups, and TensorMapForm::rows() can describe its sources.
bool is_streamable(const Product& product);

}  // namespace ingot::cuda
