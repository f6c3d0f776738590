// The family of packed.cuh.
#include <fmt/format.h>

#include <cmath>

#include "cuda/emit/members.h"
#include "cuda/family/plain_launches.h"
#include "cuda/family/speeds.h"
#include "cuda/product/columns.h"

namespace ingot::cuda {
namespace {

struct Tiling {
  std::int64_t rows, warps;
  std::int64_t tiles;  ///< Of 16 columns, for each warp.
  std::int64_t stages;
  INGOT_FIELDS("packed", rows, warps, tiles, stages)

  Expr blocks(const DenseLayer& layer) const {
    return ceil_div(layer.view.rows, rows) * divide_up(layer.tiles(), warps * tiles);
  }
  std::int64_t shared_bytes(const DenseLayer& layer) const {
    return std::max(stages * (2 * rows * layer.step() + warps * tiles * layer.slot_bytes()),
                    warps * rows * (16 * tiles + 4) * 4);
  }
};

constexpr Tiling kTilings[] = {{64, 8, 2, 3}, {64, 4, 2, 3}, {32, 4, 2, 4}, {32, 4, 1, 4}, {16, 2, 1, 8}};

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  const std::optional<DenseLayer> layer = DenseLayer::of(task);
  if (!layer || !layer->coding) return {};
  const Speeds speeds = speeds_of(target);
  std::vector<Candidate> all;
  for (const Tiling& tiling : kTilings) {
    if (tiling.shared_bytes(*layer) > target.shared_bytes) continue;
    // Expanding a weight costs as much as multiplying some 40 rows by it, and reading a row as 8 more columns.
    const auto work =
        static_cast<double>(2 * layer->depth * (tiling.rows + 40) * (16 * tiling.tiles + 8) * tiling.warps);
    const double turns = std::ceil(static_cast<double>(tiling.blocks(*layer).evaluate(typical)) / target.processors);
    const double busy_share = std::min(1.0, turns * static_cast<double>(tiling.warps) / 6);
    const double busy_time = turns > 0 ? turns * work / (1.5 * speeds.mma_flops * busy_share) : 0;
    all.push_back({to_tactic(tiling), Speeds::kLaunchMicroseconds +
                                          std::max(busy_time, cost_of(task, typical).bytes / speeds.memory_bytes)});
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const DenseLayer layer = DenseLayer::of(task).value();
  const auto tiling = from_tactic<Tiling>(tactic);
  return print_arguments(task) + print_epilogue(task, layer.view, 8) +
         fmt::format(R"(
#include "packed.cuh"

struct Layer {{
{}{}static DEVICE StoredWeights stored(const Arguments& a) {{ return {{a.in1, (const u8*)a.in2, (const u8*)a.in{}}}; }}
}};
)",
                     layer.print(), print_settings(tiling), task.anchor_inputs - 1) +
         print_kernel("run", 32 * tiling.warps, "multiply_packed<Layer, Epilogue>");
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const DenseLayer layer = DenseLayer::of(loading.task).value();
  const auto tiling = from_tactic<Tiling>(loading.tactic);
  return load_plain(
      loading, loading.task,
      {{{tiling.blocks(layer), 32 * tiling.warps, tiling.shared_bytes(layer)}}, layer.packings(loading.task)});
}

}  // namespace

extern const Family kPacked{Tiling::kName, candidates, source, load};

}  // namespace ingot::cuda
