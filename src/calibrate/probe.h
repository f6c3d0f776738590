// Runs an engine that is still being built, to measure something.
#pragma once

#include "api/state.h"

namespace ingot {

class Probe {
 public:
  explicit Probe(std::shared_ptr<const Engine::State> engine);
  /// An untuned engine in the graph's own types, on the build's device. It is built for the size of its first inputs,
  /// which can be far quicker, and again for any size once others come.
  Probe(Graph portable, const BuildOptions& options);

  /// Takes and gives host tensors. The next run overwrites the outputs.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

 private:
  void use(std::shared_ptr<const Engine::State> engine);
  void build_for(const std::vector<Tensor>& inputs);

  std::optional<Graph> graph_;  ///< While another engine may be needed.
  BuildOptions options_;
  std::shared_ptr<const Engine::State> engine_;
  Stream stream_;
  std::vector<Tensor> pinned_;
  std::optional<Runner> runner_;
};

}  // namespace ingot
