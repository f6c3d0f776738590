#include "cuda/family/plain_launches.h"

#include "cuda/family/own_kernel.h"

namespace ingot::cuda {
namespace {

class PlainKernel final : public OwnKernel {
 public:
  PlainKernel(const Loading& loading, const Task& printed, const PlainLaunches& step)
      : OwnKernel(loading, printed, step.packings), workspace_bytes_(formula(step.workspace_bytes)) {
    for (const auto& [blocks, threads, shared_bytes, parts, name] : step.launches) {
      launches_.push_back(
          {function(name),
           formula(blocks),
           {{1, grid_extent(parts), 1}, static_cast<unsigned>(threads), static_cast<unsigned>(shared_bytes)}});
    }
  }

 private:
  struct One {
    Function function;
    Formula blocks;
    Grid grid;
  };

  std::size_t workspace_bytes(const Sizes& sizes) const override { return sizes[workspace_bytes_]; }

  void run(const Queue& queue) const override {
    for (auto [function, blocks, grid] : launches_) {
      grid.blocks[0] = grid_extent(queue.sizes[blocks]);
      queue.add(function, grid);
    }
  }

  Formula workspace_bytes_;
  std::vector<One> launches_;
};

}  // namespace

std::unique_ptr<Kernel> load_plain(const Loading& loading, const Task& printed, const PlainLaunches& step) {
  return std::make_unique<PlainKernel>(loading, printed, step);
}

}  // namespace ingot::cuda
