// The family of mma.cuh.
#include <fmt/format.h>

#include <algorithm>

#include "cuda/emit/members.h"
#include "cuda/families/mma/kernel.h"
#include "cuda/family/speeds.h"

namespace ingot::cuda {
namespace {

/// Each takes all, a half or a third of the 100 KiB of shared memory that most GPUs have.
constexpr MmaTiling kTilings[] = {
    // For large results.
    {256, 192, 4, 2, 4, 3, 1, 1, true},
    {192, 256, 4, 2, 4, 3, 1, 1, true},
    {256, 128, 4, 2, 4, 4},
    {256, 128, 4, 2, 8, 2},
    {128, 256, 2, 4, 4, 4},
    {192, 128, 4, 2, 4, 4},
    {128, 128, 2, 2, 4, 3},
    {128, 128, 2, 4, 8, 3},
    {128, 128, 2, 4, 4, 3},
    {256, 64, 4, 1, 4, 2},
    {192, 64, 4, 1, 4, 3},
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
    {96, 64, 2, 2, 8, 4, 2},
    {64, 96, 2, 2, 8, 4, 2},
    {64, 64, 2, 2, 16, 3, 2},
    {32, 96, 1, 2, 16, 3, 4},
    {48, 64, 1, 2, 16, 3, 4},
    {64, 32, 2, 1, 16, 4, 4},
    {32, 64, 1, 2, 16, 4, 4},
    {48, 32, 1, 1, 16, 4, 8},
    {32, 32, 1, 1, 16, 6, 8},
    {32, 16, 1, 1, 32, 4, 8},
    {16, 32, 1, 1, 32, 4, 8},
    {16, 16, 1, 1, 32, 6, 8},
    // With a halo.
    {192, 128, 4, 2, 4, 2, 1, 3},
    {192, 64, 4, 1, 4, 2, 1, 3},
    {128, 64, 2, 2, 4, 2, 1, 3},
    {256, 32, 4, 1, 4, 2, 1, 3},
    {128, 32, 4, 1, 4, 2, 1, 3},
    {96, 64, 2, 2, 4, 4, 2, 3},
    {64, 64, 2, 2, 8, 3, 2, 3},
    {48, 64, 1, 2, 8, 3, 4, 3},
    {64, 32, 2, 1, 8, 4, 4, 3},
    {32, 32, 1, 1, 16, 2, 8, 3},
    {32, 16, 1, 1, 16, 4, 8, 3},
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
                            layout.steps.evaluate(typical) * layout.taps * layout.chunks / 32);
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

std::string source(const Task& task, const Tactic& tactic, const Target& target) {
  const MmaProblem problem(task, target);
  const MmaLayout layout(problem, MmaTiling::of(tactic));
  const Gathering& gathering = problem.gathering;
  const std::string members =
      problem.print(layout) +
      print_ints({{"kTaps", layout.taps}, {"kTapSteps", layout.tap_steps()}, {"kSpareBytes", layout.spare_bytes()}}) +
      print_bools({{"kExact", problem.is_exact},
                   {"kLeftAlongDepth", gathering.terms[0].left.along_depth},
                   {"kRightAlongDepth", gathering.terms[0].right.along_depth},
                   {"kStoresByRow", problem.stores_by_row},
                   {"kTapsOverlap", problem.taps_overlap && layout.taps == 1}}) +
      print_bools({{"kFinishesInRegisters", layout.finishes_in_registers()},
                   {"kIsLean", layout.is_lean},
                   {"kPersists", layout.persists()},
                   {"kRefills", layout.steps.range().max > layout.stages * layout.parts},
                   {"kMakesMoments", task.is_pair()}}) +
      print_extents({{"steps", layout.steps}, {"width", gathering.terms[0].width}}) + problem.print_terms(layout) +
      print_spare_rows(task, gathering.view);
  const Task printed = printed_task(problem);
  return print_arguments(printed) + print_epilogue(task.is_pair() ? part_of(printed, 0) : printed, gathering.view, 8) +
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

std::unique_ptr<Kernel> load(const Loading& loading) {
  const MmaProblem problem(loading.task, loading.gpu->target());
  const MmaLayout layout(problem, MmaTiling::of(loading.tactic));
  const MatrixView& view = problem.gathering.view;
  const std::int64_t at_once = layout.residents() * problem.target.processors;
  return load_mma(loading, printed_task(problem), problem.gathering.packings,
                  {.blocks = layout.persists() ? min(layout.tiles, at_once) : layout.tiles,
                   .threads = layout.threads(),
                   .shared_bytes = layout.shared_bytes(),
                   .parts = layout.parts,
                   .runs = layout.parts > 1 ? view.batches * view.rows * ceil_div(view.columns, 8) : 0});
}

}  // namespace

extern const Family kMma{.name = MmaTiling::kName,
                         .candidates = candidates,
                         .source = source,
                         .load = load,
                         .runs_pairs = true,
                         .yields_to = "wgmma"};

}  // namespace ingot::cuda
