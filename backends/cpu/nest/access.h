// Moving a block between a tensor and a register, without converting it.
#pragma once

#include <utility>
#include <vector>

#include "cpu/nest/program.h"

namespace ingot::cpu {

struct Register {
  int index = -1;  ///< Negative for none.
  DType dtype = DType::i64;
  Variation variation = kUniform;

  explicit operator bool() const { return index >= 0; }
};

/// An address, in elements, as the sum of parts that are each computed no more often than they change.
struct Address {
  std::int64_t constant = 0;
  std::vector<std::pair<int, std::int64_t>> uniform;  ///< Registers and their coefficients.
  std::int64_t row_stride = 0, column_stride = 0;
  Register by_row, by_column;  ///< Whatever is not linear. `by_column` may vary by row too.
};

/// Lanes whose `guard` is false get zero bits. If `may_alias`, a dense block is left where it is and not copied.
std::function<void(Frame&)> load_step(Register to, int buffer, const Address& address, Register guard, bool may_alias);
/// `from` must vary in every direction that the address or the guard does.
std::function<void(Frame&)> store_step(Register from, int buffer, const Address& address, Register guard);
/// Repeats a value along the directions in which only `to` varies.
std::function<void(Frame&)> spread_step(Register to, Register from);

}  // namespace ingot::cpu
