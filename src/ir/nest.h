// A Nest is one fused loop nest, as plain data with no schedule in it. It is the meaning of nearly every operator, and
// the one thing that a back end must be able to run.
#pragma once

#include <cstdint>
#include <vector>

#include "base/fields.h"
#include "base/number.h"
#include "ir/functions.h"
#include "sym/shape.h"

namespace ingot {

/// Over no elements these give 0, 1, and the largest and lowest value of the type (infinite for floats).
enum class Reduction : std::uint8_t { sum, product, min, max };

enum class Opcode : std::uint8_t {
  constant,  ///< `bits` is a Number.
  index,     ///< The value of `at[0]`, as an i64.
  load,      ///< Input `slot` at `at`. Where `guard` is false nothing is read and the value is zero.
  reload,    ///< The same from output `slot`, of an element that this point of the parallel axes owns.
  apply,     ///< `fn` of `args`.
  narrow,    ///< `args[0]` rounded or wrapped to the type `narrow_to`, and kept in its compute type.
  /// Gives the variable `at[0]` the integer `args[0]`. One outside the variable's extent is clamped and, where `guard`
  /// holds, is the run's Fault. If the extent is zero, loads and stores that use the variable are skipped.
  as_index,
  anchor,  ///< In an epilogue, the heavy operation's result at this point, unrounded.
  reduce,  ///< Combines `args[0]` over the stage's axes. Only later stages may use the result.
  store,   ///< Writes `args[0]` to output `slot` at `at`, where `guard` holds.
};

/// Instructions work in compute types only. Loads and stores convert from and to whatever their tensor really holds.
struct Instruction {
  Opcode opcode = Opcode::constant;
  DType dtype = DType::f32;
  std::vector<int> args;  ///< Earlier instructions.
  int slot = 0;
  Coords at;
  Expr guard = 1;
  Fn fn = Fn::cast;
  Reduction reduction = Reduction::sum;
  DType narrow_to = DType::f32;
  std::int64_t bits = 0;
  INGOT_FIELDS("instruction", opcode, dtype, args, slot, at, guard, fn, reduction, narrow_to, bits)
  bool operator==(const Instruction&) const = default;
};

/// The instructions [begin, end), run for each point of `axes`. If there are axes, later stages see only the
/// reductions; if there are none, they see every value.
struct Stage {
  std::vector<Expr> axes;  ///< Variables, numbered on from the parallel ones afresh in each stage.
  /// Points run one after another in row-major order, so each may reload what an earlier one stored.
  bool ordered = false;
  int begin = 0, end = 0;
  INGOT_FIELDS("stage", axes, ordered, begin, end)
  bool operator==(const Stage&) const = default;
};

/// Runs its stages in order for each point of `axes`. Points are independent, and may run in any order.
struct Nest {
  std::vector<Expr> axes;  ///< Variables numbered from 0. Those of as_index start at kFirstDataVariable.
  std::vector<Stage> stages;
  std::vector<Instruction> code;
  INGOT_FIELDS("nest", axes, stages, code)
  bool operator==(const Nest&) const = default;
};

inline constexpr int kFirstDataVariable = 100;

/// The extents of some variables.
Shape extents_of(std::span<const Expr> axes);

}  // namespace ingot
