#include "cuda/families/nest/nest_kernel.h"
#include "base/fail.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cuda/emit/body.h"
#include "cuda/emit/lanes.h"

namespace ingot::cuda {
namespace {

// The kernel's own variables. A Nest's are all replaced before printing, so these cannot clash with them.
constexpr int kPoint = 0, kShare = 1, kFirstLoop = 2;
constexpr std::int64_t kMostUnrolled = 64, kMostKeptInRegisters = 64;

/// Only to compare sizes: any symbol counts as 64, and any variable but `moved` as 0.
double rough_value(const Expr& expr, int moved = -1, std::int64_t by = 0) try {
  const Expr value = expr.substitute([&](const Atom& leaf) {
    return std::optional<Expr>(leaf.kind == Atom::Kind::symbol ? 64 : leaf.id == moved ? by : 0);
  });
  return static_cast<double>(value.offset());
} catch (const Error&) {  // A product of a dozen symbols overflows.
  return static_cast<double>(INT64_MAX);
}

/// Infinite if the address does not move. A step of 8 sees through the divisions of an upsampling.
double rough_stride(const Expr& address, const Expr& axis) {
  const double distance = std::abs(rough_value(address, axis.atom()->id, 8) - rough_value(address));
  return distance == 0 || axis.atom()->a == 1 ? INFINITY : distance;
}

/// The address of the Nest's largest load or store, and the stage that holds it.
std::pair<Expr, const Stage*> main_access(const Task& task, bool of_loads) {
  std::pair<Expr, const Stage*> best{0, nullptr};
  double largest = -1;
  for (const Stage& stage : task.nest.stages) {
    for (const Instruction& instruction : std::span(task.nest.code).subspan(stage.begin, stage.end - stage.begin)) {
      if (instruction.opcode != (of_loads ? Opcode::load : Opcode::store)) continue;
      const Operand& operand = (of_loads ? task.inputs : task.outputs)[instruction.slot];
      const double size = rough_value(product(operand.shape));
      if (size > largest || (size == largest && best.second->axes.empty() && !stage.axes.empty())) {
        largest = size;
        best = {operand.address(instruction.at), &stage};
      }
    }
  }
  return best;
}

/// The coordinates of a thread's lanes, when `group` counts through `extents` in `order`, `width` points at a time.
Coords spread(const Expr& group, const Expr& lane, int width, Shape extents, const std::vector<int>& order,
              int lane_axis) {
  const bool lanes_fit = extents.empty() || extents[lane_axis] % width == 0;
  if (lanes_fit && width > 1) extents[lane_axis] = extents[lane_axis] / width;
  Shape ordered;
  for (const int axis : order) ordered.push_back(extents[axis]);
  const Coords in_order = unflatten(lanes_fit ? group : width * group + lane, ordered);
  Coords at(extents.size());
  for (std::size_t i = 0; i < order.size(); ++i) at[order[i]] = in_order[i];
  if (lanes_fit && width > 1) at[lane_axis] = width * at[lane_axis] + lane;
  return at;
}

/// The parallel axes in units of a thread's lanes, as a schedule with threads abreast deals them.
struct Tiles {
  Tiles(const Task& task, const NestSchedule& schedule) : extents(extents_of(task.nest.axes)), whole(extents) {
    std::vector<int> order = memory_order(task, task.nest.axes, false);
    lane_axis = order.back();
    extents[lane_axis] = extents[lane_axis] / schedule.width;
    while (order.size() > 1 && extents[order.back()] == 1) order.pop_back();
    axis = order.back();
    extents[axis] = ceil_div(extents[axis], schedule.abreast);
  }

