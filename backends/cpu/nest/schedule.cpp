#include "cpu/nest/schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <map>
#include "cpu/host/threads.h"
#include "cpu/nest/flatten.h"
#include "cpu/nest/primitives.h"

namespace ingot::cpu {
namespace {

// Costs, in nanoseconds.
constexpr double kDispatch = 6, kRowStart = 4, kVectorLane = 0.06, kStridedLane = 0.5, kIrregularLane = 1.5;

/// The axes of a block, either of which may be missing, and its size.
struct Block {
  const Expr* row_axis = nullptr;
  const Expr* column_axis = nullptr;
  std::int64_t rows = 1, columns = 1;
  double cost = 0;
};

using Code = std::span<const Instruction>;

Code code_of(const Nest& nest, const Stage& stage) {
  return std::span(nest.code).subspan(stage.begin, stage.end - stage.begin);
}

double point_count(std::span<const Expr> axes) {
  double count = 1;
  for (const Expr& axis : axes) count *= static_cast<double>(extent_of(axis));
  return count;
}

std::optional<std::int64_t> distance(const Expr& address, const Expr* axis) {
  const auto stride = axis ? stride_of(address, *axis) : 0;
  return stride ? std::optional(std::abs(*stride)) : std::nullopt;
}

/// For each instruction, the directions of a block in which its value varies.
class Variations {
 public:
  Variations(const Nest& nest, const Block& block) : block_(block) {
    for (const Instruction& instruction : nest.code) {
      Variation variation = of(instruction.guard);
      for (const int arg : instruction.args) variation |= values_[arg];
      if (instruction.opcode == Opcode::as_index) {
        data_[instruction.at[0].atom()->id] = variation;
      } else if (!instruction.at.empty()) {
        variation |= of(instruction.at[0]);
      }
      values_.push_back(variation);
    }
  }

  Variation operator[](int instruction) const { return values_[instruction]; }
  /// What the indices that come from data contribute.
  Variation through_data(const Expr& expr) const {
    Variation variation = kUniform;
    expr.for_each_leaf([&](const Atom& leaf) { variation |= data_.contains(leaf.id) ? data_.at(leaf.id) : kUniform; });
    return variation;
  }

 private:
  Variation of(const Expr& expr) const {
    return through_data(expr) | (distance(expr, block_.row_axis) != 0 ? kByRow : kUniform) |
           (distance(expr, block_.column_axis) != 0 ? kByColumn : kUniform);
  }

