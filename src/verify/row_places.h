// Where the rows of a batch lie in a tensor, and whether a Nest keeps them apart.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace ingot::independence {

/// What is proved of a tensor. Either it is *shared*: the same for every row and every size of batch. Or `axis` is
/// [outer, batch, inner] flattened, and each row's part of the tensor is all that a run of that row alone would give.
struct Rows {
  int axis = -1;
  Expr outer = 1, inner = 1;

  bool is_shared() const { return axis < 0; }
  bool operator==(const Rows&) const = default;
};

/// Nothing stands for a tensor that may mix rows, or depend on their number or their order.
using Proved = std::optional<Rows>;

/// a / b, if that is exact for every size.
std::optional<Expr> exact_quotient(const Expr& a, const Expr& b);

/// How rows would lie in this shape. Nothing unless it is free of the symbol `batch`, or one axis is a multiple of it.
Proved rows_in(const Shape& shape, const Expr& batch, const Expr& outer);

/// The rows of a nest's results, if it does the same for each row and reads only that row and what is shared.
std::optional<std::vector<Rows>> rows_after(const Nest& nest, std::span<const Proved> inputs,
                                            std::span<const Type> results, const Expr& batch);

}  // namespace ingot::independence