  Shape extents, whole;  ///< The second is in elements.
  int lane_axis, axis;
};

bool reduces(const Nest& nest, const Stage& stage) {
  const auto code = std::span(nest.code).subspan(stage.begin, stage.end - stage.begin);
  return !stage.axes.empty() && std::ranges::count(code, Opcode::reduce, &Instruction::opcode) > 0;
}

/// One of a Nest's kernels.
struct Pass {
  const Stage* summed;  ///< It ends with this stage's partial sums. Null for the last, which does all that is left.
  std::int64_t parts;
  std::string name;
};

std::vector<Pass> passes_of(const Nest& nest, const NestSchedule& schedule) {
  std::vector<Pass> passes;
  bool has_more_to_share = false;
  for (const Stage& stage : nest.stages) {
    if (schedule.parts > 1 && reduces(nest, stage)) {
      passes.push_back({&stage, schedule.parts, fmt::format("sum{}", passes.size())});
    } else {
      has_more_to_share |= product(extents_of(stage.axes)).range().max > std::int64_t{16} * schedule.team;
    }
  }
  passes.push_back({nullptr, has_more_to_share ? schedule.parts : 1, "nest"});
  return passes;
}

/// Where the partial sums of the instruction `index`, and of any later reduction, start in the workspace.
Expr partials_offset(const Nest& nest, const NestSchedule& schedule, std::size_t index) {
  const auto earlier = std::ranges::count(std::span(nest.code).first(index), Opcode::reduce, &Instruction::opcode);
  return schedule.parts > 1 ? 8 * earlier * schedule.parts * product(extents_of(nest.axes)) : 0;
}

class KernelPrinter {
 public:
  KernelPrinter(const Task& task, const NestSchedule& schedule, const Pass& pass)
      : task_(task), nest_(task.nest), schedule_(schedule), pass_(pass), lanes_(task, schedule.width) {}

  /// `block` gives the number of the block.
  std::string print(std::string_view signature, std::string_view block) && {
    place_parallel_axes();
    if (task_.has_spare_rows()) leave_if_spare();
    for (const Stage& stage : nest_.stages) {
      if (stage.axes.empty()) {
        print_instructions(stage, pass_.summed != nullptr ? "false" : "live && sharer == 0");
      } else if (pass_.summed == nullptr || reduces(nest_, stage)) {
        print_stage(stage);
      }
      if (&stage == pass_.summed) break;
    }
    using fmt::arg;
    // Spare teams repeat the last point, since they must still meet the others at barriers.
    return fmt::format(R"(
{signature} {{
  using Members = Team<{team}, {stride}, {threads}>;
  release_next_kernel();
  const int member = Members::member(), sharer = {part} * {team} + member;
  const Index teams = {teams}, number = Index({block}) * Members::kPerBlock + Members::number();
  const bool live = {team} == 1 || number < teams;
  if ({team} == 1 && number >= teams) return;
  const Index i{point} = live ? number : teams - 1;
{early}  wait_for_previous_kernel();
{body}}}
)",
                       arg("signature", signature), arg("block", block), arg("threads", schedule_.threads),
                       arg("team", schedule_.team),
                       arg("stride", schedule_.is_close_knit() ? 1 : schedule_.threads / schedule_.team),
                       arg("part", pass_.parts > 1 ? "blockIdx.y" : "0"), arg("point", kPoint),
                       arg("teams", cuda::print(schedule_.teams(task_))), arg("early", early_), arg("body", body_));
  }

 private:
  void place_parallel_axes() {
    using Order = NestSchedule::Order;
    if (nest_.axes.empty()) return;
    if (schedule_.abreast > 1) return place_in_tiles();
    const int lane_axis = memory_order(task_, nest_.axes, schedule_.order == Order::loads).back();
    place_at(spread(Expr::variable(kPoint, schedule_.teams(task_)), lanes_.lane(),
                    schedule_.inner_lanes ? 1 : schedule_.width, extents_of(nest_.axes),
                    memory_order(task_, nest_.axes, schedule_.order != Order::stores), lane_axis));
  }

  void place_at(Coords point) {
    lanes_.place(nest_.axes, point);
    point_ = std::move(point);
  }

  /// Teams meet at barriers, so they leave only as a whole block.
  void leave_if_spare() {
    const Expr row = row_at(task_, point_);
    if (row.uses(lanes_.lane())) return;
    body_ += fmt::format("  if ({}({} <= Index(*{}))) return;\n", schedule_.team > 1 ? "__syncthreads_and" : "",
                         cuda::print(count_of_rows(task_) - row), print_spare_count(task_));
  }

  void place_in_tiles() {
    const Tiles tiles(task_, schedule_);
    const Expr point = Expr::variable(kPoint, schedule_.teams(task_));
    Coords at = spread(point / schedule_.abreast, 0, 1, tiles.extents, memory_order(task_, nest_.axes, true), 0);
    at[tiles.axis] = at[tiles.axis] * schedule_.abreast + point % schedule_.abreast;
    at[tiles.lane_axis] = at[tiles.lane_axis] * schedule_.width;
    early_ += fmt::format("  if ({} == 0) return;\n", cuda::print(less(at[tiles.axis], tiles.whole[tiles.axis])));
    at[tiles.lane_axis] = at[tiles.lane_axis] + lanes_.lane();
    place_at(at);
  }

