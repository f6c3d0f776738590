// The family of sparse_product.cuh.
#include <fmt/format.h>

#include <algorithm>

#include "cuda/families/sparse/sparse_tiling.h"
#include "cuda/families/wgmma/tiling.h"
#include "cuda/family/own_kernel.h"
#include "cuda/hopper/tensor_map.h"
#include "cuda/hopper/text.h"
#include "cuda/hopper/weights.h"
#include "cuda/product/riders.h"
#include "plan/sparse_layers.h"

namespace ingot::cuda {
namespace {

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  const std::optional<Product> product = has_sparse_weights(task) ? as_product(task, target) : std::nullopt;
  if (!product || size_of(product->dtype) > 2 || row_bytes_for(*product) != kSparseRowBytes ||
      !is_streamable(*product) || (task.is_pair() && !makes_moments(task))) {
    return {};
  }
  std::vector<Candidate> all;
  for (const Workload& workload : workloads_of(task, *product, typical)) {
    for (const SparseTiling& tiling : sparse_tilings_for(workload, product->dtype, target))
      all.push_back({to_tactic(tiling), estimate_microseconds(tiling, workload, product->dtype, target)});
  }
  return all;
}

Product as_tiled(const Task& task, const SparseTiling& tiling) {
  return tiling.bands > 0 ? banded(product_of(task)).value() : product_of(task);
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const auto t = from_tactic<SparseTiling>(tactic);
  const Product product = as_tiled(task, t);
  const std::array channels{product.sources.front().channels(), product.sources.back().channels()};
  const std::string members =
      print_ring(task, product, t.bands) +
      print_ints({{"kTileRows", t.rows}, {"kGroups", t.groups}, {"kTeams", t.teams}, {"kStages", t.stages}}) +
      print_ints({{"kDown", t.down}, {"kAcross", t.across}, {"kSplit", 1}, {"kSlabs", 1}, {"kHasOneTile", 0}}) +
      print_ints(
          {{"kMovesRegisters", t.moves_registers()}, {"kRegisters", t.registers()}, {"kProducerRegisters", 40}}) +
      print_ints({{"kColumnBytes", sparse_column_bytes(product.dtype)}, {"kRowTableBytes", kRowTableBytes}});
  return print_shape(task, product, t.columns(), sparse_packed_columns(product), kSparseRun, kSparseRowBytes,
                     channels) +
         print_mma({.name = "mma", .dtype = product.dtype, .columns = t.rows, .is_sparse = true}, kSparseRun) +
         indented(members) +
         fmt::format(R"(}};

#include "sparse_product.cuh"

extern "C" __global__ __launch_bounds__({}, 1) void product(const __grid_constant__ Arguments a,
                                                            const __grid_constant__ ProductFeed feed) {{
  SparseProduct<Settings, Epilogue>::run(a, feed);
}}
)",
                     t.threads());
}

class SparseKernel final : public OwnKernel {
 public:
  explicit SparseKernel(const Loading& loading)
      : OwnKernel(loading),
        function_(function("product")),
        tiling_(from_tactic<SparseTiling>(loading.tactic)),
        product_(as_tiled(loading.task, tiling_)),
        rows_(formula(product_.images * product_.height * product_.width)),
        result_rows_(formula(product_.view.rows)),
        weights_(loading, product_) {
    const int halo = tiling_.bands > 0 ? halo_rows(product_) : 0;
    grid_ = {.threads = static_cast<unsigned>(tiling_.threads()),
             .shared_bytes = static_cast<unsigned>(tiling_.shared_bytes(product_.dtype, halo)),
             .cluster = static_cast<unsigned>(tiling_.pair())};
    most_clusters_ = std::min(function_.resident_blocks(grid_), loading.gpu->target().processors) / tiling_.pair();
    const auto form = tiling_.bands > 0 ? TensorMapForm::band : TensorMapForm::rows;
    for (const Source& source : product_.sources)
      sources_.push_back(form(formulas(), source, kSparseRowBytes, tiling_.rows / tiling_.across + halo));
  }

  std::span<const std::byte> weights() const override { return weights_.bytes(); }
  bool packs(int input) const override { return product_.has_weights_in(input); }

 private:
  void run(const Queue& queue) const override {
    if (queue.sizes[result_rows_] == 0) return;
    const std::int64_t clusters = tiling_.clusters(rows_within_limit(queue.sizes[rows_]), product_.columns);
    Grid grid = grid_;
    grid.blocks[0] = grid.cluster * std::min(clusters, most_clusters_);
    ProductFeed feed{.weights = weights_.bytes().data(), .neighbours = Neighbours(queue.launch)};
    for (std::size_t i = 0; i < sources_.size(); ++i)
      feed.sources[i] = sources_[i].encode(queue.sizes, queue.launch.buffers);
    queue.add(function_, grid, feed);
  }

  Function function_;
  SparseTiling tiling_;
  Product product_;
  Formula rows_, result_rows_;
  SparseWeights weights_;
  Grid grid_;
  std::int64_t most_clusters_ = 0;
  std::vector<TensorMapForm> sources_;
};

}  // namespace

extern const Family kSparse{SparseTiling::kName, candidates, source, load_as<SparseKernel>, true};

}  // namespace ingot::cuda
