#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ingot/engine.h"
#include "options.h"

namespace ingot_tools::harness {

/// The engines of --gpu_engines on one device. They have the same inputs and outputs, but for the batch.
using Engines = std::vector<ingot::Engine>;

/// Loads them on each device of --devices.
std::vector<Engines> load_engines(const Options& options);

/// The batch sizes that one profile of one engine takes.
struct BatchRange {
  int engine = 0, profile = 0;
  std::int64_t least = 1, most = 1;
};

/// A profile with no limit is given `unlimited` as its most.
std::vector<BatchRange> batch_ranges(const Engines& engines, std::int64_t unlimited);

/// Rows `first` to `first + count` of a tensor, in its own memory, which they do not keep alive.
ingot::Tensor rows(const ingot::Tensor& tensor, std::int64_t first, std::int64_t count);

/// A tensor's first elements as this shape, likewise.
ingot::Tensor leading(const ingot::Tensor& tensor, ingot::Extents shape);

/// A host tensor's elements, as structs of them.
template <class T>
std::span<const T> records(const ingot::Tensor& tensor) {
  return {static_cast<const T*>(tensor.data()), tensor.bytes() / sizeof(T)};
}

/// The shape of `count` samples.
ingot::Extents batch_shape(std::int64_t count, ingot::Extents sample);

}  // namespace ingot_tools::harness
