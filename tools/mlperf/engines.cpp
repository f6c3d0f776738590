#include "engines.h"

#include <algorithm>
#include <cstdlib>

#include "common/console.h"

namespace ingot_tools::harness {
namespace {

bool same_but_for_batch(const ingot::TensorInfo& a, const ingot::TensorInfo& b) {
  return a.name == b.name && a.dtype == b.dtype && a.shape.size() == b.shape.size();
}

Engines load_on(std::optional<ingot::Device> device, const Options& options) {
  Engines engines;
  for (const std::string& file : options.engines) {
    const ingot::Engine engine = ingot::Engine::load(file, {.device = device, .trust_plans = options.trust_plans});
    device = engine.device();
    engines.push_back(engine);
    if (engine.inputs().empty() || engine.outputs().empty() || engine.outputs()[0].shape.empty() ||
        std::ranges::any_of(engine.inputs(), [](const auto& input) { return input.shape.empty(); })) {
      fail("{} has no batch: its inputs and its first output must have one row for each sample", file);
    }
    if (!std::ranges::equal(engine.inputs(), engines[0].inputs(), same_but_for_batch) ||
        !same_but_for_batch(engine.outputs()[0], engines[0].outputs()[0])) {
      fail("{} and {} have different inputs or outputs. Build them from one model", options.engines[0], file);
    }
  }
  return engines;
}

}  // namespace

std::vector<Engines> load_engines(const Options& options) {
  std::vector<Engines> loaded;
  for (const ingot::Device device : options.devices) loaded.push_back(load_on(device, options));
  if (!loaded.empty()) return loaded;

  loaded.push_back(load_on(std::nullopt, options));
  if (loaded[0][0].device() != ingot::Device::cuda(0) || std::getenv("INGOT_DEVICE") != nullptr) return loaded;
  for (int gpu = 1; gpu < ingot::Device::gpu_count(); ++gpu)
    loaded.push_back(load_on(ingot::Device::cuda(gpu), options));
  return loaded;
}

std::vector<BatchRange> batch_ranges(const Engines& engines, std::int64_t unlimited) {
  std::vector<BatchRange> ranges;
  for (int engine = 0; engine < std::ssize(engines); ++engine) {
    const ingot::TensorInfo& input = engines[engine].inputs()[0];
    const std::span<const ingot::Profile> profiles = engines[engine].profiles();
    for (int profile = 0; profile < std::max<int>(std::ssize(profiles), 1); ++profile) {
      if (input.shape[0] > 0) {
        ranges.push_back({engine, profile, input.shape[0], input.shape[0]});
      } else if (!profiles.empty() && profiles[profile].contains(input.name)) {
        const ingot::ShapeRange& range = profiles[profile].at(input.name);
        ranges.push_back({engine, profile, std::max<std::int64_t>(range.min[0], 1), range.max[0]});
      } else {
        ranges.push_back({engine, profile, 1, unlimited});
      }
    }
  }
  return ranges;
}

ingot::Tensor rows(const ingot::Tensor& tensor, std::int64_t first, std::int64_t count) {
  ingot::Extents shape = tensor.shape();
  const std::size_t row_bytes = tensor.bytes() / std::exchange(shape[0], count);
  return ingot::Tensor::borrow(static_cast<std::byte*>(tensor.data()) + first * row_bytes, tensor.dtype(),
                               std::move(shape), tensor.device());
}

ingot::Tensor leading(const ingot::Tensor& tensor, ingot::Extents shape) {
  return ingot::Tensor::borrow(tensor.data(), tensor.dtype(), std::move(shape), tensor.device());
}

ingot::Extents batch_shape(std::int64_t count, ingot::Extents sample) {
  sample.insert(sample.begin(), count);
  return sample;
}

}  // namespace ingot_tools::harness
