// The family of wgmma_product.cuh.
#include <fmt/format.h>

#include <algorithm>

#include "cuda/families/wgmma/ring_kernel.h"
#include "cuda/hopper/text.h"
#include "cuda/product/riders.h"

namespace ingot::cuda {
namespace {

constexpr std::size_t kMostOffered = 24;

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  const std::optional<Product> product = as_product(task, target);
  if (!product || !is_streamable(*product) || (task.is_pair() && !makes_moments(task))) return {};

  std::vector<Candidate> all;
  for (const Workload& workload : workloads_of(task, *product, typical)) {
    for (const Tiling& tiling : tilings_for(workload, target)) {
      all.push_back({to_tactic("wgmma", tiling), estimate_microseconds(tiling, workload, target)});
    }
  }
  std::ranges::stable_sort(all, {}, &Candidate::microseconds);
  all.resize(std::min(all.size(), kMostOffered));
  return all;
}

int run_of(const Product& product, const Tiling& tiling) { return tiling.split > 1 ? 8 : product.run(tiling.columns); }

/// Whether there is a block for every tile, so that none persists.
bool has_one_tile(const Product& product, const Tiling& t, const Target& target) {
  const std::optional<std::int64_t> rows = (product.images * product.height * product.width).constant();
  return t.split > 1 ||
         (rows && t.teams == 1 && t.clusters(*rows, product.columns) * t.pair() <= target.processors * t.blocks);
}

std::string source(const Task& task, const Tactic& tactic, const Target& target) {
  const auto t = from_tactic<Tiling>(tactic);
  const Product product = as_tiled(task, t);
  const int row_bytes = row_bytes_for(product);
  const std::array channels{product.sources.front().channels(), product.sources.back().channels()};
  const std::string members = print_ring(task, product, t.bands) +
                              print_ints({{"kSlabs", t.slabs},
                                          {"kGroups", t.groups},
                                          {"kTeams", t.teams},
                                          {"kStages", t.stages},
                                          {"kDown", t.down},
                                          {"kAcross", t.across},
                                          {"kSplit", t.split}}) +
                              print_ints({{"kMovesRegisters", t.moves_registers()},
                                          {"kRegisters", t.registers()},
                                          {"kProducerRegisters", t.producer_registers()}}) +
                              print_ints({{"kHasOneTile", has_one_tile(product, t, target)}});
  return print_settings(task, product, t.columns, run_of(product, t), row_bytes, channels) + indented(members) +
         fmt::format(R"(}};

#include "wgmma_product.cuh"

extern "C" __global__ __launch_bounds__({}, {}) void product(const __grid_constant__ Arguments a,
                                                             const __grid_constant__ ProductFeed feed) {{
  WgmmaProduct<Settings, Epilogue>::run(a, feed);
}}
)",
                     t.threads(), t.blocks);
}

class WgmmaKernel final : public RingKernel<Tiling> {
 public:
  explicit WgmmaKernel(const Loading& loading)
      : RingKernel(loading),
        weights_(loading, product(), taps_in_order(product()), tiling().columns, run_of(product(), tiling()),
                 row_bytes_for(product())) {
    const Target& target = loading.gpu->target();
    const Tiling& t = tiling();
    arrange(t.rows(), t.shared_bytes(row_bytes_for(product()), halo()), t.pair() * t.split,
            has_one_tile(product(), t, target) ? std::nullopt : std::optional(t.blocks * target.processors));
  }

  std::span<const std::byte> weights() const override { return weights_.bytes(); }

 private:
  PackedWeights weights_;
};

}  // namespace

extern const Family kWgmma{"wgmma", candidates, source, load_as<WgmmaKernel>, true};

}  // namespace ingot::cuda
