#include "serve/models/placement.h"

#include <algorithm>

#include "common/console.h"

namespace ingot_tools::serve {
namespace {

using Devices = std::vector<ingot::Device>;

Devices devices_of(const ModelConfig::InstanceGroup& group, const Devices& allowed, bool is_chosen) {
  if (group.kind() == ModelConfig::InstanceGroup::KIND_CPU) return {ingot::Device::cpu()};
  if (allowed[0] == ingot::Device::cpu()) {
    if (group.kind() == ModelConfig::InstanceGroup::KIND_GPU && !is_chosen)
      fail("instance_group asks for KIND_GPU, but there is no GPU. Give --device=cpu to run it there");
    return allowed;
  }
  Devices named;
  for (const int ordinal : group.gpus()) {
    if (std::ranges::count(allowed, named.emplace_back(ingot::Device::cuda(ordinal))) == 0)
      fail("instance_group asks for GPU {}, which this server does not have", ordinal);
  }
  return named.empty() ? allowed : named;
}

}  // namespace

Devices place_replicas(const ModelConfig& config, const Options& options, ingot::Device usual, int cpu_replicas) {
  Devices allowed = options.devices;
  if (allowed.empty() && usual != ingot::Device::cpu()) allowed = every_gpu();
  if (allowed.empty()) allowed = {usual};

  Devices replicas;
  for (const ModelConfig::InstanceGroup& group : config.instance_group()) {
    for (const ingot::Device device : devices_of(group, allowed, !options.devices.empty()))
      replicas.insert(replicas.end(), std::max(group.count(), 1), device);
  }
  if (replicas.empty()) {
    const int each = allowed[0] == ingot::Device::cpu() ? cpu_replicas : options.replicas_per_gpu;
    for (int i = 0; i < each; ++i) replicas.insert(replicas.end(), allowed.begin(), allowed.end());
  }
  if (!options.replicas) return replicas;
  Devices counted;
  for (int i = 0; i < *options.replicas; ++i) counted.push_back(replicas[i % replicas.size()]);
  return counted;
}

}  // namespace ingot_tools::serve
