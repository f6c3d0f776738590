#include "sym/shape.h"

namespace ingot {

Expr product(std::span<const Expr> extents) {
  Expr result = 1;
  for (const Expr& extent : extents) result = result * extent;
  return result;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Expr dot(std::span<const Expr> coords, std::span<const Expr> strides) {
  Expr sum = 0;
  for (std::size_t axis = 0; axis < coords.size(); ++axis) sum = sum + coords[axis] * strides[axis];
  return sum;
}

Coords unflatten(const Expr& index, const Shape& shape) {
  Coords coords(shape.size());
  Expr rest = index;
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    coords[axis] = rest % shape[axis];
    rest = rest / shape[axis];
  }
  if (!coords.empty()) coords[0] = rest;
  return coords;
}

Shape to_shape(const Extents& extents) { return {extents.begin(), extents.end()}; }

Extents evaluate(const Shape& shape, const Bindings& symbols) {
  Extents extents;
  extents.reserve(shape.size());
  for (const Expr& extent : shape) extents.push_back(extent.evaluate(symbols));
  return extents;
}

std::string text(const Shape& shape) {
  std::string result = "[";
  for (const Expr& extent : shape) result += (result.size() > 1 ? ", " : "") + extent.text();
  return result + "]";
}

}  // namespace ingot
