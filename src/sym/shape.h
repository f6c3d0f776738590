#pragma once

#include <span>
#include <string>
#include <vector>

#include "ingot/tensor.h"
#include "sym/expr.h"

namespace ingot {

using Shape = std::vector<Expr>;
/// A position in a tensor.
using Coords = std::vector<Expr>;

Expr product(std::span<const Expr> extents);
/// Row-major strides, in elements.
Shape dense_strides(const Shape& shape);
/// The sum of coords[i] * strides[i].
Expr dot(std::span<const Expr> coords, std::span<const Expr> strides);
/// The coordinates of the element numbered `index` in row-major order. The first is not reduced modulo its extent.
Coords unflatten(const Expr& index, const Shape& shape);

Shape to_shape(const Extents& extents);
Extents evaluate(const Shape& shape, const Bindings& symbols);
/// Such as "[s0, 3, 224, 224]".
std::string text(const Shape& shape);

}  // namespace ingot
