// A convolution as matrix products whose left-hand rows are patches of its input.
#pragma once

#include "cpu/heavy/epilogue.h"

namespace ingot::cpu {

/// One axis of the rows of a product. Row i reads the input at shift + i * stride + tap * dilation, and gives the
/// result at result_first + i * result_step.
struct RowAxis {
  std::int64_t extent = 1, taps = 1, shift = 0, stride = 1, dilation = 1, result_first = 0, result_step = 1;
};

/// A phase is the results that use the same taps, and so make one product. Its number, along each axis, is below the
/// stride of a transposed convolution. Any other has only phase zero, and a MatMul one with no axes.
std::vector<Ints> phases_of(const Task& task);
/// The weights that a phase uses, as [taps..., channels, columns].
View weights_of(const Task& task, const Ints& phase);
/// `result` is the shape of the anchor's, with the columns last.
std::vector<RowAxis> row_axes(const Task& task, const Ints& phase, const Ints& result, const Bindings& symbols);

/// The left-hand matrix of a product. Each row is [taps..., channels], with zeros for padding.
class Patches {
 public:
  /// `source` has one axis for each of `axes`, and then the channels.
  Patches(std::vector<RowAxis> axes, const View& source);

  std::int64_t rows() const { return rows_; }
  /// The distance between rows, if the source already is this matrix.
  std::optional<std::int64_t> stride_in_place() const;
  void gather(const float* source, std::int64_t first_row, std::int64_t count, float* to, std::int64_t stride) const;
  /// Where the first tap of each row is in the source.
  void origins(std::int64_t first_row, std::int64_t count, std::int64_t* offsets) const;
  /// The distance from the first tap to each.
  Ints tap_offsets() const;
  /// Adds the results of these rows to `block`.
  void locate(std::int64_t first_row, std::int64_t count, BlockFinish& block) const;

 private:
  struct Tap {
    RowCoords shifts;
    std::int64_t offset;
  };

  /// Calls `visit(coordinates, length)` for each run of these rows along the last axis.
  template <class Visit>
  void for_runs(std::int64_t first_row, std::int64_t count, const Visit& visit) const;
  std::int64_t origin_of(const RowCoords& row) const;
  bool is_inside(int axis, std::int64_t row) const;
  void gather_with_padding(const float* source, std::int64_t offset, const RowCoords& row, float* to) const;

  std::vector<RowAxis> axes_;
  View source_;
  std::int64_t rows_ = 1;
  std::vector<Tap> taps_;
  Ints elements_;  ///< The offset of every element of a patch, if channels are too few or far apart to copy in runs.
};

}  // namespace ingot::cpu
