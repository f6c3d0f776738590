// Instantiates kernels/attention.cuh.
#include "cuda/tactics/attention.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "cuda/emit/body.h"
#include "cuda/emit/reader.h"
#include "cuda/tactics/settings.h"
#include "cuda/tactics/single_kernel.h"
#include "cuda/tactics/speeds.h"

namespace ingot::cuda {
namespace {

enum Input : std::uint8_t { kQuery, kKey, kValue, kBias };
constexpr std::int64_t kRegisters = 65536;  // Of a multiprocessor.

std::int64_t blocks_of(std::int64_t size, std::int64_t block) { return (size + block - 1) / block; }
std::int64_t round_up(std::int64_t size, std::int64_t block) { return blocks_of(size, block) * block; }

struct Tiling {
  std::int64_t wgmma;      ///< 1 for Hopper's products by groups of warps.
  std::int64_t row_tiles;  ///< Of 16 queries, for each warp.
  std::int64_t row_warps, splits;
  std::int64_t keys;  ///< That a warp takes in one step.
  std::int64_t stages = 2;
  INGOT_FIELDS("attention", wgmma, row_tiles, row_warps, splits, keys, stages)

  std::int64_t rows() const { return 16 * row_tiles * row_warps; }
  std::int64_t threads() const { return 32 * row_warps * splits; }
  std::int64_t span() const { return keys * splits; }
};

/// What follows from a task and a tiling.
struct Layout : Tiling {
  Layout(const Task& task, const Tiling& tiling)
      : Tiling(tiling),
        heads(task.inputs[kQuery].shape[0] * task.inputs[kQuery].shape[1]),
        queries(task.inputs[kQuery].shape[2]),
        all_keys(task.inputs[kKey].shape[2]),
        depth(round_up(task.inputs[kQuery].shape[3].offset(), 16)),
        value_depth(round_up(task.inputs[kValue].shape[3].offset(), wgmma ? 64 : 16)),
        last_keys(keys),
        ring_rows(stages * span()) {
    if (task.anchor_inputs > kBias) {
      const Operand& bias = task.inputs[kBias];
      bias_rows = bias.shape[2] == 1 || bias.strides[2] == 0 ? 1 : 2 * row_tiles;
    }
    // A known length needs no room or work for keys past its end.
    if (const std::int64_t count = all_keys.constant().value_or(0); count > 0) {
      if (splits == 1) last_keys = round_up((count - 1) % keys + 1, 16);
      ring_rows = std::min(ring_rows, round_up(count, splits == 1 ? 16 : keys));
      ring_turns = blocks_of(count, span()) >= stages;
    }
  }

  Expr blocks() const { return heads * ceil_div(queries, rows()); }

  std::int64_t shared_bytes() const {
    const std::int64_t ring = 2 * ring_rows * (round_up(depth, 64) + round_up(value_depth, 64));
    const std::int64_t merging = 4 * (threads() - 32 * row_warps) * row_tiles * (value_depth / 2 + 4);
    return 2 * rows() * round_up(std::max(depth, value_depth), 64) + std::max(ring, merging);
  }

  /// A generous guess, for each thread.
  std::int64_t registers() const {
    // In a single step, the sums begin only once the scores have shrunk to weights.
    const bool is_single = all_keys.range().max <= span();
    const std::int64_t sums = row_tiles * (is_single ? std::max(keys, value_depth + keys / 2) : value_depth + keys) / 2, biases = bias_rows * keys / 4;
    const std::int64_t factors = wgmma ? std::max(depth / 4, keys / 8) : 8 * row_tiles;
    return round_up(sums + std::max(biases + (wgmma ? depth / 4 : 0), factors) + (ring_turns ? 56 : 44), 8);
  }

