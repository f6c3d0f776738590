// The family of wgmma_product.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "cuda/families/wgmma/tiling.h"
#include "cuda/family/own_kernel.h"
#include "cuda/hopper/tensor_map.h"
#include "cuda/hopper/text.h"
#include "cuda/hopper/weights.h"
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

Product as_tiled(const Task& task, const Tiling& tiling) {
  return tiling.bands > 0 ? banded(product_of(task)).value() : product_of(task);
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

class WgmmaKernel final : public OwnKernel {
 public:
  explicit WgmmaKernel(const Loading& loading)
      : OwnKernel(loading),
        function_(function("product")),
        tiling_(from_tactic<Tiling>(loading.tactic)),
        product_(as_tiled(loading.task, tiling_)),
        rows_(formula(product_.images * product_.height * product_.width)),
        result_rows_(formula(product_.view.rows)),
        weights_(loading, product_, taps_in_order(product_), tiling_.columns, run_of(product_, tiling_),
                 row_bytes_for(product_)) {
    const Target& target = loading.gpu->target();
    const int row_bytes = row_bytes_for(product_), halo = tiling_.bands > 0 ? halo_rows(product_) : 0;
    grid_ = {.threads = static_cast<unsigned>(tiling_.threads()),
             .shared_bytes = static_cast<unsigned>(tiling_.shared_bytes(row_bytes, halo)),
             .cluster = static_cast<unsigned>(tiling_.pair() * tiling_.split)};
    if (!has_one_tile(product_, tiling_, target)) {
      most_blocks_ = std::min(function_.resident_blocks(grid_), tiling_.blocks * target.processors);
    }
    const auto form = tiling_.bands > 0 ? TensorMapForm::band : TensorMapForm::rows;
    for (const Source& source : product_.sources) {
      sources_.push_back(form(formulas(), source, row_bytes, tiling_.rows() / tiling_.across + halo));
    }
  }

  std::span<const std::byte> weights() const override { return weights_.bytes(); }
  bool packs(int input) const override { return product_.has_weights_in(input); }

 private:
  void run(const Queue& queue) const override {
    if (queue.sizes[result_rows_] == 0) return;
    const std::int64_t clusters = tiling_.clusters(rows_within_limit(queue.sizes[rows_]), product_.columns);
    Grid grid = grid_;
    grid.blocks[0] = grid.cluster * std::min<std::int64_t>(clusters, most_blocks_ / grid.cluster);
    ProductFeed feed{.weights = weights_.bytes().data(), .neighbours = Neighbours(queue.launch)};
    for (std::size_t i = 0; i < sources_.size(); ++i)
      feed.sources[i] = sources_[i].encode(queue.sizes, queue.launch.buffers);
    queue.add(function_, grid, feed);
  }

  Function function_;
  Tiling tiling_;
  Product product_;
  Formula rows_, result_rows_;
  PackedWeights weights_;
  Grid grid_;
  int most_blocks_ = INT_MAX;
  std::vector<TensorMapForm> sources_;
};

}  // namespace

extern const Family kWgmma{"wgmma", candidates, source, load_as<WgmmaKernel>, true};

}  // namespace ingot::cuda
