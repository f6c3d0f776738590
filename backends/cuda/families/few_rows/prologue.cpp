#include "cuda/families/few_rows/prologue.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "cuda/emit/body.h"
#include "cuda/emit/bypass.h"
#include "cuda/families/nest/nest_kernel.h"

namespace ingot::cuda {
namespace {

constexpr int kWidth = 8;

bool has_loops(const Nest& nest) {
  return std::ranges::any_of(nest.stages, [](const Stage& stage) { return !stage.axes.empty(); });
}

}  // namespace

bool can_be_prologue(const Task& task) {
  const Nest& nest = task.nest;
  const Shape& shape = task.outputs[0].shape;
  if (std::ranges::count(nest.code, Opcode::reload, &Instruction::opcode) > 0) return false;
  if (!has_loops(nest)) return stores_at_its_axes(task);
  const auto goes_along_a_row = [&](const Stage& stage) {
    return stage.axes.empty() || (!stage.ordered && product(extents_of(stage.axes)) == shape.back());
  };
  const Stage& last = nest.stages.back();
  const auto store = std::ranges::find(nest.code, Opcode::store, &Instruction::opcode);
  return std::ranges::all_of(nest.stages, goes_along_a_row) && !last.axes.empty() &&
         store - nest.code.begin() >= last.begin && store->guard == 1 &&
         product(extents_of(nest.axes)) * shape.back() == product(shape);
}

std::string print_prologue(const Task& bypass, std::int64_t pitch, int threads) {
  Task task = bypass.members[0];
  Operand& rows = task.outputs[0];
  Shape padded = rows.shape;
  padded.back() = pitch;
  rows = {rows.dtype, rows.shape, dense_strides(padded)};

  std::string functions, calls;
  const auto add = [&](std::string_view name, const NestSchedule& schedule, std::string_view condition) {
    functions += print_nest_function(task, schedule, name);
    calls += fmt::format(R"(  if ({0} != 0) {{
    for (; block < {2}; block += blocks) {1}(a, block);
    return;
  }}
)",
                         condition, name, print(schedule.blocks(task)));
  };
  if (has_loops(task.nest)) {
    // Large teams are the quickest for a row or two, and warps for more.
    const auto chunks = static_cast<unsigned>(rows.shape.back().offset() / kWidth);
    NestSchedule schedule{NestSchedule::Order::loads, kWidth, true,
                          std::clamp(static_cast<int>(std::bit_ceil(chunks)), 32, threads), threads};
    if (schedule.team > 32) add("by_teams", schedule, fmt::format("({} <= 2 * blocks)", print(schedule.blocks(task))));
    schedule.team = 32;
    add("by_warps", schedule, "1");
  } else {
    add("by_threads", {.width = kWidth, .threads = threads}, "1");
  }
  return print_member("before", bypass, bypass.wiring[0], task,
                      fmt::format("{}{}\nDEVICE void run(const Arguments& a, Index block, Index blocks) {{\n{}  }}\n",
                                  print_arguments(task), functions, calls));
}

}  // namespace ingot::cuda
