// The family of mma.cuh.
#include <fmt/format.h>

#include <algorithm>

#include "cuda/emit/members.h"
#include "cuda/families/mma/layout.h"
#include "cuda/family/neighbours.h"
#include "cuda/family/own_kernel.h"
#include "cuda/family/speeds.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kCombiningThreads = 64;

/// Each takes all, a half or a third of the 100 KiB of shared memory that most GPUs have.
constexpr MmaTiling kTilings[] = {
    // For large results.
    {256, 128, 4, 2, 4, 4},
    {256, 128, 4, 2, 8, 2},
    {128, 256, 2, 4, 4, 4},
    {192, 128, 4, 2, 4, 4},
    {128, 128, 2, 2, 4, 3},
    {128, 128, 2, 4, 8, 3},
    {128, 128, 2, 4, 4, 3},
    {256, 64, 4, 1, 4, 2},
    {128, 64, 2, 2, 8, 2},
    {128, 64, 2, 2, 4, 4},
    {64, 128, 1, 4, 4, 4},
    {256, 32, 4, 1, 4, 2},
    {128, 32, 4, 1, 4, 3},
    {128, 16, 4, 1, 4, 3},
    {64, 64, 2, 2, 8, 3},
    {64, 32, 4, 1, 8, 4},
    {32, 32, 2, 2, 8, 4},
    {16, 64, 1, 4, 16, 4},
    // For small ones, which leave each multiprocessor a single block.
    {128, 64, 2, 2, 8, 4, 2},
    {64, 96, 2, 2, 8, 4, 2},
    {64, 64, 2, 2, 16, 3, 2},
    {32, 96, 1, 2, 16, 3, 4},
    {64, 32, 2, 1, 16, 4, 4},
    {32, 64, 1, 2, 16, 4, 4},
    {48, 32, 1, 1, 16, 4, 8},
    {32, 32, 1, 1, 16, 6, 8},
    {32, 16, 1, 1, 32, 4, 8},
    {16, 32, 1, 1, 32, 4, 8},
    {16, 16, 1, 1, 32, 6, 8},
};

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!MmaProblem::is_one(task)) return {};
  const MmaProblem problem(task, target);
  const double memory_time = speeds_of(target).moving_microseconds(cost_of(task, typical).bytes);
  const std::int64_t rows = problem.gathering.view.rows.evaluate(typical);
  const std::int64_t columns = problem.gathering.view.columns.evaluate(typical);

  std::vector<Candidate> all;
  const auto offer = [&](const MmaLayout& layout) {
    if (layout.is_possible()) all.push_back({layout.tactic(), layout.estimate_microseconds(typical, memory_time)});
  };
  for (const MmaTiling& tiling : kTilings) {
    const bool is_mostly_padding =
        (tiling.rows > 64 && tiling.rows >= 2 * rows) || (tiling.columns > 32 && tiling.columns >= 2 * columns);
    if (is_mostly_padding) continue;
    MmaLayout layout(problem, tiling);
    // Turing's second stage is its last, since the third step waits in registers.
    layout.stages = is_turing(target) ? 2 : std::clamp<std::int64_t>(layout.steps.range().max, 2, layout.stages);
    offer(layout);
    // Parts are floats, which would round the sums of integers.
    layout.parts = std::min(layout.residents() * target.processors / max(layout.tiles, 1).evaluate(typical),
                            layout.steps.evaluate(typical) * layout.chunks / 32);
    if (layout.parts >= 2 && !is_quantised(problem.gathering.task.operand_type)) offer(layout);
  }
  return all;
}

/// The task whose Arguments the kernel has: with its constants as they are once packed.
Task printed_task(const MmaProblem& problem) {
  if (!problem.task.is_pair()) return problem.gathering.task;
  Task pair = problem.task;
  pair.parts[0] = problem.gathering.task;
  std::ranges::copy(pair.parts[0].inputs, pair.inputs.begin());
  return pair;
}

std::string print_terms(const MmaLayout& layout) {
  const MmaProblem& problem = layout.problem;
  const Gathering& gathering = problem.gathering;
  std::string terms = print_ints({{"kTerms", std::ssize(gathering.terms)}});
  for (const Gathering::Term& term : gathering.terms) {
    terms += fmt::format("struct Term{} {{\n{}{}{}}};\n", &term - gathering.terms.data(),
                         print_reader("Left", gathering.task, problem.tiled_run(term, true, layout)),
                         print_reader("Right", gathering.task, problem.tiled_run(term, false, layout)),
                         print_extents({{"steps", problem.steps_of(term, layout)}}));
  }
  return terms;
}

