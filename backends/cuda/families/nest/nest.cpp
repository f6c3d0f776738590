// The family that runs any Nest.
#include "cuda/families/nest/nest.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "cuda/families/nest/nest_kernel.h"
#include "cuda/family/speeds.h"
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
  if (nest.stages.size() == 1 && all.size() > 1) {
    const int along_stores = widest(task, {extents_of(nest.axes)[memory_order(task, nest.axes, false).back()]});
    const auto bytes = static_cast<std::int64_t>(along_stores * size_of(task.outputs[0].dtype));
    for (const std::int64_t run : {64, 128, 32}) {
      if (run > bytes)
        all.push_back({.order = Order::lanes_by_stores_threads_by_loads,
                       .width = along_stores,
                       .threads = 256,
                       .abreast = std::min<std::int64_t>(run / bytes, 16)});
    }
  }
  if (longest < 16) {
    // Lanes that each have a short row of their own would read memory far apart.
    if (width > 1 && reads_along_stages(task)) all.push_back({.order = main});
    return all;
  }

  if (!reads_along_stages(task)) {
    for (const int team : {8, 32, 128}) {
      if (2 * team <= longest) all.push_back({main, width, false, team, std::max(256, 4 * team)});
    }
    return all;
  }
  const Expr run = run_along_stages(task);
  if (run != 1) inner_counts.push_back(run);
  const int inner_width = widest(task, inner_counts);
  const std::int64_t shares = longest / inner_width;
  int previous = 0;
  for (const int trips : {1, 3, 6}) {
    const auto wanted = static_cast<unsigned>(std::min<std::int64_t>(1024, (shares + trips - 1) / trips));
    const int team = static_cast<int>(wanted <= 32 ? std::bit_ceil(wanted) : (wanted + 31) / 32 * 32);
    if (team != std::exchange(previous, team)) all.push_back({main, inner_width, true, team, team <= 32 ? 128 : team});
  }
  if (shares > 2048) all.push_back({main, inner_width, true, 256, 256});
  if (run.evaluate(typical) < std::min<std::int64_t>(longest / 32, 64)) {
    for (const int team : {16, 64}) all.push_back({Order::loads_of_other_teams, inner_width, true, team, 512});
  }
  return all;
}

/// The points of the longest stage that one thread takes.
std::int64_t most_trips(const Nest& nest, const NestSchedule& schedule, const Bindings& typical) {
  std::int64_t longest = 0;
  for (const Stage& stage : nest.stages) longest = std::max(longest, product(extents_of(stage.axes)).evaluate(typical));
  return longest / schedule.team / (schedule.inner_lanes ? schedule.width : 1);
}

/// The parts that would fill the GPU, if each still has enough to do.
std::int64_t parts_for(const Task& task, const NestSchedule& schedule, const Bindings& typical, const Target& target) {
  constexpr std::int64_t kThreadsToFill = 1024, kFewestTrips = 4, kMostParts = 1024;
  if (schedule.team == 1) return 1;
  const std::int64_t threads = std::max<std::int64_t>(schedule.blocks(task).evaluate(typical), 1) * schedule.threads;
  return std::min({kThreadsToFill * target.processors / threads,
                   most_trips(task.nest, schedule, typical) / kFewestTrips, kMostParts});
}

/// A GPU starts blocks only so fast, so many small ones that each move little would leave its memory idle.
int threads_for(const Task& task, NestSchedule schedule, const Bindings& typical, const Target& target) {
  constexpr double kBytesForEachBlock = 6000;
  constexpr int kMostThreads = 512, kManyBlocks = 32;
  if (!schedule.is_close_knit() || schedule.team > 32) return schedule.threads;
  const double most =
      std::max<double>(cost_of(task, typical).bytes / kBytesForEachBlock, kManyBlocks * target.processors);
  const auto has_too_many = [&] { return static_cast<double>(schedule.blocks(task).evaluate(typical)) > most; };
  while (schedule.threads < kMostThreads && has_too_many()) schedule.threads *= 2;
  return schedule.threads;
}

