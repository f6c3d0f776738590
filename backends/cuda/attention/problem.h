// What the two attention families share.
#pragma once

#include <string>

#include "base/rounding.h"
#include "plan/backend.h"

namespace ingot::cuda {

/// Whether there is a kernel for heads of these sizes in q and in v.
inline bool attention_fits(Arithmetic arithmetic, const Expr& depth, const Expr& value_depth) {
  const auto [dtype, tf32] = arithmetic;
  const auto fits = [&](const Expr& size) {
    return size.constant() > 0 && size.offset() * size_of(arithmetic.dtype) <= 512;
  };
  return (dtype == DType::f32 ? tf32 : dtype == DType::f16 || dtype == DType::bf16) && fits(depth) && fits(value_depth);
}

struct AttentionProblem {
  enum Input : std::uint8_t { kQuery, kKey, kValue, kBias };
  static bool is_one(const Task& task);
  explicit AttentionProblem(const Task& task);

  /// The coordinates, in any of the operands, of a position in the head that variable 0 numbers across the batch.
  Coords in_head(const Operand& operand, const Expr& row, const Expr& column) const;
  bool bias_varies_along(int axis) const;
  /// Whether every query sees all the keys, so that kernels know beforehand where those end.
  bool sees_all_keys() const { return !horizon && !packs_keys; }
  Expr mean_keys_seen() const { return horizon ? min(keys, queries / 2 + *horizon + 1) : keys; }
  /// The registers in which a thread holds the bias of 16 rows and some keys.
  std::int64_t bias_registers(std::int64_t count) const;
  /// The start of a kernel's source, up to and including the members of `struct Problem` that attention_rows.cuh needs.
  std::string print() const;

  const Task& task;
  bool packs_keys, packs_queries;  ///< The extents below are then those of the sequences before they were packed.
  Expr batches, heads, queries, keys;
  std::int64_t depth, value_depth;  ///< Padded to whole steps of a product.
  bool has_bias;
  std::optional<Expr> horizon;  ///< As in op::Attention.
};

}  // namespace ingot::cuda
