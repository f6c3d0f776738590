// The family of mma_chain.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cuda/emit/members.h"
#include "cuda/families/mma/kernel.h"
#include "cuda/family/speeds.h"
#include "cuda/hopper/steps.h"

namespace ingot::cuda {
namespace {

struct Chaining {
  std::int64_t rows, row_warps;
  std::int64_t columns;  ///< Of the first result, whose weights are one stage.
  std::int64_t stages;
  INGOT_FIELDS("mma_chain", rows, row_warps, columns, stages)

  std::int64_t threads() const { return 32 * row_warps; }
  std::int64_t bands() const { return rows / row_warps / 16; }
};

bool is_chain(const Task& task, const Target& target) {
  if (!task.is_pair() || !std::ranges::all_of(task.parts, MmaProblem::is_one)) return false;
  const std::optional<Product> first = planar_product(task), second = planar_product(task.parts[1]);
  const auto is_plain = [&](const Task& part) {
    const MmaProblem problem(part, target);
    const auto& terms = problem.gathering.terms;
    return !has_wgmma({part.operand_type, part.tf32}, target) && !problem.is_exact && problem.stores_by_row &&
           problem.gathering.view.batches == 1 && problem.right_cost == 1 && terms[0].left.along_depth &&
           terms[0].right.along_depth &&
           std::ranges::all_of(terms, [](const auto& term) { return term.depth.constant().has_value(); });
  };
  return first && second && first->is_conv == second->is_conv && first->view.rows == second->view.rows &&
         first->result == second->dtype && second->sources.size() == 1 && second->sources[0].row_stride() &&
         second->sources[0].channels() == first->columns && std::ranges::all_of(task.parts, is_plain);
}

struct ChainLayout : Chaining {
  ChainLayout(const Task& pair, const Target& target, const Chaining& chaining)
      : Chaining(chaining), pair(pair), target(target), first(pair.parts[0], target), second(pair.parts[1], target) {}

  std::int64_t width() const { return first.gathering.view.columns.offset(); }
  std::int64_t turns() const { return width() / columns; }
  Expr tiles() const { return ceil_div(first.gathering.view.rows, rows); }

  /// As mma_factor.cuh and mma_finish.cuh see each product. A step of the second is a group of the first's columns.
  MmaTiling tiling() const { return {rows, columns, row_warps, 1, 4, stages}; }
  MmaTiling next_tiling() const {
    const std::int64_t next_columns = round_up(second.gathering.view.columns.offset(), 32);
    return {rows, next_columns, row_warps, 1, 32 / chunk_width(second.task), stages};
  }
  std::int64_t steps() const { return MmaLayout(first, tiling()).steps.offset(); }

  std::int64_t stage_bytes() const {
    return columns * steps() * 64 + columns / 32 * next_tiling().columns * next_tiling().chunks * 16;
  }
  std::int64_t shared_bytes() const { return std::min(stages, turns()) * stage_bytes(); }

  /// A generous guess, for each thread.
  std::int64_t registers() const {
    const std::int64_t loaded = columns / 16 * first.loaded_registers;
    // Turing's copies pass through registers, and Blackwell's assembler takes a few more.
    const std::int64_t others = is_turing(target) || target.architecture >= 100 ? 56 : 44;
    return bands() * (8 * steps() + 16 + next_tiling().columns / 2 + loaded) + first.constant_registers + others;
  }
  std::int64_t residents() const { return resident_blocks(target, threads(), registers(), shared_bytes()); }

  /// Of the second product's inputs among the pair's.
  int shift() const { return static_cast<int>(first.task.inputs.size()) - 1; }
  /// The task whose Arguments the kernel has.
  Task printed_task() const {
    Task printed = pair;
    printed.parts = {first.gathering.task, second.gathering.task};
    std::ranges::copy(std::span(printed.parts[1].inputs).subspan(1),
                      std::ranges::copy(printed.parts[0].inputs, printed.inputs.begin()).out);
    return printed;
  }

  const Task& pair;
  const Target& target;
  MmaProblem first, second;
};

double estimate(const ChainLayout& layout, const Bindings& typical) {
  constexpr double kSharedBytes = 128 * Speeds::kCycles, kLatency = 0.7;
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };
  const Speeds speeds = speeds_of(layout.target);
  const double turns = std::ceil(typically(layout.tiles()) / layout.target.processors);
  const double together = std::clamp(turns, 1.0, typically(layout.residents()));