/// How much longer than usual a schedule takes to move the same bytes.
double overfetch(const Task& task, const NestSchedule& schedule, const Bindings& typical) {
  if (schedule.abreast > 1) {
    const Expr points = max(product(extents_of(task.nest.axes)), 1);
    const double padding = static_cast<double>(schedule.teams(task).evaluate(typical) * schedule.width) /
                           static_cast<double>(points.evaluate(typical));
    return 0.7 + 0.25 * padding;
  }
  if (!reads_along_stages(task)) return 1;
  if (!schedule.inner_lanes) return schedule.width == 1 && most_trips(task.nest, {}, typical) < 16 ? 2 : 4;
  const Expr run = run_along_stages(task);
  const std::int64_t elements = std::max<std::int64_t>(run.evaluate(typical), 1);
  const bool is_scattered = run != 1 && elements < most_trips(task.nest, {}, typical) && schedule.is_close_knit();
  return is_scattered ? std::min(4.0, 1 + 12 / static_cast<double>(elements)) : 1;
}

double estimate(const Task& task, const NestSchedule& schedule, const Bindings& typical, const Target& target) {
  const auto points = static_cast<double>(product(extents_of(task.nest.axes)).evaluate(typical));
  const auto parts = static_cast<double>(schedule.parts);
  double instructions = 0, trips = 0, passes = 0;
  for (const Stage& stage : task.nest.stages) {
    const auto count = static_cast<double>(product(extents_of(stage.axes)).evaluate(typical));
    instructions += points * count * (stage.end - stage.begin);
    trips += std::ceil(count / schedule.team / parts / (schedule.inner_lanes ? schedule.width : 1));
    if (count > schedule.team && parts > 1) passes += 1 + 0.02 * parts / schedule.team;
  }
  const double blocks = std::max(1.0, static_cast<double>(schedule.blocks(task).evaluate(typical)));
  const double busy = std::min<double>(blocks * parts, target.processors);
  // Spare teams repeat the work of others.
  const double teams = std::max(1.0, static_cast<double>(schedule.teams(task).evaluate(typical)));
  const double repeats = schedule.team > 1 ? blocks * schedule.threads / schedule.team / teams : 1;
  const double bytes = cost_of(task, typical).bytes * overfetch(task, schedule, typical);
  const double memory = bytes / std::min(0.861 * speeds_of(target).memory_bytes, busy * Speeds::kFetchedBytes);
  const double arithmetic = repeats * instructions * (1 + 8.0 / schedule.width) / (2e5 * busy);
  // Barriers cost about as much as two more trips, and slow a kernel that is bound by memory.
  const bool has_barriers = schedule.team > (schedule.is_close_knit() ? 32 : 1);
  return 2 + 1.5 * passes + std::max(memory, arithmetic) * (has_barriers ? 1.1 : 1) +
         0.1 * (trips + (has_barriers ? 1 : 0));
}

std::vector<Candidate> candidates(const Task& given, const Bindings& typical, const Target& target) {
  if (given.algorithm) return {};
  if (given.anchor && is<op::Attention>(*given.anchor)) return {};
  const Task task = as_nest(given);
  // Reading every operand through the caches, with no reuse in registers, costs several times the arithmetic.
  const bool is_product = given.anchor && cost_of(given, typical).flops > 20 * cost_of(given, typical).bytes;
  std::vector<Candidate> all;
  for (NestSchedule schedule : schedules(task, typical)) {
    schedule.threads = threads_for(task, schedule, typical, target);
    const auto offer = [&] {
      all.push_back({with_count(in_parts(to_tactic("nest", schedule), schedule.parts), "abreast", schedule.abreast),
                     estimate(task, schedule, typical, target) * (is_product ? 4 : 1)});
    };
    offer();
    schedule.parts = parts_for(task, schedule, typical, target);
    if (schedule.parts > 1) offer();
  }
  return all;
}

NestSchedule schedule_of(const Tactic& tactic) {
  auto schedule = from_tactic<NestSchedule>(tactic);
  schedule.parts = parts_of(tactic);
  schedule.abreast = count_in(tactic, "abreast");
  return schedule;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  return print_nest_kernels(as_nest(task), schedule_of(tactic));
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const Task task = as_nest(loading.task);
  return load_plain(loading, task, launches_of(task, schedule_of(loading.tactic)));
}

}  // namespace

const Family kNest{"nest", candidates, source, load};

}  // namespace ingot::cuda