  void print_stage(const Stage& stage) {
    const auto for_reductions = [&](const auto& print_one) {
      for (int index = stage.begin; index < stage.end; ++index) {
        if (nest_.code[index].opcode == Opcode::reduce) body_ += print_one(index);
      }
    };
    for_reductions([&](int index) { return lanes_.begin_reduction(index); });
    const int lanes = schedule_.inner_lanes ? 1 : schedule_.width;
    if (schedule_.parts > 1 && reduces(nest_, stage) && &stage != pass_.summed) {
      body_ += fmt::format("#pragma unroll 8\n  for (int part = member; part < {}; part += {}) {{\n", schedule_.parts,
                           schedule_.team);
      for_reductions([&](int index) { return lanes_.add_to_reduction(index, partials(index, "part"), lanes); });
      body_ += "  }\n";
    } else if (schedule_.team > 1 || schedule_.inner_lanes) {
      print_shared_loop(stage);
    } else {
      print_serial_loops(stage);
    }
    for_reductions([&](int index) { return lanes_.end_reduction(index, schedule_.inner_lanes); });
    if (&stage != pass_.summed) return;
    for_reductions([&](int index) {
      return fmt::format("  EACH_LANE({}) if (live && member == 0) {}[lane] = {};\n", lanes,
                         partials(index, "blockIdx.y"), lanes_.value(index));
    });
  }

  /// An array of one part's sums for this team. Neighbouring threads find theirs side by side.
  std::string partials(int index, std::string_view part) const {
    const std::string place = schedule_.is_close_knit()
                                  ? fmt::format("i64(i{}) * {} + {}", kPoint, schedule_.parts, part)
                                  : fmt::format("i64({}) * teams + i{}", part, kPoint);
    return fmt::format("(reinterpret_cast<{}*>(static_cast<char*>(a.workspace) + {}) + ({}) * {})",
                       storage_type(nest_.code[index].dtype), cuda::print(partials_offset(nest_, schedule_, index)),
                       place, schedule_.inner_lanes ? 1 : schedule_.width);
  }

  void print_serial_loops(const Stage& stage) {
    const Shape extents = extents_of(stage.axes);
    Coords loops;
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      const bool is_short = provably(less_equal(product(std::span(extents).subspan(axis)), kMostUnrolled));
      const bool is_innermost = axis + 1 == std::ssize(extents);
      loops.push_back(Expr::variable(kFirstLoop + axis, extents[axis]));
      body_ += fmt::format("#pragma unroll {0}\n  for (Index i{1} = 0; i{1} < {2}; ++i{1})\n",
                           is_short && extents[axis].constant() ? ""
                           : is_innermost                       ? "4"
                                                                : "1",
                           kFirstLoop + axis, cuda::print(extents[axis]));
    }
    lanes_.place(stage.axes, loops);
    body_ += "  {\n";
    print_instructions(stage, "live");
    body_ += "  }\n";
  }

  /// The members of a team take the stage's points in turn.
  void print_shared_loop(const Stage& stage) {
    const int width = schedule_.inner_lanes ? schedule_.width : 1;
    const Expr shares = product(extents_of(stage.axes)) / width;
    const std::vector<int> order = memory_order(task_, stage.axes, true);
    lanes_.place(stage.axes, spread(Expr::variable(kShare, shares), lanes_.lane(), width, extents_of(stage.axes), order,
                                    order.back()));

    const std::int64_t sharers = schedule_.team * pass_.parts;
    const std::int64_t most_trips = ceil_div(shares, sharers).range().max;
    const bool is_unrolled = most_trips > 0 && most_trips <= kMostKeptInRegisters / schedule_.width;
    const std::string loop =
        is_unrolled ? fmt::format(
                          "#pragma unroll\n  for (int trip = 0; trip < {0}; ++trip)\n"
                          "  if (const Index i{1} = sharer + trip * {2}; i{1} < {3}) {{\n",
                          most_trips, kShare, sharers, cuda::print(shares))
                    : fmt::format("#pragma unroll 4\n  for (Index i{0} = sharer; i{0} < {1}; i{0} += {2}) {{\n", kShare,
                                  cuda::print(shares), sharers);
    if (is_unrolled) keep_in_registers(stage, loop, most_trips);
    body_ += loop;
    print_instructions(stage, "live");
    body_ += "  }\n";
  }