  // For one block.
  const double weight_bytes = typically(layout.turns() * layout.stage_bytes()), rows = typically(layout.rows);
  const double multiplying = rows * weight_bytes / (1.2 * speeds.mma_flops);
  const double sharing = weight_bytes * typically(layout.row_warps + 1) / kSharedBytes;
  const double finishing = rows * typically(layout.width() + layout.next_tiling().columns) / 30e3;
  const double busy = turns * std::max(multiplying + sharing + finishing, weight_bytes / speeds.fetched_bytes);
  const double waiting = std::ceil(turns / together) * kLatency * (2 + 0.7 * typically(layout.turns()));
  const double memory_time = speeds.moving_microseconds(cost_of(layout.pair, typical).bytes);
  return Speeds::kLaunchMicroseconds + std::max({memory_time, busy, waiting}) + 0.1 * (busy + waiting);
}

std::vector<Candidate> chain_candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!is_chain(task, target)) return {};
  std::vector<Candidate> all;
  for (const auto& [rows, warps] : {std::pair{64, 4}, {128, 4}, {128, 8}}) {
    for (const std::int64_t columns : {32, 64}) {
      ChainLayout layout(task, target, {rows, warps, columns, 2});
      const std::int64_t residents = layout.residents();
      if (layout.width() % columns != 0 || residents == 0) continue;
      // A third stage is better as long as it costs no resident block.
      if (++layout.stages; layout.residents() < residents || is_turing(target)) --layout.stages;
      all.push_back({to_tactic<Chaining>(layout), estimate(layout, typical)});
    }
  }
  return all;
}

/// What both products have.
std::string print_product(const MmaProblem& problem, const MmaTiling& tiling) {
  return problem.print(tiling) + print_ints({{"kSpareBytes", 0}}) +
         print_bools({{"kFinishesInRegisters", true}, {"kTapsOverlap", false}, {"kMakesMoments", false}});
}

std::string chain_source(const Task& task, const Tactic& tactic, const Target& target) {
  const ChainLayout layout(task, target, from_tactic<Chaining>(tactic));
  const MmaProblem &first = layout.first, &second = layout.second;
  const Task printed = layout.printed_task();
  const Task next = part_of(printed, 1);
  Run next_weights = second.tiled_run(second.gathering.terms[0], false, layout.next_tiling());
  next_weights.input += layout.shift();
  using fmt::arg;
  return print_arguments(printed) + print_epilogue(part_of(printed, 0), first.gathering.view, 8) +
         print_epilogue(next, second.gathering.view, 8, "NextEpilogue") +
         fmt::format(
             R"(
#include "mma_chain.cuh"

struct Problem {{
{first}{counts}struct Next {{
{second}}};
}};

extern "C" __global__ __launch_bounds__({threads}, {blocks}) void run(const __grid_constant__ Arguments a,
                                                                      const Neighbours neighbours) {{
  extern __shared__ __align__(1024) u8 shared[];
  Chain<Problem, Epilogue, NextEpilogue>(a, shared, neighbours).run(neighbours);
}}
)",
             arg("first", print_product(first, layout.tiling()) + first.print_terms(layout.tiling())),
             arg("counts",
                 print_ints({{"kSteps", layout.steps()},
                             {"kMainSteps", first.steps_of(first.gathering.terms[0], layout.tiling()).offset()},
                             {"kTurns", layout.turns()}})),
             arg("second", print_product(second, layout.next_tiling()) + print_reader("Right", next, next_weights)),
             arg("threads", layout.threads()), arg("blocks", layout.residents()));
}

std::unique_ptr<Kernel> load_chain(const Loading& loading) {
  const ChainLayout layout(loading.task, loading.gpu->target(), from_tactic<Chaining>(loading.tactic));
  std::vector<Packing> packings = layout.first.gathering.packings;
  for (const auto& [input, from, to] : layout.second.gathering.packings)
    packings.push_back({input + layout.shift(), from, to});
  return load_mma(loading, layout.printed_task(), packings, {layout.tiles(), layout.threads(), layout.shared_bytes()});
}

}  // namespace

extern const Family kMmaChain{Chaining::kName, chain_candidates, chain_source, load_chain, true};

}  // namespace ingot::cuda
