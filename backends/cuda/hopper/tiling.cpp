#include "cuda/hopper/tiling.h"

#include <algorithm>
#include <cmath>

namespace ingot::cuda {
namespace {

constexpr int kMostStages = 8;
constexpr int kRegistersBesideSums = 32;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// Gives a tiling as many stages as it can use, and says whether it can run at all.
bool complete(Tiling& t, const Workload& w, const Target& target) {
  const std::int64_t blocks = t.clusters(w.rows, w.columns) * t.pair() * t.split;
  const bool persists = blocks > target.processors * t.blocks;
  if (t.sums() + kRegistersBesideSums > t.registers() || t.groups * t.teams > 3) return false;
  if (t.split > 1 && (persists || t.teams > 1 || t.pair() > 1 || 2 * t.split > w.steps)) return false;
  if ((t.teams > 1 || t.pair() > 1) && t.blocks > 1) return false;
  if (t.teams > 1 && !persists) return false;
  if (t.down > 1 && (w.rows < 2 * t.rows() || t.columns < 96)) return false;
  if (t.across > 1 && (divide_up(w.columns, t.columns) % 2 != 0 || t.rows() < 128)) return false;
  if (t.columns >= w.columns + 32) return false;

  // A multiprocessor has 1 KiB more than one block may use, and reserves that much for each.
  const int budget = (target.shared_bytes + 1024) / t.blocks - 1024 - 256;
  const std::int64_t useful = persists ? kMostStages : divide_up(w.steps, t.split);
  t.stages = static_cast<int>(std::clamp<std::int64_t>(useful, 2, 2 * kMostStages));
  const int fewest = std::min(t.stages, 3);
  while (t.stages >= fewest && t.shared_bytes(w.row_bytes) > budget) --t.stages;
  return t.stages >= fewest;
}

}  // namespace

int Tiling::registers() const {
  if (moves_registers()) return groups * teams == 2 ? 232 : 160;
  // Each quarter of a multiprocessor has 512 registers for each lane, which its warps share in eights.
  return std::min(248, 512 / static_cast<int>(divide_up(blocks * threads() / 32, 4)) / 8 * 8);
}

int Tiling::shared_bytes(int row_bytes) const {
  const int partials = split > 1 ? split * static_cast<int>(divide_up(rows(), split)) * (4 * columns + 16) : 0;
  return 1024 + stages * (rows() + columns) * row_bytes + partials;
}

std::int64_t Tiling::clusters(std::int64_t product_rows, std::int64_t product_columns) const {
  return divide_up(product_rows, std::int64_t{rows()} * down) * (divide_up(product_columns, columns) / across);
}

int row_bytes_for(const Product& product) { return row_bytes_for(product.sources[0].channels); }

std::int64_t steps_of(const Source& source, int row_bytes) {
  return source.taps[0] * source.taps[1] * steps_for(source.channels, row_bytes);
}

std::int64_t steps_of(const Product& product) {
  std::int64_t steps = 0;
  for (const Source& source : product.sources) steps += steps_of(source, row_bytes_for(product));
  return steps;
}

Workload workload_of(const Task& task, const Product& product, const Bindings& typical) {
  double instructions = 0;
  for (const Instruction& instruction : task.nest.code) {
    if (instruction.opcode == Opcode::constant) continue;
    instructions += instruction.opcode == Opcode::apply && instruction.fn >= Fn::sqrt ? 8 : 1;
  }
  return {std::max<std::int64_t>(product.view.rows.evaluate(typical), 1),
          product.columns,
          steps_of(product),
          row_bytes_for(product),
          cost_of(task, typical).bytes,
          instructions};
}

std::vector<Tiling> tilings_for(const Workload& workload, const Target& target) {
  std::vector<Tiling> all;
  for (const auto& [groups, slabs, teams] :
       {std::array{1, 1, 1}, {2, 1, 1}, {3, 1, 1}, {2, 2, 1}, {1, 1, 2}, {1, 2, 2}}) {
    for (const int columns : {32, 64, 96, 128, 192, 256}) {
      for (const auto& [down, across, split] : {std::array{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {1, 1, 2}, {1, 1, 3}, {1, 1, 4}, {1, 1, 6}, {1, 1, 8}}) {
        for (const int blocks : {1, 2, 3}) {
          Tiling tiling{groups, slabs, columns, teams, down, across, split, blocks};
          if (!complete(tiling, workload, target)) continue;
          // Where one more block would fit anyway, the two are the same kernel.
          const bool repeats = !all.empty() && blocks > 1 && all.back().stages == tiling.stages &&
                               tiling.clusters(workload.rows, workload.columns) * split <= target.processors &&
                               std::tuple(all.back().rows(), all.back().columns, all.back().split) ==
                                   std::tuple(tiling.rows(), columns, split);
          if (repeats) all.pop_back();
          all.push_back(tiling);
        }
      }
    }
  }
  return all;
}

double estimate_microseconds(const Tiling& t, const Workload& w, const Target& target) {
  constexpr double kCyclesPerMicrosecond = 1700, kLoadLatency = 1000;
  const auto blocks = static_cast<double>(t.clusters(w.rows, w.columns) * t.pair() * t.split);
  const double usable = t.split > 2 ? 0.91 * target.processors : target.processors;  // Clusters do not fill every GPC.
  const double turns = std::ceil(blocks / usable), busy = std::min(blocks, usable);
  const double overlapping = std::min<double>(turns, t.blocks);

  // A wgmma takes half a cycle for each column, unless reading its operands from shared memory takes longer.
  const double multiply = t.groups * t.slabs * (w.row_bytes / 32.0) * std::max(t.columns / 2.0, 16 + t.columns / 4.0);
  const double load = (t.rows() / t.across + t.columns / t.down) * w.row_bytes / std::min(60.0, 5000 / busy);
  const double step =
      std::max({multiply, load, kLoadLatency / t.stages / overlapping}) + 0.15 * std::min(multiply, load);
  const double products = step * static_cast<double>(divide_up(w.steps, t.split));

  const double elements = static_cast<double>(t.rows()) * t.columns;
  const double exchange = t.split > 1 ? 600 + elements / 12 : 0;
  const double epilogue = exchange + 200 + elements / t.split * (0.05 + w.epilogue_instructions / 128);
  const bool hides_epilogue = t.teams > 1 || overlapping > 1;
  const double cycles =
      hides_epilogue ? turns * std::max(products, (products + epilogue) / 2) + epilogue : turns * (products + epilogue);
  const double memory = w.bytes / 3e6;
  const bool lets_next_start = t.shared_bytes(w.row_bytes) <= target.shared_bytes / 2;
  return (lets_next_start ? 1.5 : 2) + std::cbrt(std::pow(cycles / kCyclesPerMicrosecond, 3) + std::pow(memory, 3));
}

}  // namespace ingot::cuda