  /// Loads a short row once for all the stages that read it. If each thread has one Vector of a constant, it fetches
  /// that while the previous kernel is still running.
  void keep_in_registers(const Stage& stage, const std::string& loop, std::int64_t trips) {
    for (int index = stage.begin; index < stage.end; ++index) {
      const std::optional<std::string> load = lanes_.vector_load(index);
      if (!load) continue;
      const bool is_constant = task_.inputs[nest_.code[index].slot].constant;
      if (is_constant && trips > 1) continue;
      const auto [kept, is_new] = kept_.try_emplace(loop + *load, fmt::format("kept{}", index));
      if (is_new) {
        (is_constant ? early_ : body_) += fmt::format("  {0} {1}[{2}] = {{}};\n{3}  {1}[trip] = {4};\n  }}\n",
                                                      lanes_.vector_type(index), kept->second, trips, loop, *load);
      }
      lanes_.provide(index, kept->second + "[trip]");
    }
  }

  void print_instructions(const Stage& stage, const std::string& wanted) {
    for (int index = stage.begin; index < stage.end; ++index) body_ += lanes_.print(index, wanted);
  }

  const Task& task_;
  const Nest& nest_;
  const NestSchedule& schedule_;
  const Pass& pass_;
  LanePrinter lanes_;
  Coords point_;  ///< Of the parallel axes.
  std::string early_, body_;
  std::map<std::string, std::string> kept_;
};

}  // namespace

Expr NestSchedule::teams(const Task& task) const {
  if (abreast > 1) return product(Tiles(task, *this).extents) * abreast;
  return product(extents_of(task.nest.axes)) / (inner_lanes ? 1 : width);
}

std::vector<int> memory_order(const Task& task, std::span<const Expr> axes, bool of_loads) {
  const Expr address = main_access(task, of_loads).first;
  std::vector<int> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int axis) {
    return std::pair(axes[axis].atom()->a == 1, rough_stride(address, axes[axis]));
  });
  return order;
}

bool reads_along_stages(const Task& task) {
  const auto [address, stage] = main_access(task, true);
  const auto smallest_stride = [&address](std::span<const Expr> axes) {
    double smallest = INFINITY;
    for (const Expr& axis : axes) smallest = std::min(smallest, rough_stride(address, axis));
    return smallest;
  };
  return stage != nullptr && smallest_stride(stage->axes) < smallest_stride(task.nest.axes);
}

Expr run_along_stages(const Task& task) {
  const auto [address, stage] = main_access(task, true);
  Expr run = 1;
  const std::vector<int> order = memory_order(task, stage->axes, true);
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    const Expr& axis = stage->axes[*index];
    if (!(address - run * axis).uses(axis)) run = run * axis.atom()->a;
  }
  return run;
}

std::string print_nest_kernels(const Task& task, const NestSchedule& schedule) {
  std::string text = print_arguments(task) + "#include \"team.cuh\"\n";
  for (const Pass& pass : passes_of(task.nest, schedule)) {
    const std::string signature =
        fmt::format("extern \"C\" __global__ __launch_bounds__({}) void {}(const __grid_constant__ Arguments a)",
                    schedule.threads, pass.name);
    text += KernelPrinter(task, schedule, pass).print(signature, "blockIdx.x");
  }
  return text;
}

std::string print_nest_function(const Task& task, const NestSchedule& schedule, std::string_view name) {
  const Pass whole{nullptr, 1};
  return KernelPrinter(task, schedule, whole)
      .print(fmt::format("DEVICE void {}(const Arguments& a, Index block)", name), "block");
}

PlainLaunches launches_of(const Task& task, const NestSchedule& schedule) {
  const Nest& nest = task.nest;
  PlainLaunches step{.workspace_bytes = partials_offset(nest, schedule, nest.code.size())};
  for (const Pass& pass : passes_of(nest, schedule)) {
    step.launches.push_back({schedule.blocks(task), schedule.threads, 0, pass.parts, pass.name});
  }
  return step;
}

}  // namespace ingot::cuda
