#include "cuda/families/wgmma/tiling.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include "cuda/emit/body.h"
#include "cuda/emit/members.h"

namespace ingot::cuda {
namespace {

constexpr int kMostStages = 8;
constexpr int kRegistersBesideSums = 32, kRegistersToReadAhead = 16;

/// Gives a tiling as many stages as it can use, and says whether it can run at all.
bool complete(Tiling& t, const Workload& w, const Target& target) {
  const std::int64_t blocks = t.clusters(w.rows, w.columns) * t.pair() * t.split;
  const bool persists = blocks > target.processors * t.blocks;
  if (t.sums() + kRegistersBesideSums + (w.epilogue_reads ? kRegistersToReadAhead : 0) > t.registers()) return false;
  // One wgmma must also fit the registers that the kernel starts with.
  if (t.columns / 2 + kRegistersBesideSums > 65536 / t.threads()) return false;
  if (w.band_steps > 0 && (t.pair() > 1 || t.split * w.band_steps > w.steps)) return false;
  if (t.split > 1 && (persists || t.teams > 1 || t.pair() > 1 || 2 * t.split > w.steps)) return false;
  if ((t.teams > 1 || t.pair() > 1) && t.blocks > 1) return false;
  if (t.teams > 1 && !persists) return false;
  if (t.down > 1 && (w.rows < 2 * t.rows() || t.columns < 96)) return false;
  if (t.across > 1 && (divide_up(w.columns, t.columns) % 2 != 0 || t.rows() < 128)) return false;
  if (t.columns >= w.columns + 32) return false;

  // A multiprocessor has 1 KiB more than one block may use, and reserves that much for each.
  const int budget = (target.shared_bytes + 1024) / t.blocks - 1024 - 256;
  const int unit = std::max(w.band_steps, 1), units = static_cast<int>(divide_up(w.steps / unit, t.split));
  t.stages = std::clamp(persists ? kMostStages : units * unit, 2, kMostStages + unit + 7);
  const int fewest = std::min(t.stages, w.band_steps > 0 ? 5 : 3);
  for (; t.stages >= fewest; --t.stages) {
    // A band's place is free again once the ring has turned past its last step.
    if (w.band_steps > 0)
      t.bands = std::min(t.split > 1 ? units : INT_MAX, 1 + static_cast<int>(divide_up(t.stages - 1, unit)));
    if (t.shared_bytes(w.row_bytes, w.halo_rows) > budget) continue;
    return t.split == 1 || t.rows() * (4 * t.columns + 16) <= t.ring_bytes(w.row_bytes, w.halo_rows);
  }
  return false;
}

}  // namespace

std::optional<Product> banded(const Product& product) {
  constexpr std::int64_t kMostHaloRows = 256;
  const Source& source = product.sources[0];
  if (product.sources.size() > 1 || source.depth || source.strides() != Yx{1, 1} || source.taps() == Yx{1, 1})
    return std::nullopt;
  for (const int axis : {0, 1}) {
    const std::int64_t before = source.pads_before()[axis], after = source.pads_after()[axis];
    if (after < 0 || after > before || after > (source.taps()[axis] - 1) * source.dilations()[axis])
      return std::nullopt;
  }
  Product band = product;
  band.height = source.x.shape[2] + source.pads_before()[0];
  band.width = source.x.shape[3] + source.pads_before()[1];
  const bool is_narrow = source.taps()[0] == 1 || provably(less(band.width, kMostHaloRows));
  return is_narrow && halo_rows(band) <= kMostHaloRows ? std::optional(band) : std::nullopt;
}

int halo_rows(const Product& band) {
  const Source& source = band.sources[0];
  return static_cast<int>((source.taps()[0] - 1) * source.dilations()[0] * band.width.range().max +
                          (source.taps()[1] - 1) * source.dilations()[1]);
}

std::vector<Workload> workloads_of(const Task& task, const Product& product, const Bindings& typical) {
  std::vector<Workload> workloads{workload_of(task, product, typical)};
  if (const std::optional<Product> band = banded(product)) {
    const Yx taps = band->sources[0].taps();
    workloads.push_back(workload_of(task, *band, typical));
    workloads[1].band_steps = static_cast<int>(taps[0] * taps[1]);
    workloads[1].halo_rows = halo_rows(*band);
  }
  return workloads;
}

std::string print_ring(const Task& task, const Product& product, int bands) {
  const Product result = product_of(task);
  std::int64_t row_multiple = 1 << 12;
  while (product.view.rows % row_multiple != 0) row_multiple /= 2;
  return print_ints({{"kSteps", steps_of(product)},
                     {"kMainSteps", steps_of(product.sources[0], row_bytes_for(product))},
                     {"kRowMultiple", row_multiple}}) +
         print_ints({{"kBands", bands},
                     {"kHaloRows", bands > 0 ? halo_rows(product) : 0},
                     {"kMakesMoments", task.is_pair()}}) +
         print_extents({{"result_height", result.height}, {"result_width", result.width}}) +
         print_spare_rows(task, result.view);
}

int Tiling::registers() const {
  if (moves_registers()) return groups * teams == 2 ? 232 : 160;
  // Each quarter of a multiprocessor has 512 registers for each lane, which its warps share in eights.
  return std::min(248, 512 / static_cast<int>(divide_up(blocks * threads() / 32, 4)) / 8 * 8);
}

int Tiling::ring_bytes(int row_bytes, int halo_rows) const {
  const int band = ((rows() + halo_rows) * row_bytes + 1023) / 1024 * 1024;
  return stages * ((bands > 0 ? 0 : rows()) + columns) * row_bytes + bands * band;
}

int Tiling::shared_bytes(int row_bytes, int halo_rows) const {
  const int partials = (split - 1) * static_cast<int>(divide_up(rows(), split)) * (4 * columns + 16);
  return 1024 + ring_bytes(row_bytes, halo_rows) + partials;
}

std::int64_t Tiling::clusters(std::int64_t product_rows, std::int64_t product_columns) const {
  return divide_up(product_rows, std::int64_t{rows()} * down) * (divide_up(product_columns, columns) / across);
}

std::vector<Tiling> tilings_for(const Workload& workload, const Target& target) {
  std::vector<Tiling> all;
  for (const auto& [groups, slabs, teams] :
       {std::array{1, 1, 1}, {2, 1, 1}, {3, 1, 1}, {2, 2, 1}, {1, 1, 2}, {1, 2, 2}}) {
    for (const int columns : {32, 64, 96, 128, 192, 256}) {
      for (const auto& [down, across, split] :
           {std::array{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {1, 1, 2}, {1, 1, 3}, {1, 1, 4}, {1, 1, 6}, {1, 1, 8}}) {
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

// In cycles. The constants were fitted to the times that a verbose build logs.
double estimate_microseconds(const Tiling& t, const Workload& w, const Target& target) {
  constexpr double kLoadLatency = 1200, kShortestStep = 115, kCacheBytesPerCycle = 6700;
  const auto blocks = static_cast<double>(t.clusters(w.rows, w.columns) * t.pair() * t.split);
  const double usable = t.split > 2 ? 0.91 * target.processors : target.processors;  // Clusters do not fill every GPC.
  const double turns = std::ceil(blocks / usable), busy = std::min(blocks, usable);
  const double overlapping = std::min<double>(turns, t.blocks);
  const int unit = std::max(w.band_steps, 1);
  const auto steps = static_cast<double>(divide_up(w.steps / unit, t.split) * unit);

  // A block that can start beside the kernel before it has its first weights already.
  const bool is_sparse = 2 * blocks <= target.processors;
  const bool starts_early = is_sparse || 2 * t.shared_bytes(w.row_bytes, w.halo_rows) <= target.shared_bytes;
  const double weights =
      w.row_bytes * t.columns * (1 - (starts_early ? 0.94 * std::min(1.0, t.stages / (steps * turns)) : 0));
  const double input = 1.0 * w.row_bytes * (t.rows() + w.halo_rows) / unit;
  const double load = std::max((input + weights) / kIngestBytesPerCycle,
                               (input / t.across + weights / t.down) * busy / kCacheBytesPerCycle);
  // A wgmma takes half a cycle for each column, unless shared memory is slower to give its operands and take the next.
  const double wgmmas = t.groups * t.slabs * w.row_bytes / 32.0;
  const double multiply = std::max(wgmmas * t.columns / 2, wgmmas * (16 + t.columns / 4.0) + (input + weights) / 180);
  const double wait = std::max(kShortestStep, steps * turns > t.stages ? kLoadLatency / t.stages : 0) / overlapping;
  const double products = steps * std::pow(std::pow(multiply, 6) + std::pow(load, 6) + std::pow(wait, 6), 1.0 / 6);

  const double elements = static_cast<double>(t.rows()) * t.columns;
  const double exchange = t.split > 1 ? 300 + 80 * t.split + 0.33 * elements : 0;
  // Short runs of bytes are stored at half the rate.
  const double storing = w.has_long_runs && t.columns % 64 != 0 && t.split == 1 ? 0.11 : 0.045;
  const double epilogue =
      exchange + elements / t.split * (storing + w.epilogue_instructions * 0.0058 * (1 + 0.3 / t.groups));
  const bool hides_epilogue = t.teams > 1 || overlapping > 1;
  const double later_turn = hides_epilogue ? std::max(products, (products + epilogue) / 2) : products + epilogue;
  // Blocks that could share a multiprocessor often do, while others stand idle.
  const double crowding = t.blocks > 1 && !is_sparse && turns <= t.blocks ? 1.25 : 1;
  // An input that two blocks load once is worth more than weights, which are in the cache anyway.
  const double sharing = t.across > 1 ? 0.97 : 1;
  const double cycles = crowding * sharing * (products + epilogue + (turns - 1) * later_turn);
  return 1.2 + (starts_early ? 0 : 0.1) + (t.pair() > 1 ? 0.15 : 0) +
         blend(cycles / kCyclesPerMicrosecond, memory_microseconds(w.bytes));
}

}  // namespace ingot::cuda