  /// How many blocks a multiprocessor can hold.
  std::int64_t residents(const Target& target) const {
    constexpr std::int64_t kReservedBytes = 1024, kMostThreads = 1536, kMostBlocks = 8;
    if (registers() > 256) return 0;
    // Each quarter of the registers serves whole warps.
    const std::int64_t most_threads = std::min(kRegisters / registers() / 128 * 128, kMostThreads);
    return std::min({(target.shared_bytes + kReservedBytes) / (shared_bytes() + kReservedBytes),
                     most_threads / threads(), kMostBlocks});
  }

  Expr heads, queries, all_keys;  ///< Heads are counted across the batch.
  std::int64_t depth, value_depth, last_keys, ring_rows;
  std::int64_t bias_rows = 0;  ///< Distinct ones, for each thread.
  bool ring_turns = true;      ///< False if all keys are fetched at the start.
};

double estimate(const Task& task, const Layout& layout, const Bindings& typical, const Target& target) {
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };
  const Speeds speeds = speeds_of(target);
  const double depths = typically(layout.depth + layout.value_depth);
  const double keys = typically(ceil_div(layout.all_keys, layout.keys) * layout.keys - layout.keys + layout.last_keys);
  const double steps = typically(ceil_div(layout.all_keys, layout.span()));
  const std::int64_t together = layout.wgmma ? 64 : 16 * layout.row_tiles;
  const double rows = typically(ceil_div(layout.queries, together) * together) /
                      std::max(1.0, typically(ceil_div(layout.queries, layout.rows())));
  const double flops = speeds.mma_flops * (layout.wgmma ? 1.7 : layout.row_tiles == 2 ? 1.15 : 0.9);

  // A block of fewer than four warps leaves parts of its multiprocessor to other blocks.
  const double softmax_cycles = (layout.bias_rows > 0 ? 0.06 : 0.045) * rows * keys + 1.5 * rows * steps;
  const double working = 2 * rows * keys * depths / flops + softmax_cycles / Speeds::kCycles;
  const double reading =
      (2 * keys * depths + 2 * rows * depths + (layout.bias_rows > 1 ? 4 * rows * keys : 0)) / Speeds::kFetchedBytes;
  const double turns = std::ceil(typically(layout.blocks()) / target.processors);
  const double residents = std::min(turns, typically(layout.residents(target)));
  const double busy_share = std::min(1.0, residents * typically(layout.threads()) / 128);
  const double block_time = std::max(working / busy_share, reading) + (std::min(working, reading) + 1) / residents;
  const double memory_time = cost_of(task, typical).bytes / speeds.memory_bytes;
  const double busy_time = turns > 0 ? turns * block_time : 0;
  return Speeds::kLaunchMicroseconds - 1 + std::max(memory_time, busy_time) + 0.1 * busy_time;
}

std::vector<Tiling> tilings_for(std::int64_t queries, std::int64_t keys, bool has_wgmma) {
  const auto even_share = [](std::int64_t size, std::int64_t most) {
    return blocks_of(size, blocks_of(size, most));
  };
  const auto keys_up_to = [keys](std::int64_t most, std::int64_t splits = 1) {
    return std::min(most, round_up(blocks_of(keys, splits), 16));
  };
  std::vector<Tiling> all;
  // For few rows, many small blocks whose warps split the keys.
  for (const auto& [warps, splits] : {std::pair{1, 8}, {1, 4}, {2, 4}, {2, 2}, {1, 2}}) {
    if (keys > 8 * splits) all.push_back({0, 1, warps, splits, keys_up_to(splits == 8 ? 32 : 64, splits)});
  }
  for (const auto& [tiles, warps, most_keys] : {std::tuple{1, 4, 64}, {1, 8, 64}, {2, 4, 64}, {2, 8, 32}, {1, 4, 16}}) {
    all.push_back({0, tiles, even_share(blocks_of(queries, 16 * tiles), warps), 1, keys_up_to(most_keys)});
  }
  if (!has_wgmma) return all;
  for (const auto& [groups, most_keys] : {std::pair{1, 64}, {1, 128}, {1, 208}, {2, 64}, {2, 128}, {2, 208}, {4, 64}}) {
    if (most_keys > 128 && keys > most_keys) continue;  // So many suit only a single step.
    all.push_back({1, 1, 4 * even_share(blocks_of(queries, 64), groups), 1, keys_up_to(most_keys)});
  }
  return all;
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!task.anchor || !is<op::Attention>(*task.anchor) ||
      !attention_fits(task.operand_type, task.inputs[kQuery].shape[3], task.inputs[kValue].shape[3])) {
    return {};
  }
  const auto length = [&](int input) { return std::max<std::int64_t>(task.inputs[input].shape[2].evaluate(typical), 1); };
  std::vector<Candidate> all;
  for (Tiling tiling : tilings_for(length(kQuery), length(kKey), target.architecture == 90)) {
    // More stages are better as long as they cost no resident block.
    const std::int64_t residents = Layout(task, tiling).residents(target);
    if (residents == 0) continue;
    const auto blocks = static_cast<double>(Layout(task, tiling).blocks().evaluate(typical));
    const auto useful = std::clamp<std::int64_t>(std::llround(std::ceil(blocks / target.processors)), 1, residents);
    const std::int64_t steps = blocks_of(length(kKey), tiling.span());
    for (Tiling deeper = tiling; ++deeper.stages <= (steps <= 4 ? steps + 1 : 3);) {
      if (Layout(task, deeper).residents(target) >= useful) tiling = deeper;
    }
    const Tactic tactic = to_tactic(std::string(Tiling::kName), tiling);
    if (std::ranges::find(all, tactic, &Candidate::tactic) != all.end()) continue;
    all.push_back({tactic, estimate(task, Layout(task, tiling), typical, target)});
  }
  return all;
}

