// Where the elements of a view, or of a broadcast operand, come from.
#pragma once

#include "ir/ops.h"

namespace ingot {

/// The position in the input, of shape `from`, of the element `at` of a view of shape `to`.
Coords source_of(const Op& view, const Shape& from, const Shape& to, const Coords& at);
/// The same for an operand that lines up with `to` from the last axis.
Coords broadcast_source(const Shape& from, const Shape& to, const Coords& at);
/// Whether the view gives its input unchanged.
bool is_identity(const Op& view, const Shape& from, const Shape& to);

/// The same memory under another shape with as many elements.
Tensor reshaped(const Tensor& tensor, Extents shape);
/// Nothing if a dimension is symbolic.
std::optional<Extents> static_extents(const Shape& shape);

}  // namespace ingot
