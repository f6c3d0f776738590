// The families of halo_conv.cuh and stem_conv.cuh, which work on rectangles of an image.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cuda/families/patches/patching.h"
#include "cuda/family/own_kernel.h"
#include "cuda/hopper/tensor_map.h"
#include "cuda/hopper/text.h"
#include "cuda/hopper/weights.h"

namespace ingot::cuda {
namespace {

std::vector<Candidate> halo_candidates(const Task& task, const Bindings& typical, const Target& target) {
  const std::optional<Product> product = as_product(task, target);
  if (!product || product->sources.size() > 1 || !Pooling::of(task, *product)) return {};
  const Source& source = product->sources[0];
  if (!source.is_aligned(product->dtype) || source.strides() != Yx{1, 1} || source.taps() == Yx{1, 1}) return {};

  std::vector<Candidate> all;
  for (const int columns : {32, 64, 128}) {
    const bool is_diagonal =
        source.channels() == product->columns && columns % (source.channels() / product->groups) == 0;
    if (columns >= 2 * product->columns && columns > 32) continue;
    if (product->groups > 1 && !is_diagonal) continue;
    for (const auto& [height, groups] :
         {std::pair{8, 2}, {8, 3}, {8, 4}, {16, 2}, {16, 3}, {16, 4}, {32, 3}, {32, 4}}) {
      for (const int stages : {3, 2, 1}) {
        const Patching patching{8, height, columns, groups, stages};
        const PatchPlan plan(task, patching, false);
        if (!plan.can_pool() || plan.shared_bytes() + 256 > target.shared_bytes ||
            patching.sums() + 48 > patching.registers() || std::ranges::max(plan.halo_size()) > 256) {
          continue;
        }
        all.push_back({to_tactic("halo", patching), plan.estimate_microseconds(typical, target)});
        break;
      }
    }
  }
  return all;
}

std::vector<Candidate> stem_candidates(const Task& task, const Bindings& typical, const Target& target) {
  const std::optional<Product> product = as_product(task, target);
  if (!product || !is_stem(*product) || !Pooling::of(task, *product)) return {};
  const Source& source = product->sources[0];

  std::vector<Candidate> all;
  const int columns = product->columns <= 32 ? 32 : 64;
  for (const auto& [width, height] : {std::pair{8, 8}, {16, 8}, {32, 8}, {16, 16}, {32, 16}}) {
    for (const int groups : {2, 3, 4, 6}) {
      const Patching patching{width, height, columns, groups};
      const PatchPlan plan(task, patching, true);
      const std::int64_t registers =
          patching.sums() + 2 * source.channels() * plan.stem_trips() + 36 + (plan.run() - 8) * 3;
      if (!plan.can_pool() || plan.shared_bytes() + 256 > target.shared_bytes || registers > patching.registers())
        continue;
      all.push_back({to_tactic("stem", patching), plan.estimate_microseconds(typical, target)});
    }
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const auto p = from_tactic<Patching>(tactic);
  const PatchPlan plan(task, p, tactic.kernel == "stem");
  const Product& product = plan.product;
  const bool fit = plan.pooling.size == plan.pooling.stride && plan.pooling.pads == Yx{} &&
                   p.width % plan.pooling.size == 0 && plan.patches_along(0) * p.height == product.height &&
                   plan.patches_along(1) * p.width == product.width;
  const std::string members =
      print_ints({{"kSteps", plan.steps()},
                  {"kPatchWidth", p.width},
                  {"kPatchHeight", p.height},
                  {"kGroups", p.groups},
                  {"kStages", p.stages}}) +
      print_ints({{"kRegisters", p.registers()}, {"kPatchesFit", fit}, {"kIsDiagonal", product.groups > 1}}) +
      print_ints({{"kPools", task.is_pair()}, {"kPrecise", plan.is_precise()}, {"kWeightSteps", plan.weight_steps()}}) +
      print_extents({{"down", plan.patches_along(0)}, {"across", plan.patches_along(1)}});
  return print_settings(task, product, p.columns, plan.run(), plan.row_bytes(), std::array{plan.channels()}) +
         (plan.is_stem ? indented(plan.print_image()) : "") + plan.pooling.print(task, product, {p.height, p.width}) +
         indented(members) +
         fmt::format(R"(}};

#include "{kind}_conv.cuh"

extern "C" __global__ __launch_bounds__(128 * {groups}, 1) void convolve(const __grid_constant__ Arguments a,
                                                                 const __grid_constant__ PatchFeed feed) {{
  {kind}_conv<Settings, Epilogue>(a, feed);
}}
)",
                     fmt::arg("kind", tactic.kernel), fmt::arg("groups", p.groups));
}

/// As in patches.cuh.
struct PatchFeed {
  CUtensorMap source;
  const void* weights;
  Neighbours neighbours;
};

class PatchKernel final : public OwnKernel {
 public:
  explicit PatchKernel(const Loading& loading)
      : PatchKernel(loading, {loading.task, from_tactic<Patching>(loading.tactic), loading.tactic.kernel == "stem"}) {}

  std::span<const std::byte> weights() const override { return weights_.bytes(); }
  bool packs(int input) const override { return input == 1; }

 private:
  PatchKernel(const Loading& loading, const PatchPlan& plan)
      : OwnKernel(loading),
        function_(function("convolve")),
        threads_(128 * plan.patching.groups),
        shared_bytes_(plan.shared_bytes()),
        weights_(loading, plan.product, std::array{plan.taps()}, plan.patching.columns, plan.run(), plan.row_bytes()) {
    const std::int64_t tiles = plan.column_tiles();
    blocks_ = formula(tiles * min(max(loading.gpu->target().processors / tiles, 1), plan.patches()));
    if (!plan.is_stem) source_ = TensorMapForm::patches(formulas(), plan.source(), plan.row_bytes(), plan.halo_size());
  }

  void run(const Queue& queue) const override {
    if (queue.sizes[blocks_] == 0) return;
    PatchFeed feed{.weights = weights_.bytes().data(), .neighbours = Neighbours(queue.launch)};
    if (source_) feed.source = source_->encode(queue.sizes, queue.launch.buffers);
    queue.add(function_, {{grid_extent(queue.sizes[blocks_]), 1, 1}, threads_, shared_bytes_}, feed);
  }

  Function function_;
  unsigned threads_, shared_bytes_;
  PackedWeights weights_;
  Formula blocks_;
  std::optional<TensorMapForm> source_;
};

}  // namespace

extern const Family kHalo{"halo", halo_candidates, source, load_as<PatchKernel>, true};
extern const Family kStem{"stem", stem_candidates, source, load_as<PatchKernel>, true};

}  // namespace ingot::cuda
