// The family that runs any Nest.
#include "cuda/families/nest/nest.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "cuda/device/gpu.h"
#include "cuda/emit/body.h"
#include "cuda/families/nest/nest_kernel.h"
#include "lower/lower.h"

namespace ingot::cuda {
namespace {

using Order = NestSchedule::Order;

Task as_nest(const Task& task) { return task.anchor ? without_anchor(task) : task; }

/// The most lanes, up to 16 bytes of the narrowest operand, that divide all of `counts`.
int widest(const Task& task, const std::vector<Expr>& counts) {
  int width = 2;
  for (const auto* operands : {&task.inputs, &task.outputs}) {
    for (const Operand& operand : *operands)
      width = std::max<int>(width, std::min<std::size_t>(8, 16 / size_of(operand.dtype)));
  }
  while (std::ranges::any_of(counts, [&](const Expr& count) { return count % width != 0; })) width /= 2;
  return width;
}

/// Lanes along one axis if it allows any, and otherwise across the ends of rows.
int parallel_width(const Task& task, Order order) {
  if (task.nest.axes.empty()) return 1;
  const Shape extents = extents_of(task.nest.axes);
  const int along_axis = widest(task, {extents[memory_order(task, task.nest.axes, order == Order::loads).back()]});
  return along_axis > 1 || task.nest.stages.size() > 1 ? along_axis : widest(task, {product(extents)});
}

std::vector<NestSchedule> schedules(const Task& task, const Bindings& typical) {
  const Nest& nest = task.nest;
  std::vector<Expr> inner_counts;
  std::int64_t longest = 0;
  bool is_serial = std::ranges::count(nest.code, Opcode::reload, &Instruction::opcode) > 0;
  for (const Stage& stage : nest.stages) {
    is_serial = is_serial || stage.ordered;
    if (stage.axes.empty()) continue;
    inner_counts.push_back(product(extents_of(stage.axes)));
    longest = std::max(longest, inner_counts.back().evaluate(typical));
  }
  if (is_serial) return {{}};

  const Order main = inner_counts.empty() ? Order::stores : Order::loads;
  const int width = parallel_width(task, main);
  std::vector<NestSchedule> all{{.order = main, .width = width}};
  if (memory_order(task, nest.axes, true) != memory_order(task, nest.axes, false)) {
    for (const Order order : {Order::stores, Order::loads, Order::lanes_by_stores_threads_by_loads}) {
      if (order != main) all.push_back({.order = order, .width = parallel_width(task, order)});
    }
  }
  if (longest < 16) return all;

  if (!reads_along_stages(task)) {
    for (const int team : {8, 32, 128}) {
      if (2 * team <= longest) all.push_back({main, width, false, team, std::max(256, 4 * team)});
    }
    return all;
  }
  const int inner_width = widest(task, inner_counts);
  const std::int64_t shares = longest / inner_width;
  int previous = 0;
  for (const int trips : {1, 3, 6}) {
    const auto wanted = static_cast<unsigned>(std::min<std::int64_t>(1024, (shares + trips - 1) / trips));
    const int team = static_cast<int>(wanted <= 32 ? std::bit_ceil(wanted) : (wanted + 31) / 32 * 32);
    if (team != std::exchange(previous, team)) all.push_back({main, inner_width, true, team, team <= 32 ? 128 : team});
  }
  return all;
}

double estimate(const Task& task, const NestSchedule& schedule, const Bindings& typical, const Target& target) {
  const auto points = static_cast<double>(product(extents_of(task.nest.axes)).evaluate(typical));
  double instructions = 0, trips = 0;
  for (const Stage& stage : task.nest.stages) {
    const auto count = static_cast<double>(product(extents_of(stage.axes)).evaluate(typical));
    instructions += points * count * (stage.end - stage.begin);
    trips += std::ceil(count / schedule.team / (schedule.inner_lanes ? schedule.width : 1));
  }
  const bool is_coalesced = schedule.inner_lanes || !reads_along_stages(task);
  const double memory = cost_of(task, typical).bytes / 2.5e6 * (is_coalesced ? 1 : 4);
  const double arithmetic = instructions * (1 + 8.0 / schedule.width) / (2e5 * target.processors);
  // Barriers cost about as much as two more trips, and slow a kernel that is bound by memory.
  const bool has_barriers = schedule.team > (schedule.inner_lanes ? 32 : 1);
  return 2 + std::max(memory, arithmetic) * (has_barriers ? 1.1 : 1) + 0.05 * (trips + (has_barriers ? 2 : 0));
}

std::vector<Candidate> candidates(const Task& given, const Bindings& typical, const Target& target) {
  if (given.anchor && is<op::Attention>(*given.anchor)) return {};
  const Task task = as_nest(given);
  // Reading every operand through the caches, with no reuse in registers, costs several times the arithmetic.
  const bool is_product = given.anchor && cost_of(given, typical).flops > 20 * cost_of(given, typical).bytes;
  std::vector<Candidate> all;
  for (const NestSchedule& schedule : schedules(task, typical)) {
    all.push_back({to_tactic("nest", schedule), estimate(task, schedule, typical, target) * (is_product ? 4 : 1)});
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  return print_nest_kernel(as_nest(task), from_tactic<NestSchedule>(tactic));
}

class NestKernel final : public Kernel {
 public:
  explicit NestKernel(const Loading& loading)
      : module_(loading.module),
        function_(module_->function("nest")),
        task_(as_nest(loading.task)),
        schedule_(from_tactic<NestSchedule>(loading.tactic)) {}

  BoundKernel bind(const Bindings& symbols, int /*threads*/) const override {
    const Expr blocks = ceil_div(schedule_.teams(task_.nest), schedule_.threads / schedule_.team);
    const Grid grid{{static_cast<unsigned>(blocks.evaluate(symbols)), 1, 1}, static_cast<unsigned>(schedule_.threads)};
    return {.launch = [this, grid, arguments = Arguments(task_, symbols)](const Launch& launch) mutable {
      function_.launch(grid, std::array{arguments.with(launch)}, launch.stream);
    }};
  }

 private:
  std::shared_ptr<const Module> module_;
  Function function_;
  Task task_;
  NestSchedule schedule_;
};

}  // namespace

const Family kNest{"nest", candidates, source, load_as<NestKernel>};

}  // namespace ingot::cuda
