// One launch of a kernel, on a stream or as a node of a graph.
#pragma once

#include <vector>

#include "cuda/device/gpu.h"

namespace ingot::cuda {

class Configuration : public CUlaunchConfig {
 public:
  Configuration(const Grid& grid, bool starts_early, Handle stream);
  Configuration(const Configuration&) = delete;
  Configuration& operator=(const Configuration&) = delete;

 private:
  CUlaunchAttributeValue& add(CUlaunchAttributeID id);

  std::array<CUlaunchAttribute, 2> attributes_{};
};

struct KernelLaunch {
  static constexpr std::size_t kMostParameters = 16;

  CUfunction function = nullptr;
  Grid grid;
  bool starts_early = false;  ///< While the kernel before it is still running.
  std::span<const Parameter> parameters;

  void queue(Handle stream) const;
};

class KernelGraph {
 public:
  explicit KernelGraph(Gpu& gpu);
  /// Nodes are numbered from 0. Returns the new one.
  std::size_t add(const KernelLaunch& launch, std::span<const std::size_t> after);
  /// After the last add(). Without `may_change`, it then keeps less.
  void instantiate(bool may_change);
  /// For later launches. The function and the size of its clusters must stay the same.
  void change(std::size_t node, const KernelLaunch& launch);
  void launch(Handle stream) const;

 private:
  Gpu& gpu_;
  std::shared_ptr<CUgraph_st> graph_;
  std::shared_ptr<CUgraphExec_st> executable_;
  std::vector<CUgraphNode> nodes_, cooperative_;
  bool has_branches_ = false;
};

}  // namespace ingot::cuda
