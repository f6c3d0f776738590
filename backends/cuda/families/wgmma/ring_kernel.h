// Launches wgmma_product.cuh, for each family that is built on it.
#pragma once

#include <climits>

#include "cuda/families/wgmma/tiling.h"
#include "cuda/family/own_kernel.h"
#include "cuda/hopper/tensor_map.h"
#include "cuda/hopper/weights.h"

namespace ingot::cuda {

/// The task's product, banded if the tiling has bands.
inline Product as_tiled(const Task& task, const auto& tiling) {
  return tiling.bands > 0 ? banded(product_of(task)).value() : product_of(task);
}

template <class AnyTiling>
class RingKernel : public OwnKernel {
 public:
  bool packs(int input) const override { return product_.has_weights_in(input); }

 protected:
  explicit RingKernel(const Loading& loading)
      : OwnKernel(loading),
        function_(function("product")),
        tiling_(from_tactic<AnyTiling>(loading.tactic)),
        product_(as_tiled(loading.task, tiling_)),
        rows_(formula(product_.images * product_.height * product_.width)),
        result_rows_(formula(product_.view.rows)) {}

  const AnyTiling& tiling() const { return tiling_; }
  const Product& product() const { return product_; }
  int halo() const { return tiling_.bands > 0 ? halo_rows(product_) : 0; }

  /// Call once. If the blocks persist, `most_blocks` is how many there may be.
  void arrange(int tile_rows, int shared_bytes, int cluster, std::optional<int> most_blocks) {
    grid_ = {.threads = static_cast<unsigned>(tiling_.threads()),
             .shared_bytes = static_cast<unsigned>(shared_bytes),
             .cluster = static_cast<unsigned>(cluster)};
    if (most_blocks) most_clusters_ = std::min(function_.resident_blocks(grid_), *most_blocks) / cluster;
    const auto form = tiling_.bands > 0 ? TensorMapForm::band : TensorMapForm::rows;
    for (const Source& source : product_.sources)
      sources_.push_back(form(formulas(), source, row_bytes_for(product_), tile_rows / tiling_.across + halo()));
  }

 private:
  void run(const Queue& queue) const override {
    if (queue.sizes[result_rows_] == 0) return;
    const std::int64_t clusters = tiling_.clusters(rows_within_limit(queue.sizes[rows_]), product_.columns);
    Grid grid = grid_;
    grid.blocks[0] = grid.cluster * std::min(clusters, most_clusters_);
    ProductFeed feed{.weights = weights().data(), .neighbours = Neighbours(queue.launch)};
    for (std::size_t i = 0; i < sources_.size(); ++i)
      feed.sources[i] = sources_[i].encode(queue.sizes, queue.launch.buffers);
    queue.add(function_, grid, feed);
  }

  Function function_;
  AnyTiling tiling_;
  Product product_;
  Formula rows_, result_rows_;
  Grid grid_;
  std::int64_t most_clusters_ = INT_MAX;
  std::vector<TensorMapForm> sources_;
};

}  // namespace ingot::cuda