/// The coordinates, in any of the operands, of a position in the head that variable 0 numbers.
Coords in_head(const Task& task, const Operand& operand, const Expr& row, const Expr& column) {
  const Shape& query = task.inputs[kQuery].shape;
  const Coords head = unflatten(Expr::variable(0, query[0] * query[1]), {query[0], query[1]});
  return {head[0], operand.shape[1] == query[1] ? head[1] : head[1] / (query[1] / operand.shape[1]), row, column};
}

std::string print_rows(std::string_view name, const Task& task, int input, std::int64_t block, std::int64_t depth) {
  const Operand& operand = task.inputs[input];
  const Expr row = padded_variable(1, operand.shape[2], block), column = 8 * Expr::variable(2, depth / 8);
  return print_reader(name, task,
                      {input, in_head(task, operand, row, column), 3, operand.shape[3] - column,
                       {{row, operand.shape[2]}, {column, operand.shape[3]}}});
}

/// The bias or the output, which are reached without passing through shared memory.
struct Matrix {
  std::string address;  ///< With the variables for the head, the row and the column.
  bool has_vectors;
};

Matrix matrix_of(const Task& task, const Operand& operand, const Expr& columns, std::int64_t width) {
  const Expr row = Expr::variable(1, task.inputs[kQuery].shape[2]), column = Expr::variable(2, columns);
  const bool has_vectors = operand.shape[3] == columns && columns % width == 0 &&
                           is_vector(operand, in_head(task, operand, row, width * column), 3, width);
  return {print(broadcast_address(operand, in_head(task, operand, row, column))), has_vectors};
}

