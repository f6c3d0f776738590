#include "cpu/nest/schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>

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

double access_cost(const Instruction& access, const Block& block) {
  const auto across = distance(access.at[0], block.column_axis), down = distance(access.at[0], block.row_axis);
  const double columns = static_cast<double>(block.columns);
  double cost = kRowStart * (down ? 1 : 2) / columns;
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

double point_cost(Code code, const Block& block) {
  double cost = 0;
  for (const Instruction& instruction : code) {
    cost += kVectorLane + kDispatch / static_cast<double>(block.rows * block.columns);
    if (is_access(instruction)) cost += access_cost(instruction, block);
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

}  // namespace

Schedule choose_schedule(const Nest& nest) {
  const Block outer = cheapest_block(nest.code, nest.axes, [&](const Block& block) {
    double cost = 0;
    for (const Stage& stage : nest.stages) cost += point_count(stage.axes) * point_cost(code_of(nest, stage), block);
    return cost;
  });

  std::vector<Block> inner;
  double inner_cost = 0;
  for (const Stage& stage : nest.stages) {
    const Code code = code_of(nest, stage);
    inner.push_back(cheapest_block(code, stage.ordered ? std::span<const Expr>() : stage.axes,
                                   [&](const Block& block) { return point_cost(code, block); }));
    inner_cost += point_count(stage.axes) * inner.back().cost;
  }

  const bool spans_stages = inner_cost < outer.cost;
  Schedule schedule{loops_over(nest.axes, spans_stages ? Block() : outer)};
  follow_memory_order(schedule.parallel, nest.code);
  for (std::size_t i = 0; i < inner.size(); ++i) {
    schedule.stages.push_back(loops_over(nest.stages[i].axes, spans_stages ? inner[i] : Block()));
  }
  schedule.nanoseconds = point_count(nest.axes) * std::min(inner_cost, outer.cost);
  return schedule;
}

}  // namespace ingot::cpu
