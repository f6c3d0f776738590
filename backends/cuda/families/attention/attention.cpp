// The family of attention.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cuda/attention/problem.h"
#include "cuda/emit/members.h"
#include "cuda/emit/reader.h"
#include "cuda/family/plain_launches.h"
#include "cuda/family/speeds.h"

namespace ingot::cuda {
namespace {

struct Tiling {
  std::int64_t row_tiles;  ///< Of 16 queries, for each warp.
  std::int64_t row_warps, splits;
  std::int64_t keys;        ///< That a warp takes in one step.
  std::int64_t stages = 2;  ///< With only one, keys and values are each fetched while the others are in use.
  INGOT_FIELDS("attention", row_tiles, row_warps, splits, keys, stages)

  std::int64_t rows() const { return 16 * row_tiles * row_warps; }
  std::int64_t threads() const { return 32 * row_warps * splits; }
  std::int64_t span() const { return keys * splits; }
};

/// What follows from a task and a tiling.
struct Layout : Tiling {
  Layout(const Task& task, const Tiling& tiling, std::int64_t parts = 1)
      : Tiling(tiling), problem(task), parts(parts), last_keys(keys), ring_rows(stages * span()) {
    // A known length needs no room or work for keys past its end.
    if (const std::int64_t count = problem.keys.constant().value_or(0);
        count > 0 && parts == 1 && problem.sees_all_keys()) {
      if (splits == 1) last_keys = round_up((count - 1) % keys + 1, 16);
      ring_rows = std::min(ring_rows, round_up(count, splits == 1 ? 16 : keys));
      ring_turns = divide_up(count, span()) >= stages;
    }
  }

  Expr blocks() const { return problem.batches * problem.heads * ceil_div(problem.queries, rows()); }

  std::int64_t element_bytes() const { return static_cast<std::int64_t>(size_of(problem.task.operand_type)); }

  std::int64_t shared_bytes() const {
    const std::int64_t depth = round_up(element_bytes() * problem.depth, 128);
    const std::int64_t value_depth = round_up(element_bytes() * problem.value_depth, 128);
    const std::int64_t merging = 4 * (threads() - 32 * row_warps) * row_tiles * (problem.value_depth / 2 + 4);
    return rows() * std::max(depth, value_depth) + std::max(ring_rows * (depth + value_depth), merging);
  }

  /// A generous guess, for each thread.
  std::int64_t registers() const {
    const std::int64_t sums = row_tiles * (problem.value_depth + keys) / 2;
    const std::int64_t biases = problem.bias_registers(keys) * (problem.bias_varies_along(2) ? row_tiles : 1);
    return round_up(
        sums + biases + 8 * row_tiles + (ring_turns ? 56 + problem.depth / (row_tiles > 1 && keys <= 32 ? 8 : 4) : 40),
        8);
  }

  /// How many blocks a multiprocessor can hold.
  std::int64_t residents(const Target& target) const {
    constexpr std::int64_t kRegisters = 65536, kReservedBytes = 1024, kMostBlocks = 8;
    const std::int64_t limit = std::min(most_resident_threads(target), 1536);
    if (registers() > 256 && keys > 16) return 0;
    // Each quarter of the registers serves whole warps.
    const std::int64_t most_threads = std::clamp<std::int64_t>(kRegisters / registers() / 128 * 128, 256, limit);
    return std::min({(target.shared_bytes + kReservedBytes) / (shared_bytes() + kReservedBytes),
                     most_threads / threads(), kMostBlocks});
  }