std::string source(const Task& task, const Tactic& tactic, const Target& target) {
  const auto& attention = std::get<op::Attention>(*task.anchor);
  const auto tiling = from_tactic<Tiling>(tactic);
  const Layout layout(task, tiling);
  const bool has_bias = layout.bias_rows > 0;
  const int bias_input = has_bias ? kBias : kQuery;  // Without a bias, any operand serves to name a type.
  const Expr& columns = task.inputs[kValue].shape[3];
  const Matrix bias = matrix_of(task, task.inputs[bias_input], layout.all_keys, 2);
  const Matrix output = matrix_of(task, task.outputs[0], columns, 8);
  const auto scale = static_cast<float>(attention.scale);
  const bool keys_are_ragged = layout.all_keys % (layout.last_keys < layout.keys ? 16 : layout.span()) != 0;
  using fmt::arg;
  return fmt::format(
      R"({arguments}
#include "attention.cuh"

struct Problem {{
using Element = {element};
using Bias = {bias_type};
using Output = {output_type};
{settings}static constexpr int kDepth = {depth}, kValueDepth = {value_depth}, kColumns = {columns};
static constexpr int kLastKeys = {last_keys}, kRingRows = {ring_rows};
static constexpr bool kRingTurns = {ring_turns}, kOutputIsChunked = {chunked};
static constexpr bool kQueriesAreRagged = {ragged_queries}, kKeysAreRagged = {ragged};
static constexpr bool kHasBias = {has_bias}, kBiasVariesByRow = {by_row}, kBiasIsPaired = {paired};
static constexpr bool kScalesLate = {late}, kZeroEmptyRows = {zero};
static constexpr float kScale = __builtin_bit_cast(float, {scale:#x}u);
static DEVICE Index queries(const Arguments& a) {{ return {queries}; }}
static DEVICE Index keys(const Arguments& a) {{ return {keys}; }}
static DEVICE auto bias(const Arguments& a, Index i0, Index i1, Index i2) {{ return a.in{bias_input} + ({bias}); }}
static DEVICE auto output(const Arguments& a, Index i0, Index i1, Index i2) {{ return a.out0 + ({output}); }}
{readers}}};

extern "C" __global__ __launch_bounds__({threads}, {residents}) void run(const __grid_constant__ Arguments a) {{
  extern __shared__ __align__(1024) u8 shared[];
  Attention<Problem, {products}>(a, shared).run();
}}
)",
      arg("arguments", print_arguments(task)), arg("element", storage_type(task.operand_type)),
      arg("bias_type", storage_type(task.inputs[bias_input].dtype)),
      arg("output_type", storage_type(task.outputs[0].dtype)), arg("settings", print_settings(tiling)),
      arg("depth", layout.depth), arg("value_depth", layout.value_depth), arg("columns", columns),
      arg("last_keys", layout.last_keys), arg("ring_rows", layout.ring_rows), arg("ring_turns", layout.ring_turns),
      arg("ragged_queries", layout.queries % layout.rows() != 0), arg("ragged", keys_are_ragged), arg("chunked", output.has_vectors && size_of(task.outputs[0].dtype) == 2),
      arg("has_bias", has_bias), arg("by_row", layout.bias_rows > 1), arg("paired", bias.has_vectors),
      arg("late", !has_bias && scale > 0), arg("zero", attention.zero_empty_rows),
      arg("scale", std::bit_cast<std::uint32_t>(scale)), arg("queries", print(layout.queries)),
      arg("keys", print(layout.all_keys)), arg("bias_input", bias_input), arg("bias", bias.address),
      arg("output", output.address),
      arg("readers", print_rows("Query", task, kQuery, layout.rows(), layout.depth) +
                         print_rows("Key", task, kKey, layout.span(), layout.depth) +
                         print_rows("Value", task, kValue, layout.span(), layout.value_depth)),
      arg("threads", layout.threads()), arg("residents", layout.residents(target)),
      arg("products", layout.wgmma ? "WarpGroupProducts" : "WarpProducts"));
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const Layout layout(loading.task, from_tactic<Tiling>(loading.tactic));
  return load_single_kernel(
      loading, loading.task,
      {layout.blocks(), static_cast<unsigned>(layout.threads()), static_cast<unsigned>(layout.shared_bytes())});
}

}  // namespace

const Family kAttention{Tiling::kName, candidates, source, load};

}  // namespace ingot::cuda