std::string source(const Task& task, const Tactic& tactic, const Target& target) {
  const MmaProblem problem(task, target);
  const MmaLayout layout(problem, MmaTiling::of(tactic));
  const Gathering& gathering = problem.gathering;
  const MatrixView& view = gathering.view;
  const DType dtype = gathering.task.operand_type;
  const std::string members =
      fmt::format("using Element = {};\nusing Weight = {};\nusing Sum = {};\n", storage_type(dtype),
                  storage_type(weight_type(dtype)), sum_type(dtype)) +
      print_settings<MmaTiling>(layout) +
      print_ints({{"kDepthWarps", layout.depth_warps},
                  {"kParts", layout.parts},
                  {"kThreads", layout.threads()},
                  {"kSpareBytes", layout.spare_bytes()}}) +
      print_bools({{"kExact", problem.is_exact},
                   {"kLeftAlongDepth", gathering.terms[0].left.along_depth},
                   {"kRightAlongDepth", gathering.terms[0].right.along_depth},
                   {"kStoresByRow", problem.stores_by_row},
                   {"kTapsOverlap", problem.taps_overlap}}) +
      print_bools({{"kFinishesInRegisters", layout.finishes_in_registers()},
                   {"kPersists", layout.persists()},
                   {"kRefills", layout.steps.range().max > layout.stages * layout.parts},
                   {"kMakesMoments", task.is_pair()},
                   {"kRowsFit", view.rows % layout.rows == 0},
                   {"kColumnsFit", view.columns % layout.columns == 0}}) +
      print_extents(
          {{"batches", view.batches}, {"rows", view.rows}, {"columns", view.columns}, {"steps", layout.steps}}) +
      print_terms(layout);
  const Task printed = printed_task(problem);
  return print_arguments(printed) + print_epilogue(task.is_pair() ? part_of(printed, 0) : printed, view, 8) +
         fmt::format(R"(
#include "mma.cuh"

struct Problem {{
{}}};

extern "C" __global__ __launch_bounds__({}, {}) void run(const __grid_constant__ Arguments a, const Neighbours neighbours) {{
  extern __shared__ __align__(1024) u8 shared[];
  Product<Problem, Epilogue>(a, shared).run(neighbours);
}}
)",
                     members, layout.threads(), layout.residents()) +
         (layout.parts > 1 ? print_kernel("combine", kCombiningThreads, "Parts<Problem>::combine<Epilogue>") : "");
}

class MmaKernel final : public OwnKernel {
 public:
  MmaKernel(const Loading& loading, const MmaLayout& layout)
      : OwnKernel(loading, printed_task(layout.problem), layout.problem.gathering.packings),
        function_(function("run")),
        grid_{{1, grid_extent(layout.parts), 1},
              static_cast<unsigned>(layout.threads()),
              static_cast<unsigned>(layout.shared_bytes())},
        most_upcoming_(layout.problem.target.cache_bytes / 4) {
    const MatrixView& view = layout.problem.gathering.view;
    const std::int64_t at_once = layout.residents() * layout.problem.target.processors;
    blocks_ = formula(layout.persists() ? min(layout.tiles, at_once) : layout.tiles);
    runs_ = formula(layout.parts > 1 ? view.batches * view.rows * ceil_div(view.columns, 8) : 0);
    if (layout.parts > 1) combine_ = function("combine");
    if (!layout.problem.gathering.packings.empty()) weights_ = loading.packed_memory.front();
  }

  std::span<const std::byte> weights() const override { return weights_; }

 private:
  std::size_t workspace_bytes(const Sizes& sizes) const override {
    return sizes[runs_] * grid_.blocks[1] * 8 * sizeof(float);
  }

  void run(const Queue& queue) const override {
    Grid grid = grid_;
    grid.blocks[0] = grid_extent(queue.sizes[blocks_]);
    queue.add(function_, grid, Neighbours(queue.launch, most_upcoming_));
    if (combine_)
      queue.add(*combine_, {{grid_extent(divide_up(queue.sizes[runs_], kCombiningThreads)), 1, 1}, kCombiningThreads});
  }

  Function function_;
  std::optional<Function> combine_;
  Grid grid_;
  std::size_t most_upcoming_;
  Formula blocks_, runs_;
  std::span<const std::byte> weights_;
};

std::unique_ptr<Kernel> load(const Loading& loading) {
  const MmaProblem problem(loading.task, loading.gpu->target());
  return std::make_unique<MmaKernel>(loading, MmaLayout(problem, MmaTiling::of(loading.tactic)));
}

}  // namespace

extern const Family kMma{.name = MmaTiling::kName,
                         .candidates = candidates,
                         .source = source,
                         .load = load,
                         .runs_pairs = true,
                         .yields_to = "wgmma"};

}  // namespace ingot::cuda
