// The family of few_queries.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "cuda/attention/problem.h"
#include "cuda/emit/body.h"
#include "cuda/emit/bypass.h"
#include "cuda/emit/members.h"
#include "cuda/families/few_queries/operands.h"
#include "cuda/family/own_kernel.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kName = "few_queries";
constexpr std::int64_t kThreads = 256, kMostQueries = 4, kKeysInPass = 128, kMostKeys = 1 << 30;
using Input = AttentionProblem::Input;

constexpr std::int64_t kLargestCluster = 8;

struct Layout {
  explicit Layout(const Task& bypass)
      : problem(bypass.main()),
        groups(problem.task.inputs[Input::kKey].shape[1].offset()),
        group(problem.heads.offset() / groups),
        lanes(static_cast<std::int64_t>(
            std::bit_ceil<std::uint64_t>(std::max({problem.depth, problem.value_depth, std::int64_t{64}}) / kRun))) {
    // The warps' partial results must fit in shared memory.
    const std::int64_t most = std::min<std::int64_t>(8, 256 / lanes / size_of(problem.task.operand_type));
    heads = divide_up(group, divide_up(group, most));
  }

  std::int64_t columns() const { return problem.task.inputs[Input::kValue].shape[3].offset(); }
  Expr units() const { return problem.batches * groups * divide_up(group, heads) * problem.queries; }
  /// Two blocks fit where a warp's rows leave registers to spare, and so does one beside its neighbours' weights.
  int residents() const { return lanes * size_of(problem.task.operand_type) <= 16 ? 2 : 1; }

  AttentionProblem problem;
  std::int64_t groups, group, lanes;
  std::int64_t heads;  ///< Of each block.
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
    if (shape[3] % kRun != 0 || !(shape[1].constant() > 0) || task.inputs[slot].dtype != task.operand_type) return 0;
    const int maker = bypass.maker_of(last, slot);
    if (maker >= 0 && (!is_formula(bypass.members[maker]) || (slot == Input::kQuery && !bypass.is_internal(maker))))
      return 0;
    if (maker >= 0 && !bypass.is_internal(maker) && !has_whole_chunks(task.inputs[slot])) return 0;
  }
  for (int member = 0; member <= last; ++member) {
    for (int slot = member == last ? Input::kBias : 0; slot < std::ssize(bypass.members[member].inputs); ++slot) {
      if (bypass.maker_of(member, slot) >= 0) return 0;
    }
  }
  const AttentionProblem problem(task);
  return both(both(less(0, problem.queries), less_equal(problem.queries, kMostQueries)),
              both(less(0, problem.keys), less(problem.keys, kMostKeys)));
}

std::string source(const Task& bypass, const Tactic& /*tactic*/, const Target& /*target*/) {
  const Layout layout(bypass);
  const AttentionProblem& problem = layout.problem;
  const std::string settings =
      print_ints({{"kLanes", layout.lanes}, {"kGroup", layout.group}, {"kHeads", layout.heads}}) +
      print_extents({{"groups", layout.groups}, {"queries", problem.queries}, {"keys", problem.keys}});
  return print_arguments(bypass) + "#include \"few_queries.cuh\"\n#include \"tile.cuh\"\n" +
         print_member("attention", bypass, bypass.wiring.back(), problem.task, problem.print() + "};\n") +
         print_operands(bypass, settings) +
         fmt::format(R"(
extern "C" __global__ __launch_bounds__({0}, {1}) void run(const __grid_constant__ Arguments a, int parts, int in_clusters) {{
  FewQueries<attention::Problem, Operands>::run(a, parts, in_clusters);
}}
extern "C" __global__ __launch_bounds__({0}) void merge(const __grid_constant__ Arguments a, int parts) {{
  FewQueries<attention::Problem, Operands>::merge(a, parts);
}}
)",
                     kThreads, layout.residents());
}

class FewQueriesKernel final : public OwnKernel {
 public:
  explicit FewQueriesKernel(const Loading& loading) : FewQueriesKernel(loading, Layout(loading.task)) {}

 private:
  FewQueriesKernel(const Loading& loading, const Layout& layout)
      : OwnKernel(loading),
        run_(function("run")),
        merge_(function("merge")),
        units_(formula(layout.units())),
        passes_(formula(ceil_div(layout.problem.keys, kKeysInPass))),
        partial_bytes_(4 * layout.heads * (layout.columns() + 4)),
        received_bytes_(16 * (layout.heads * layout.columns() + kLargestCluster)),
        at_once_(std::int64_t{layout.residents()} * loading.gpu->target().processors),
        largest_cluster_(loading.gpu->target().architecture == 90 ? kLargestCluster : 1) {}

  /// Merging in a cluster costs about as much as one more pass over the keys, and a second launch as two.
  std::int64_t parts_at(const Sizes& sizes) const {
    const std::int64_t passes = sizes[passes_];
    if (passes <= 1) return 1;
    const std::int64_t room = std::max<std::int64_t>(at_once_ / std::max<std::int64_t>(sizes[units_], 1), 1);
    // Clusters do not grow with the keys, since a graph's node cannot be patched to another size of them.
    const std::int64_t parts = std::min(room, passes), clustered = std::min(room, largest_cluster_);
    return divide_up(passes, clustered) <= divide_up(passes, parts) + 2 ? clustered : parts;
  }

  std::size_t workspace_bytes(const Sizes& sizes) const override {
    return sizes[units_] * parts_at(sizes) * partial_bytes_;
  }

  void run(const Queue& queue) const override {
    const auto parts = static_cast<int>(parts_at(queue.sizes));
    const bool in_clusters = parts > 1 && parts <= largest_cluster_;
    const std::int64_t units = queue.sizes[units_];
    const Grid grid{{grid_extent(units * parts), 1, 1},
                    kThreads,
                    static_cast<unsigned>(in_clusters ? received_bytes_ : 0),
                    in_clusters ? static_cast<unsigned>(parts) : 1};
    queue.add(run_, grid, parts, in_clusters ? 1 : 0);
    if (parts > largest_cluster_) queue.add(merge_, {{grid_extent(units), 1, 1}, kThreads}, parts);
  }

  Function run_, merge_;
  Formula units_, passes_;
  std::int64_t partial_bytes_, received_bytes_, at_once_, largest_cluster_;
};

}  // namespace

extern const Family kFewQueries{
    .name = kName,
    .candidates = [](const auto&...) { return std::vector<Candidate>{{{std::string(kName)}}}; },
    .source = source,
    .load = load_as<FewQueriesKernel>,
    .when_to_bypass = when_to_bypass};

}  // namespace ingot::cuda