  AttentionProblem problem;
  std::int64_t parts, last_keys, ring_rows;
  bool ring_turns = true;  ///< False if all keys are fetched at the start.
};

double estimate(const Layout& layout, const Bindings& typical, const Target& target) {
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };
  const AttentionProblem& problem = layout.problem;
  const Speeds speeds = speeds_of(target);
  const double depths = typically(problem.depth + problem.value_depth);
  const Expr own_keys = ceil_div(problem.mean_keys_seen(), layout.parts);
  const double keys = typically(ceil_div(own_keys, layout.keys) * layout.keys - layout.keys + layout.last_keys);
  const double steps = typically(ceil_div(own_keys, layout.span()));
  const std::int64_t together = 16 * layout.row_tiles;
  const double rows = typically(ceil_div(problem.queries, together) * together) /
                      std::max(1.0, typically(ceil_div(problem.queries, layout.rows())));
  const double flops = speeds.flops(problem.task) * (layout.row_tiles == 2 ? 1.15 : 0.9);

  // A block of fewer than four warps leaves parts of its multiprocessor to other blocks.
  const double softmax_cycles = (problem.has_bias ? 0.06 : 0.045) * rows * keys + 1.5 * rows * steps;
  const double working = 2 * rows * keys * depths / flops + softmax_cycles / Speeds::kCycles;
  const double reading = (typically(layout.element_bytes()) * (keys + rows) * depths +
                          (problem.bias_varies_along(2) ? 4 * rows * keys : 0)) /
                         speeds.fetched_bytes;
  const double turns = std::ceil(typically(layout.blocks() * layout.parts) / target.processors);
  const double residents = std::min(turns, typically(layout.residents(target)));
  const double busy_share = std::min(1.0, residents * typically(layout.threads()) / 128);
  const double block_time = std::max(working / busy_share, reading) + (std::min(working, reading) + 1) / residents;
  const double memory_time = cost_of(problem.task, typical).bytes / speeds.memory_bytes;
  const double busy_time = turns > 0 ? turns * block_time : 0;
  return Speeds::kLaunchMicroseconds + (layout.parts > 1 ? 1 : -1) + std::max(memory_time, busy_time) + 0.1 * busy_time;
}

std::vector<Tiling> tilings_for(std::int64_t queries, std::int64_t keys) {
  const auto keys_up_to = [keys](std::int64_t most, std::int64_t splits = 1) {
    return std::min(most, round_up(divide_up(keys, splits), 16));
  };
  std::vector<Tiling> all;
  // For few rows, many small blocks whose warps split the keys.
  for (const auto& [warps, splits] : {std::pair{1, 8}, {1, 4}, {2, 4}, {2, 2}, {1, 2}}) {
    if (keys > 8 * splits) all.push_back({1, warps, splits, keys_up_to(splits == 8 ? 32 : 64, splits)});
  }
  for (const auto& [tiles, warps, most_keys] :
       {std::tuple{1, 4, 64}, {1, 8, 64}, {2, 4, 64}, {2, 4, 32}, {2, 8, 32}, {1, 4, 16}}) {
    const std::int64_t all_warps = divide_up(queries, 16 * tiles);
    if (tiles > 1 && std::min(queries, keys) <= 16) continue;
    all.push_back({tiles, divide_up(all_warps, divide_up(all_warps, warps)), 1, keys_up_to(most_keys)});
  }
  return all;
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!AttentionProblem::is_one(task)) return {};
  const AttentionProblem problem(task);
  const std::int64_t keys = max(problem.keys, 1).evaluate(typical);
  std::vector<Candidate> all;
  const auto offer = [&](const Tiling& tiling) {
    const Tactic tactic = to_tactic(tiling);
    if (std::ranges::find(all, tactic, &Candidate::tactic) != all.end()) return false;
    all.push_back({tactic, estimate(Layout(task, tiling), typical, target)});
    return true;
  };
  for (Tiling tiling : tilings_for(max(problem.queries, 1).evaluate(typical), keys)) {
    // More stages are better as long as they cost no resident block.
    const std::int64_t residents = Layout(task, tiling).residents(target);
    if (residents == 0) continue;
    const std::int64_t blocks = Layout(task, tiling).blocks().evaluate(typical);
    const auto useful = std::clamp<std::int64_t>(divide_up(blocks, target.processors), 1, residents);
    const std::int64_t steps = divide_up(keys, tiling.span());
    // With long rows, a second block is worth more than a second stage: its products hide the other's softmax.
    Tiling shallow = tiling;
    shallow.stages = 1;
    const bool is_crowded = blocks > residents * target.processors && steps > 1 && tiling.splits == 1;
    if (is_crowded && Layout(task, shallow).residents(target) > residents) offer(shallow);
    for (Tiling deeper = tiling; ++deeper.stages <= (steps <= 4 ? steps + 1 : 3);) {
      if (Layout(task, deeper).residents(target) >= useful) tiling = deeper;
    }
    if (!offer(tiling) || problem.packs_queries) continue;
    const Tactic tactic = to_tactic(tiling);
    for (const std::int64_t turns : {1, 2}) {
      const std::int64_t parts = std::min(turns * target.processors / std::max<std::int64_t>(blocks, 1), steps / 2);
      const Layout split(task, tiling, parts);
      if (parts < 2 || split.residents(target) < turns || all.back().tactic == in_parts(tactic, parts)) continue;
      all.push_back({in_parts(tactic, parts), estimate(split, typical, target)});
    }
  }
  return all;
}

