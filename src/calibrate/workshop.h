#pragma once

#include <functional>
#include <vector>

#include "format/codec.h"

namespace ingot {

/// Takes and gives host tensors, in the graph's order. The next call overwrites the outputs.
using Run = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;

/// How calibration builds and runs the engines that it measures.
class Workshop {
 public:
  explicit Workshop(const BuildOptions& build) : options(build) {}
  virtual ~Workshop() = default;

  /// An untuned engine in the graph's own types.
  virtual Run plain(Graph portable) = 0;
  /// A candidate for the build's result. The last one is taken.
  virtual Run candidate(Model model, int effort) = 0;

  const BuildOptions& options;
};

}  // namespace ingot
