// The family of few_queries.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "cuda/attention/problem.h"
#include "cuda/emit/body.h"
#include "cuda/emit/bypass.h"
#include "cuda/emit/members.h"
#include "cuda/emit/reader.h"
#include "cuda/family/own_kernel.h"
#include "ir/nest_builder.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kName = "few_queries";
constexpr std::int64_t kThreads = 256, kRun = 8, kMostQueries = 4;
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

/// A namespace whose Epilogue runs `task` on part of a row. Its batch numbers the heads of all batches.
std::string print_formula(std::string_view name, const Task& bypass, const Ints& wires, const Task& task) {
  const Shape& shape = task.outputs[0].shape;
  const MatrixView view{shape[0] * shape[1], shape[2], shape[3],
                        [&](const Expr& head, const Expr& row, const Expr& column) {
                          const Coords outer = unflatten(head, {shape[0], shape[1]});
                          return Coords{outer[0], outer[1], row, column};
                        }};
  return print_member(name, bypass, wires, task, print_arguments(task) + print_epilogue(task, view, kRun));
}

/// Asks L2 for a place in each input that looks like a cache, which the weights will have pushed out of it.
std::string print_prefetches(const Task& bypass) {
  const Shape& keys = bypass.main().inputs[Input::kKey].shape;
  std::string lines;
  for (std::size_t slot = 0; slot < bypass.inputs.size(); ++slot) {
    const Operand& input = bypass.inputs[slot];
    const Shape& shape = input.shape;
    if (shape.size() != 4 || shape[0] != keys[0] || shape[1] != keys[1] || input.strides[3] != 1) continue;
    lines += fmt::format("  if (i2 < {} && i3 < {}) asm volatile(\"prefetch.global.L2 [%0];\" ::\"l\"(a.in{} + {}));\n",
                         print(shape[2]), print(shape[3]), slot, print(input.address(variables_over(shape))));
  }
  return lines;
}

/// Whether a member writes over one of its inputs, as when a cache grows in place, and `values` are there already.
std::string print_is_kept(const Task& bypass, int maker, std::string_view values) {
  const Operand& output = bypass.members[maker].outputs[0];
  const Ints& wires = bypass.wiring[maker];
  const Coords at = variables_over({output.shape[0], output.shape[1], output.shape[2], output.shape[3] / kRun});
  const Coords run{at[0], at[1], at[2], kRun * at[3]};
  if (!is_vector(output, run, 3, kRun)) return "false";
  const std::string place = fmt::format("a.out{}", wires.back() - std::ssize(bypass.inputs));
  std::string is_in_place = "false";
  for (const std::int64_t wire : std::span(wires).first(wires.size() - 1)) {
    if (bypass.inputs[wire].dtype == output.dtype) is_in_place += fmt::format(" || a.in{} == {}", wire, place);
  }
  return fmt::format("(({}) && i3 < {} && holds({} + {}, {}))", is_in_place, print(output.shape[3] / kRun), place,
                     print(output.address(run)), values);
}

std::string source(const Task& bypass, const Tactic& /*tactic*/, const Target& target) {
  const Layout layout(bypass, target);
  const AttentionProblem& problem = layout.problem;
  const int last = static_cast<int>(bypass.members.size()) - 1;
  std::string members = print_member("attention", bypass, bypass.wiring[last], problem.task, problem.print() + "};\n");
  std::string functions, keeping;
  for (int slot = 0; const std::string_view name : {"query", "key", "value"}) {
    const Operand& operand = problem.task.inputs[slot];
    const int maker = bypass.maker_of(last, slot);
    const std::int64_t wire = bypass.wiring[last][slot++];
    const std::int64_t nowhere = std::ssize(bypass.inputs) + std::ssize(bypass.outputs);
    NestBuilder copy(operand.shape);
    copy.store(0, copy.axes(), copy.load(0, DType::f32, copy.axes()));
    const Task reader =
        maker < 0 ? Task{.nest = copy.finish(), .inputs = {operand}, .outputs = {operand}} : bypass.members[maker];
    members += print_formula(fmt::format("{}_reader", name), bypass,
                             maker < 0 ? Ints{wire, nowhere} : bypass.wiring[maker], without_store(reader));
    functions += fmt::format(
        R"(static DEVICE void {0}(const Arguments& a, Index batch, Index head, Index row, int column, float* to) {{
  using Reader = {0}_reader::Epilogue;
  const auto own = {0}_reader::wired(a);
  head += batch * {1};
  Reader::finish(own, head, row, column, Reader::load(own, head, row, column), Reader::constants(own, column), Reader::row(own, head, row), to, false);
  {2}
}}
)",
        name, operand.shape[1].offset(),
        maker < 0 ? "" : "EACH_LANE(8) to[lane] = float(attention::Problem::Element(to[lane]));");
    if (maker < 0 || bypass.is_internal(maker)) continue;
    NestBuilder store(operand.shape);
    store.store(0, store.axes(), store.anchor(DType::f32));
    members +=
        print_formula(fmt::format("{}_writer", name), bypass, {wire}, {.nest = store.finish(), .outputs = {operand}});
    keeping += fmt::format(
        "  if (!{2}) {0}_writer::Epilogue::store({0}_writer::wired(a), batch * {1} + head, row, column, {{}}, {0});\n",
        name, operand.shape[1].offset(), print_is_kept(bypass, maker, name));
  }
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
  return print_arguments(bypass) + fmt::format(R"(#include "few_queries.cuh"
#include "tile.cuh"
{}
struct Operands {{
{}{}static DEVICE void keep(const Arguments& a, Index batch, Index head, Index row, int column, const float* key, const float* value) {{
  [[maybe_unused]] const Index i0 = batch, i1 = head, i2 = row, i3 = column / 8;
{}}}
static DEVICE void prefetch(const Arguments& a, Index i0, Index i1, Index i2, Index i3) {{
{}}}
static DEVICE float bias(const Arguments& a, Index head, Index query, Index key) {{
  return float(*attention::Problem::bias(attention::wired(a), head, query, key));
}}
static DEVICE void store(const Arguments& a, Index head, Index query, int column, float value) {{
  *attention::Problem::output(attention::wired(a), head, query, column) = attention::Problem::Output(value);
}}
}};
{})",
                                               members, settings, functions, keeping, print_prefetches(bypass),
                                               kernels);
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
    const std::int64_t units = std::max<std::int64_t>(sizes[way_at(sizes).units], 1);
    static const int tweak = std::getenv("FQ") ? std::atoi(std::getenv("FQ")) : 0;  // TWEAK
    const std::int64_t residents = units * sizes[passes_] <= tweak * processors_ ? 1 : 2;
    const std::int64_t room = std::max<std::int64_t>(residents * processors_ / units, 1);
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
