#include "cuda/families/mma/kernel.h"

#include "cuda/family/neighbours.h"
#include "cuda/family/own_kernel.h"

namespace ingot::cuda {
namespace {

class MmaKernel final : public OwnKernel {
 public:
  MmaKernel(const Loading& loading, const Task& printed, std::span<const Packing> packings, const MmaLaunch& launch)
      : OwnKernel(loading, printed, packings),
        function_(function("run")),
        grid_{{1, grid_extent(launch.parts), 1},
              static_cast<unsigned>(launch.threads),
              static_cast<unsigned>(launch.shared_bytes)},
        most_upcoming_(loading.gpu->target().cache_bytes / 4),
        blocks_(formula(launch.blocks)),
        runs_(formula(launch.runs)) {
    if (launch.parts > 1) combine_ = function("combine");
    if (!packings.empty()) weights_ = loading.packed_memory.front();
  }

  std::span<const std::byte> weights() const override { return weights_; }

 private:
  std::size_t workspace_bytes(const Sizes& sizes) const override {
    return sizes[runs_] * grid_.blocks[1] * 8 * sizeof(float);
  }

  void run(const Queue& queue) const override {
    Grid grid = grid_;
    grid.blocks[0] = grid_extent(queue.sizes[blocks_]);
    queue.add(function_, grid, Neighbours(queue.launch, most_upcoming_));
    if (combine_)
      queue.add(*combine_, {{grid_extent(divide_up(queue.sizes[runs_], kCombiningThreads)), 1, 1}, kCombiningThreads});
  }

  Function function_;
  std::optional<Function> combine_;
  Grid grid_;
  std::size_t most_upcoming_;
  Formula blocks_, runs_;
  std::span<const std::byte> weights_;
};

}  // namespace

std::unique_ptr<Kernel> load_mma(const Loading& loading, const Task& printed, std::span<const Packing> packings,
                                 const MmaLaunch& launch) {
  return std::make_unique<MmaKernel>(loading, printed, packings, launch);
}

}  // namespace ingot::cuda
