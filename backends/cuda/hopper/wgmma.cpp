// The family of kernels/wgmma_product.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "cuda/device/gpu.h"
#include "cuda/hopper/tensor_map.h"
#include "cuda/hopper/tiling.h"
#include "cuda/hopper/weights.h"
#include "cuda/tactics/family.h"

namespace ingot::cuda {
namespace {

constexpr std::size_t kMostOffered = 32;

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  const std::optional<Product> product = as_product(task, target);
  const auto is_loadable = [&](const Source& s) { return s.is_aligned(product->dtype) && has_mappable_windows(s); };
  if (!product || product->groups > 1 || !std::ranges::all_of(product->sources, is_loadable)) return {};

  const Workload workload = workload_of(task, *product, typical);
  std::vector<Candidate> all;
  for (const Tiling& tiling : tilings_for(workload, target)) {
    all.push_back({to_tactic("wgmma", tiling), estimate_microseconds(tiling, workload, target)});
  }
  std::ranges::stable_sort(all, {}, &Candidate::microseconds);
  all.resize(std::min(all.size(), kMostOffered));
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const Product product = product_of(task);
  const auto t = from_tactic<Tiling>(tactic);
  const int row_bytes = row_bytes_for(product);
  std::int64_t row_multiple = 1 << 12;
  while (product.view.rows % row_multiple != 0) row_multiple /= 2;
  const std::array channels{product.sources.front().channels, product.sources.back().channels};
  return print_settings(task, product, t.columns, row_bytes, channels) +
         fmt::format(R"(  static constexpr int kSteps = {}, kMainSteps = {}, kRowMultiple = {};
  static constexpr int kSlabs = {}, kGroups = {}, kTeams = {}, kStages = {}, kDown = {}, kAcross = {}, kSplit = {};
  static constexpr int kMovesRegisters = {:d}, kRegisters = {}, kProducerRegisters = {};
}};

#include "wgmma_product.cuh"

extern "C" __global__ __launch_bounds__({}, {}) void product(const __grid_constant__ Arguments a,
                                                             const __grid_constant__ ProductFeed feed) {{
  WgmmaProduct<Settings, Epilogue>::run(a, feed);
}}
)",
                     steps_of(product), steps_of(product.sources[0], row_bytes), row_multiple, t.slabs, t.groups,
                     t.teams, t.stages, t.down, t.across, t.split, t.moves_registers(), t.registers(), t.producer_registers(),
                     t.threads(), t.blocks);
}

/// As in kernels/wgmma_product.cuh.
struct ProductFeed {
  std::array<CUtensorMap, 2> sources;
  const void* weights;
  Neighbours neighbours;
};

class WgmmaKernel final : public Kernel {
 public:
  explicit WgmmaKernel(const Loading& loading)
      : module_(loading.module),
        function_(module_->function("product")),
        task_(loading.task),
        product_(product_of(task_)),
        tiling_(from_tactic<Tiling>(loading.tactic)),
        row_bytes_(row_bytes_for(product_)),
        grid_{.threads = static_cast<unsigned>(tiling_.threads()),
              .shared_bytes = static_cast<unsigned>(tiling_.shared_bytes(row_bytes_)),
              .cluster = static_cast<unsigned>(tiling_.pair() * tiling_.split)},
        resident_blocks_(
            std::min(function_.resident_blocks(grid_), tiling_.blocks * loading.gpu->target().processors)),
        weights_(loading, product_, taps(), tiling_.columns, row_bytes_) {}

  std::span<const std::byte> weights() const override { return weights_.bytes(); }
  bool packs(int input) const override { return input < task_.anchor_inputs && input % 2 == 1; }

  BoundKernel bind(const Bindings& symbols, int /*threads*/) const override {
    const std::int64_t rows = product_.view.rows.evaluate(symbols);
    if (rows == 0) return {.launch = [](const Launch&) {}};
    if (rows > INT32_MAX)
      fail(ErrorCode::unsupported, "A product of {} rows is past the limit of 2^31. Use a smaller batch.", rows);
    const std::int64_t clusters = tiling_.clusters(rows, product_.columns);
    Grid grid = grid_;
    grid.blocks[0] = grid.cluster *
                     (tiling_.split > 1 ? clusters : std::min<std::int64_t>(clusters, resident_blocks_ / grid.cluster));
    return {.launch = [this, grid, symbols, arguments = Arguments(task_, symbols)](const Launch& launch) mutable {
      ProductFeed feed{.weights = weights_.bytes().data(), .neighbours = Neighbours(launch)};
      for (const Source& source : product_.sources) {
        feed.sources[source.slot / 2] =
            map_rows(source, symbols, launch.buffers[source.slot], row_bytes_, tiling_.rows() / tiling_.across);
      }
      function_.launch(grid, std::array<void*, 2>{arguments.with(launch), &feed}, launch.stream);
    }};
  }

 private:
  std::vector<std::vector<Tap>> taps() const {
    std::vector<std::vector<Tap>> all;
    for (const Source& source : product_.sources) all.push_back(taps_in_order(source, source.channels, row_bytes_));
    return all;
  }

  std::shared_ptr<const Module> module_;
  Function function_;
  Task task_;
  Product product_;
  Tiling tiling_;
  int row_bytes_;
  Grid grid_;
  int resident_blocks_;
  PackedWeights weights_;
};

}  // namespace

const Family kWgmma{"wgmma", candidates, source, load_as<WgmmaKernel>};

}  // namespace ingot::cuda
