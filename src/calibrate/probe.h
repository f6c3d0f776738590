// Runs an engine that is still being built, to measure something.
#pragma once

#include "api/state.h"

namespace ingot {

class Probe {
 public:
  explicit Probe(std::shared_ptr<const Engine::State> engine);
  /// An untuned engine in the graph's own types, for inputs of any size, on the build's device.
  Probe(const Graph& portable, const BuildOptions& options);

  /// Takes and gives host tensors. The next run overwrites the outputs.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

 private:
  std::shared_ptr<const Engine::State> engine_;
  Stream stream_;
  std::vector<Tensor> pinned_;
  Runner runner_;
};

}  // namespace ingot
