// The family of few_queries.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "cuda/attention/problem.h"
#include "cuda/emit/body.h"
#include "cuda/emit/bypass.h"
#include "cuda/emit/members.h"
#include "cuda/families/few_queries/operands.h"
#include "cuda/family/own_kernel.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kName = "few_queries";
constexpr std::int64_t kThreads = 256, kMostQueries = 4;
using Input = AttentionProblem::Input;

constexpr std::int64_t kLargestCluster = 8;

struct Layout {
  Layout(const Task& bypass, const Target& target)
      : problem(bypass.main()),
        groups(problem.task.inputs[Input::kKey].shape[1].offset()),
        group(problem.heads.offset() / groups),
        lanes(static_cast<std::int64_t>(
            std::bit_ceil(static_cast<std::uint64_t>(std::max(problem.depth, problem.value_depth) / kRun)))) {
    const std::int64_t fewest = divide_up(group, std::min<std::int64_t>(8, 64 / lanes));  // For want of registers.
    const std::int64_t most = std::max(std::min(target.processors / (groups * kLargestCluster), group), fewest);
    heads = {divide_up(group, fewest), divide_up(group, most)};
  }

  Expr units(int way) const { return problem.batches * groups * divide_up(group, heads[way]) * problem.queries; }

  AttentionProblem problem;
  std::int64_t groups, group, lanes;
  /// For each block. The first way reads the keys least often, and the second is quicker while the GPU has room.
  std::array<std::int64_t, 2> heads{};
};

bool is_formula(const Task& task) {
  const auto has_no_loop = [](const Stage& stage) { return stage.axes.empty(); };
  return task.nest.stages.size() == 1 && has_no_loop(task.nest.stages[0]) && stores_at_its_axes(task) &&
         std::ranges::count(task.nest.code, Opcode::reload, &Instruction::opcode) == 0 &&
         std::ranges::count(task.nest.code, Opcode::store, &Instruction::opcode) == 1 &&
         std::ranges::find(task.nest.code, Opcode::store, &Instruction::opcode)->guard == 1;
}

Expr when_to_bypass(const Task& bypass, const Target& /*target*/) {
  const Task& task = bypass.main();
  const int last = static_cast<int>(bypass.members.size()) - 1;
  // At one fixed size and with nothing to fuse, the other families have been tuned for it.
  if (!AttentionProblem::is_one(task) || (last == 0 && symbols_of(task).empty())) return 0;
  for (int slot = 0; slot < Input::kBias; ++slot) {
    const Shape& shape = task.inputs[slot].shape;
    if (shape[3] % kRun != 0 || !(shape[1].constant() > 0)) return 0;
    const int maker = bypass.maker_of(last, slot);
    if (maker >= 0 && (!is_formula(bypass.members[maker]) || (slot == Input::kQuery && !bypass.is_internal(maker))))
      return 0;
  }
  for (int member = 0; member <= last; ++member) {
    for (int slot = member == last ? Input::kBias : 0; slot < std::ssize(bypass.members[member].inputs); ++slot) {
      if (bypass.maker_of(member, slot) >= 0) return 0;
    }
  }
  const AttentionProblem problem(task);
  return both(both(less(0, problem.queries), less_equal(problem.queries, kMostQueries)), less(0, problem.keys));
}

