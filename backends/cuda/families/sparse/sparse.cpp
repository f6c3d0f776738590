// The family of sparse_product.cuh.
#include <fmt/format.h>

#include <algorithm>

#include "cuda/families/sparse/sparse_tiling.h"
#include "cuda/families/wgmma/ring_kernel.h"
#include "cuda/hopper/text.h"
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

class SparseKernel final : public RingKernel<SparseTiling> {
 public:
  explicit SparseKernel(const Loading& loading) : RingKernel(loading), weights_(loading, product()) {
    arrange(tiling().rows, tiling().shared_bytes(product().dtype, halo()), tiling().pair(),
            loading.gpu->target().processors);
  }

  std::span<const std::byte> weights() const override { return weights_.bytes(); }

 private:
  SparseWeights weights_;
};

}  // namespace

extern const Family kSparse{SparseTiling::kName, candidates, source, load_as<SparseKernel>, true};

}  // namespace ingot::cuda