std::string print_rows(std::string_view name, const AttentionProblem& problem, int input, std::int64_t block) {
  const Operand& operand = problem.task.inputs[input];
  const Expr row = padded_variable(1, operand.shape[2], block);
  const std::int64_t width = chunk_width(problem.task);
  const Expr column = width * Expr::variable(2, round_up(operand.shape[3].offset(), 16) / width);
  return print_reader(name, problem.task,
                      {input,
                       problem.in_head(operand, row, column),
                       3,
                       operand.shape[3] - column,
                       {{row, operand.shape[2]}, {column, operand.shape[3]}}});
}

std::string source(const Task& task, const Tactic& tactic, const Target& target) {
  const auto tiling = from_tactic<Tiling>(tactic);
  const Layout layout(task, tiling, parts_of(tactic));
  const AttentionProblem& problem = layout.problem;
  return problem.print() + print_settings(tiling) +
         print_rows("Query", problem, AttentionProblem::kQuery, layout.rows()) +
         print_rows("Key", problem, AttentionProblem::kKey, layout.span()) +
         print_rows("Value", problem, AttentionProblem::kValue, layout.span()) +
         print_ints({{"kLastKeys", layout.last_keys}, {"kRingRows", layout.ring_rows}, {"kParts", layout.parts}}) +
         print_bools({{"kRingTurns", layout.ring_turns},
                      {"kQueriesAreRagged", problem.queries % layout.rows() != 0},
                      {"kKeysAreRagged", problem.keys % (layout.last_keys < layout.keys ? 16 : layout.span()) != 0}}) +
         fmt::format(R"(}};

#include "attention.cuh"

extern "C" __global__ __launch_bounds__({}, {}) void run(const __grid_constant__ Arguments a) {{
  extern __shared__ __align__(1024) u8 shared[];
  Attention<Problem>(a, shared).run();
}}
)",
                     layout.threads(), layout.residents(target)) +
         (layout.parts > 1
              ? print_kernel("merge", layout.problem.value_depth / 2, "AttentionRows<Problem, 1>::merge_parts")
              : "");
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const Layout layout(loading.task, from_tactic<Tiling>(loading.tactic), parts_of(loading.tactic));
  PlainLaunches step{{{layout.blocks(), layout.threads(), layout.shared_bytes(), layout.parts}}};
  if (layout.parts > 1) {
    const AttentionProblem& problem = layout.problem;
    const Expr rows = problem.batches * problem.heads * problem.queries;
    step.launches.push_back({.blocks = rows, .threads = problem.value_depth / 2, .function = "merge"});
    step.workspace_bytes = rows * layout.parts * (problem.value_depth + 2) * 4;
  }
  return load_plain(loading, loading.task, step);
}

}  // namespace

extern const Family kAttention{Tiling::kName, candidates, source, load};

}  // namespace ingot::cuda