std::string source(const Task& bypass, const Tactic& /*tactic*/, const Target& target) {
  const Layout layout(bypass, target);
  const AttentionProblem& problem = layout.problem;
  const std::string settings = print_ints({{"kLanes", layout.lanes}, {"kGroup", layout.group}}) +
                               print_extents({{"groups", layout.groups},
                                              {"queries", problem.queries},
                                              {"keys", problem.keys},
                                              {"horizon", problem.horizon.value_or(0)}});
  std::string kernels;
  for (const std::int64_t heads : std::set(layout.heads.begin(), layout.heads.end())) {
    kernels += fmt::format(R"(
extern "C" __global__ __launch_bounds__({1}, 2) void run{0}(const __grid_constant__ Arguments a, int parts, int in_clusters) {{
  FewQueries<attention::Problem, Operands, {0}>::run(a, parts, in_clusters);
}}
extern "C" __global__ __launch_bounds__({1}) void merge{0}(const __grid_constant__ Arguments a, int parts) {{
  FewQueries<attention::Problem, Operands, {0}>::merge(a, parts);
}}
)",
                           heads, kThreads);
  }
  return print_arguments(bypass) + "#include \"few_queries.cuh\"\n#include \"tile.cuh\"\n" +
         print_member("attention", bypass, bypass.wiring.back(), problem.task, problem.print() + "};\n") +
         print_operands(bypass, settings) + kernels;
}

class FewQueriesKernel final : public OwnKernel {
 public:
  explicit FewQueriesKernel(const Loading& loading)
      : FewQueriesKernel(loading, Layout(loading.task, loading.gpu->target())) {}

 private:
  struct Way {
    Function run, merge;
    Formula units;
    std::int64_t partial_bytes;
  };

  FewQueriesKernel(const Loading& loading, const Layout& layout)
      : OwnKernel(loading),
        passes_(formula(ceil_div(layout.problem.keys, kThreads / layout.lanes))),
        processors_(loading.gpu->target().processors),
        largest_cluster_(loading.gpu->target().architecture == 90 ? kLargestCluster : 1) {
    for (int way = 0; const std::int64_t heads : layout.heads) {
      ways_.push_back({function(fmt::format("run{}", heads)), function(fmt::format("merge{}", heads)),
                       formula(layout.units(way++)),
                       4 * heads * (layout.problem.task.outputs[0].shape[3].offset() + 4)});
    }
  }

  const Way& way_at(const Sizes& sizes) const {
    return ways_[sizes[ways_[1].units] * std::max(sizes[passes_] / 3, kLargestCluster) <= processors_ ? 1 : 0];
  }

  /// A second launch costs about as much as two more passes over the keys.
  std::int64_t parts_at(const Sizes& sizes) const {
    if (sizes[passes_] == 1) return 1;
    const std::int64_t room =
        std::max<std::int64_t>(2 * processors_ / std::max<std::int64_t>(sizes[way_at(sizes).units], 1), 1);
    // Clusters do not grow with the keys, since a graph's node cannot be patched to another size of them.
    const std::int64_t parts = std::min(room, sizes[passes_]), clustered = std::min(room, largest_cluster_);
    return divide_up(sizes[passes_], clustered) <= divide_up(sizes[passes_], parts) + 2 ? clustered : parts;
  }

  std::size_t workspace_bytes(const Sizes& sizes) const override {
    return sizes[way_at(sizes).units] * parts_at(sizes) * way_at(sizes).partial_bytes;
  }

  void run(const Queue& queue) const override {
    const Way& way = way_at(queue.sizes);
    const auto parts = static_cast<int>(parts_at(queue.sizes));
    const bool in_clusters = parts > 1 && parts <= largest_cluster_;
    const std::int64_t units = queue.sizes[way.units];
    queue.add(way.run,
              {{grid_extent(units * parts), 1, 1}, kThreads, 0, in_clusters ? static_cast<unsigned>(parts) : 1}, parts,
              in_clusters ? 1 : 0);
    if (parts > largest_cluster_) queue.add(way.merge, {{grid_extent(units), 1, 1}, kThreads}, parts);
  }

  Formula passes_;
  std::int64_t processors_, largest_cluster_;
  std::vector<Way> ways_;
};

}  // namespace

extern const Family kFewQueries{
    .name = kName,
    .candidates = [](const auto&...) { return std::vector<Candidate>{{{std::string(kName)}}}; },
    .source = source,
    .load = load_as<FewQueriesKernel>,
    .when_to_bypass = when_to_bypass};

}  // namespace ingot::cuda