  const Block& block_;
  std::vector<Variation> values_;
  std::map<int, Variation> data_;
};

double access_cost(const Instruction& access, const Block& block, Variation through_data) {
  const auto across = (through_data & kByColumn) != 0 ? std::nullopt : distance(access.at[0], block.column_axis);
  const auto down = (through_data & kByRow) != 0 ? std::nullopt : distance(access.at[0], block.row_axis);
  double cost = kRowStart * (down ? 1 : 2) / static_cast<double>(block.columns);
  if (!across) {
    cost += kIrregularLane;
  } else if (*across > 1) {
    // Unless the next row uses the rest of each cache line, most of it is wasted.
    cost += kStridedLane * (access.opcode == Opcode::store ? 1.5 : 1) * (down == 1 || *across < 8 ? 1 : 2);
  }
  if (distance(access.guard, block.column_axis) != 0) cost += kStridedLane;
  // Other things being equal, rows should lie close together.
  return cost + 1e-3 * std::log2(1.0 + static_cast<double>(down.value_or(0)));
}

/// A value that repeats along a direction of the block is worked out only once for it.
double point_cost(const Nest& nest, const Stage& stage, const Block& block) {
  const Variations variations(nest, block);
  const auto rows = static_cast<double>(block.rows), columns = static_cast<double>(block.columns);
  double cost = 0;
  for (int at = stage.begin; at < stage.end; ++at) {
    const Instruction& instruction = nest.code[at];
    const double lane =
        is_access(instruction) ? access_cost(instruction, block, variations.through_data(instruction.at[0])) : 0;
    const double repeats =
        ((variations[at] & kByRow) != 0 ? 1 : rows) * ((variations[at] & kByColumn) != 0 ? 1 : columns);
    cost += (kVectorLane + lane) / repeats + kDispatch / (rows * columns);
  }
  return cost;
}

Block size_block(Code code, const Expr* row_axis, const Expr* column_axis) {
  const bool transposes = std::ranges::any_of(code, [&](const Instruction& access) {
    return is_access(access) && distance(access.at[0], column_axis) > 1 && distance(access.at[0], row_axis) == 1;
  });
  const auto even_step = [](std::int64_t extent, std::int64_t most, std::int64_t multiple) {
    return extent <= most ? std::max<std::int64_t>(extent, 1)
                          : round_up(divide_up(extent, divide_up(extent, most)), multiple);
  };
  // A transposing block is nearly square, so that it uses whole cache lines on both sides.
  const std::int64_t most_columns = transposes && extent_of(*row_axis) >= 16 ? 64 : transposes ? 256 : kBlockLanes;
  const std::int64_t columns = even_step(extent_of(*column_axis), most_columns, 16);
  return {row_axis, column_axis, row_axis ? even_step(extent_of(*row_axis), kBlockLanes / columns, 1) : 1, columns};
}

template <class Cost>
Block cheapest_block(Code code, std::span<const Expr> axes, const Cost& cost_of) {
  Block best;
  best.cost = cost_of(best);
  for (const Expr& column_axis : axes) {
    for (const Expr& row_axis : axes) {
      Block block = size_block(code, &row_axis == &column_axis ? nullptr : &row_axis, &column_axis);
      block.cost = cost_of(block);
      if (block.cost < best.cost) best = block;
    }
  }
  return best;
}

std::vector<Loop> loops_over(std::span<const Expr> axes, const Block& block) {
  std::vector<Loop> loops;
  for (const Expr& axis : axes) {
    loops.push_back(&axis == block.column_axis ? Loop{axis, Role::columns, block.columns}
                    : &axis == block.row_axis  ? Loop{axis, Role::rows, block.rows}
                                               : Loop{axis});
  }
  return loops;
}

void follow_memory_order(std::vector<Loop>& loops, Code code) {
  const auto store = std::ranges::find(code, Opcode::store, &Instruction::opcode);
  if (store == code.end()) return;
  std::ranges::stable_sort(loops, std::greater(), [&](const Loop& loop) {
    return distance(store->at[0], &loop.variable).value_or(std::numeric_limits<std::int64_t>::max());
  });
}

/// Blocks whose columns are a parallel axis and whose rows are each stage's own, as in a mean over pixels whose
/// channels are last.
Schedule with_rows_in_stages(const Nest& nest, const Expr& column_axis) {
  const Block outer = size_block(nest.code, nullptr, &column_axis);
  Schedule schedule{loops_over(nest.axes, outer)};
  for (const Stage& stage : nest.stages) {
    Block best = outer;
    best.cost = point_cost(nest, stage, best);
    for (const Expr& row_axis : stage.ordered ? std::span<const Expr>() : stage.axes) {
      Block block{&row_axis, &column_axis,
                  std::clamp<std::int64_t>(extent_of(row_axis), 1, kBlockLanes / outer.columns), outer.columns};
      block.cost = point_cost(nest, stage, block);
      if (block.cost < best.cost) best = block;
    }
    schedule.stages.push_back(loops_over(stage.axes, best));
    schedule.nanoseconds += point_count(nest.axes) * point_count(stage.axes) * best.cost;
  }
  return schedule;
}

}  // namespace

Schedule choose_schedule(const Nest& nest) {
  const Block outer = cheapest_block(nest.code, nest.axes, [&](const Block& block) {
    double cost = 0;
    for (const Stage& stage : nest.stages) cost += point_count(stage.axes) * point_cost(nest, stage, block);
    return cost;
  });

  std::vector<Block> inner;
  double inner_cost = 0;
  for (const Stage& stage : nest.stages) {
    const Code code = code_of(nest, stage);
    inner.push_back(cheapest_block(code, stage.ordered ? std::span<const Expr>() : stage.axes,
                                   [&](const Block& block) { return point_cost(nest, stage, block); }));
    inner_cost += point_count(stage.axes) * inner.back().cost;
  }

  const bool spans_stages = inner_cost < outer.cost;
  Schedule schedule{loops_over(nest.axes, spans_stages ? Block() : outer)};
  for (std::size_t i = 0; i < inner.size(); ++i) {
    schedule.stages.push_back(loops_over(nest.stages[i].axes, spans_stages ? inner[i] : Block()));
  }
  schedule.nanoseconds = point_count(nest.axes) * std::min(inner_cost, outer.cost);
  const bool has_stages = std::ranges::any_of(nest.stages, [](const Stage& stage) { return !stage.axes.empty(); });
  for (const Expr& axis : has_stages ? nest.axes : std::span<const Expr>()) {
    constexpr double kClearGain = 0.8;
    Schedule mixed = with_rows_in_stages(nest, axis);
    if (mixed.nanoseconds < kClearGain * schedule.nanoseconds) schedule = std::move(mixed);
  }
  follow_memory_order(schedule.parallel, nest.code);
  return schedule;
}

}  // namespace ingot::cpu
