#include "ir/nest.h"

namespace ingot {

Shape extents_of(std::span<const Expr> axes) {
  Shape extents;
  for (const Expr& axis : axes) extents.push_back(axis.atom()->a);
  return extents;
}

}  // namespace ingot
