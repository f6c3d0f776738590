#include "cuda/device/launch.h"

#include <algorithm>

#include "cuda/device/driver.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kDoing = "building a graph";

using Addresses = std::array<void*, KernelLaunch::kMostParameters>;

Addresses addresses_of(std::span<const Parameter> parameters) {
  Addresses addresses{};
  for (std::size_t i = 0; i < parameters.size(); ++i) addresses.at(i) = const_cast<std::byte*>(parameters[i].data());
  return addresses;
}

CUDA_KERNEL_NODE_PARAMS node_of(const KernelLaunch& launch, Addresses& addresses) {
  const Grid& grid = launch.grid;
  return {launch.function,   grid.blocks[0],  grid.blocks[1], grid.blocks[2], grid.threads, 1, 1,
          grid.shared_bytes, addresses.data()};
}

}  // namespace

Configuration::Configuration(const Grid& grid, bool starts_early, Handle stream)
    : CUlaunchConfig{grid.blocks[0], grid.blocks[1], grid.blocks[2], grid.threads, 1, 1, grid.shared_bytes} {
  hStream = static_cast<CUstream>(stream);
  attrs = attributes_.data();
  if (grid.cluster > 1) add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {grid.cluster, 1, 1};
  if (grid.is_cooperative) {
    add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  } else if (starts_early) {
    add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION).programmaticStreamSerializationAllowed = 1;
  }
}

CUlaunchAttributeValue& Configuration::add(CUlaunchAttributeID id) {
  attributes_[numAttrs].id = id;
  return attributes_[numAttrs++].value;
}

void KernelLaunch::queue(Handle stream) const {
  const Configuration configuration(grid, starts_early, stream);
  check(driver().cuLaunchKernelEx(&configuration, function, addresses_of(parameters).data(), nullptr),
        "launching a kernel");
}

KernelGraph::KernelGraph(Gpu& gpu) : gpu_(gpu) {
  CUgraph graph = nullptr;
  check(driver().cuGraphCreate(&graph, 0), kDoing);
  graph_ = gpu_.own(graph, driver().cuGraphDestroy);
}

std::size_t KernelGraph::add(const KernelLaunch& launch, std::span<const std::size_t> after) {
  Addresses addresses = addresses_of(launch.parameters);
  const CUDA_KERNEL_NODE_PARAMS kernel = node_of(launch, addresses);
  std::vector<CUgraphNode> awaited;
  for (const std::size_t earlier : after) awaited.push_back(nodes_[earlier]);
  has_branches_ |= !nodes_.empty() && awaited != std::vector{nodes_.back()};
  // Two kernels that each need the whole GPU must never hold half of it.
  if (launch.grid.is_cooperative && has_branches_ && !cooperative_.empty() &&
      std::ranges::count(awaited, cooperative_.back()) == 0) {
    awaited.push_back(cooperative_.back());
  }
  const bool overlaps = !launch.grid.is_cooperative && launch.starts_early &&
                        driver().cuGraphAddDependencies != nullptr &&
                        std::ranges::find_first_of(awaited, cooperative_) == awaited.end();
  CUgraphNode node = nullptr;
  check(driver().cuGraphAddKernelNode(&node, graph_.get(), awaited.data(), overlaps ? 0 : awaited.size(), &kernel),
        kDoing);
  const Configuration configuration(launch.grid, false, nullptr);
  for (const CUlaunchAttribute& attribute : std::span(configuration.attrs, configuration.numAttrs))
    check(driver().cuGraphKernelNodeSetAttribute(node, attribute.id, &attribute.value), kDoing);
  const CUgraphEdgeData edge{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                             .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  for (const CUgraphNode& earlier : std::span(awaited).first(overlaps ? awaited.size() : 0))
    check(driver().cuGraphAddDependencies(graph_.get(), &earlier, &node, &edge, 1), kDoing);
  nodes_.push_back(node);
  if (launch.grid.is_cooperative) cooperative_.push_back(node);
  return nodes_.size() - 1;
}

void KernelGraph::instantiate(bool may_change) {
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, graph_.get(), 0), kDoing);
  executable_ = gpu_.own(executable, driver().cuGraphExecDestroy);
  if (may_change) return;
  graph_.reset();
  check(driver().cuGraphUpload(executable, gpu_.loading_stream()), kDoing);
}

void KernelGraph::change(std::size_t node, const KernelLaunch& launch) {
  Addresses addresses = addresses_of(launch.parameters);
  const CUDA_KERNEL_NODE_PARAMS kernel = node_of(launch, addresses);
  check(driver().cuGraphExecKernelNodeSetParams(executable_.get(), nodes_[node], &kernel), "changing a graph");
}

void KernelGraph::launch(Handle stream) const {
  check(driver().cuGraphLaunch(executable_.get(), static_cast<CUstream>(stream)), "launching a graph");
}

}  // namespace ingot::cuda
