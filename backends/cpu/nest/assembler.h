#pragma once

#include <map>
#include <vector>

#include "cpu/nest/access.h"
#include "cpu/nest/primitives.h"

namespace ingot::cpu {

/// Writes the steps of a Program, stage by stage, and finds homes for its registers.
class Assembler {
 public:
  /// No register will hold more than `lanes` values.
  explicit Assembler(std::int64_t lanes) : lanes_(lanes) {}

  /// Adds a loop to the current stage, or before any stage a parallel one. Returns its origin.
  Register add_loop(const Loop& loop);
  void begin_stage();

  Register fresh(DType dtype, Variation variation);
  /// `step` may touch only the registers in `uses`.
  void emit(const std::vector<Register>& uses, std::function<void(Frame&)> step);

  Register constant(DType dtype, Number value);
  /// A value that is set once for all the blocks, by the step that `step_for` makes.
  Register invariant(DType dtype, const std::function<std::function<void(Frame&)>(Register)>& step_for);
  Register integer(std::int64_t value) { return constant(DType::i64, {.integer = value}); }
  /// Elementwise, over every direction in which an argument varies.
  Register map(Operation operation, DType result, std::vector<Register> arguments);
  Register apply(Fn fn, const std::vector<Register>& arguments);
  Register convert(Register value, DType to);
  Register spread(Register value, Variation variation);
  /// Combines `value` over the current stage's loops. The directions `across` are among those loops.
  Register reduce(Reduction reduction, Register value, Variation across);

  Program finish();

 private:
  /// A register's life, in steps emitted.
  struct Life {
    std::size_t bytes;
    int begin, end, stage;
    bool lasts_through_stage = false;  ///< The loop around its last use will need it again.
    bool constant = false;
  };
  static constexpr int kForever = 1 << 30;

  Register permanent(DType dtype, Variation variation);
  void assign_homes();

  std::int64_t lanes_;
  Program program_;
  std::vector<Life> lives_;
  std::vector<int> stage_begins_;
  std::map<int, Register> spread_constants_;
  int now_ = 0;
};

}  // namespace ingot::cpu
