// TensorRT's formats, other than the DLA's.
#pragma once

#include <optional>

#include "common/values.h"
#include "ingot/plugin.h"

namespace ingot::nv {

/// How one tensor is stored. Its channels are fixed, unless it is linear.
struct Format {
  TensorFormat kind = TensorFormat::kLINEAR;
  std::int64_t channels = 0;

  /// Those that a tensor of this shape can have, linear first.
  static std::vector<Format> all_for(const Extents& shape);

  bool is_linear() const { return kind == TensorFormat::kLINEAR; }
  const char* name() const;
  ingot_layout layout() const;
  int lanes() const { return layout().lanes; }
  int channel_axis(std::size_t rank) const { return static_cast<int>(rank) - layout().space_rank - 1; }

  /// From a program's shape to that of the memory, and back. Dynamic dimensions stay -1.
  Extents stored(Extents shape) const;
  Extents logical(Extents stored) const;
  /// Of each of the program's axes, in vectors.
  Extents strides(const Extents& shape) const;
  /// A copy on the host.
  Tensor arranged(const Tensor& linear) const;
};

}  // namespace ingot::nv
