#include "cuda/families/sparse/sparse_tiling.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace ingot::cuda {
namespace {

/// Whether the sums leave too few registers for the epilogue to read ahead, or to work on several pieces at once.
bool is_cramped(const SparseTiling& t) { return t.registers() - t.rows < 64; }

/// Gives a tiling as many stages as it can use, and says whether it is worth having.
bool complete(SparseTiling& t, const Workload& w, DType dtype, const Target& target) {
  const bool persists = t.clusters(w.rows, w.columns) * t.pair() > target.processors;
  if (t.teams > 1 && !persists) return false;
  if (t.groups > 1 && w.columns <= kSparseBlockColumns) return false;
  if (w.band_steps > 0 && t.pair() > 1) return false;
  if (w.epilogue_reads && is_cramped(t)) return false;
  // Activations are most of what a block loads, so weights are shared only where they cannot be.
  const bool can_share_input = divide_up(w.columns, t.columns()) % 2 == 0;
  if (t.across > 1 && !can_share_input) return false;
  if (t.down > 1 && (can_share_input || w.rows < 2 * std::int64_t{t.rows})) return false;

  constexpr int kMostStages = 10, kFewestStages = 4, kStaticBytes = 256;
  for (t.stages = kMostStages; t.stages >= kFewestStages; --t.stages) {
    // A band's place is free again once the ring has turned past its last step.
    if (w.band_steps > 0) t.bands = 1 + static_cast<int>(divide_up(t.stages - 1, w.band_steps));
    if (t.shared_bytes(dtype, w.halo_rows) + kStaticBytes <= target.shared_bytes) return true;
  }
  return false;
}

}  // namespace

int SparseTiling::shared_bytes(DType dtype, int halo_rows) const {
  const int band = static_cast<int>(round_up(std::int64_t{rows + halo_rows} * kSparseRowBytes, 1024));
  const int stage = (bands > 0 ? 0 : rows * kSparseRowBytes) + columns() * sparse_column_bytes(dtype);
  return 1024 + stages * stage + bands * band + groups * teams * rows * kRowTableBytes;
}

std::int64_t SparseTiling::clusters(std::int64_t product_rows, std::int64_t product_columns) const {
  return divide_up(product_rows, std::int64_t{rows} * down) * (divide_up(product_columns, columns()) / across);
}

std::vector<SparseTiling> sparse_tilings_for(const Workload& workload, DType dtype, const Target& target) {
  std::vector<SparseTiling> all;
  for (const int rows : {64, 96, 128, 160, 192}) {
    for (const auto& [groups, teams] : {std::array{1, 1}, {2, 1}, {1, 2}}) {
      for (const auto& [down, across] : {std::array{1, 1}, {2, 1}, {1, 2}}) {
        SparseTiling tiling{rows, groups, teams, down, across};
        if (complete(tiling, workload, dtype, target)) all.push_back(tiling);
      }
    }
  }
  return all;
}

// In cycles, with the dense kernel's constants, so that the two can be compared.
double estimate_microseconds(const SparseTiling& t, const Workload& w, DType dtype, const Target& target) {
  constexpr double kCacheBytesPerCycle = 6700;
  const auto blocks = static_cast<double>(t.clusters(w.rows, w.columns) * t.pair());
  const double turns = std::ceil(blocks / target.processors), busy = std::min<double>(blocks, target.processors);

  const double weights = 1.0 * t.columns() * sparse_column_bytes(dtype);
  const double input = 1.0 * kSparseRowBytes * (t.rows + w.halo_rows) / std::max(w.band_steps, 1);
  const double load = std::max((input + weights) / kIngestBytesPerCycle,
                               (input / t.across + weights / t.down) * busy / kCacheBytesPerCycle);
  // Shared memory sets the pace: a sparse wgmma reads twice the activations that a dense one does.
  const double multiply = 4 * t.groups * (16 + t.rows / 2.0) + (input + weights) / 180;
  const double products = static_cast<double>(w.steps) * std::pow(std::pow(multiply, 6) + std::pow(load, 6), 1.0 / 6);

  const double storing = w.has_long_runs ? 0.11 : 0.06;
  const double working = w.epilogue_instructions * 0.0058 * (1 + 0.3 / t.groups) * (is_cramped(t) ? 1.3 : 1);
  const double epilogue = t.rows * t.columns() * (storing + working);
  const double later_turn = t.teams > 1 ? std::max(products, (products + epilogue) / 2) : products + epilogue;
  const double cycles = (t.across > 1 ? 0.97 : 1) * (products + epilogue + (turns - 1) * later_turn);
  return 1.3 + (t.pair() > 1 ? 0.15 : 0) + blend(cycles / kCyclesPerMicrosecond, memory_microseconds(w.bytes));
}

}  // namespace ingot::cuda
