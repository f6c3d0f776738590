#pragma once

#include <mutex>

#include "model.h"
#include "options.h"

namespace ingot::provider {

/// One engine in the place of a group of nodes. Several threads may run it at once.
class FusedNode : public OrtNodeComputeInfo {
 public:
  /// Builds at once if the inputs' shapes are fixed or have profiles. Otherwise the first run builds an engine for any
  /// size, tuned at that run's.
  FusedNode(Ort::ConstGraph graph, Ort::ConstNode node, const Options& options);

 private:
  using Shapes = std::map<std::string, Extents>;
  /// A context that no run is using, and what its last run found.
  struct Lane {
    int profile;
    Context context;
    std::optional<Shapes> inputs;
    std::vector<ShapeRange> outputs;
  };

  bool has_profiles_for_all() const;
  void build(const Shapes& first);
  int profile_for(const Shapes& shapes) const;
  Lane take_lane(const Shapes& shapes);
  void run(Ort::KernelContext kernel);

  BuildOptions options_;
  Stream stream_;
  std::vector<std::string> input_names_, output_names_;  // In the node's order.
  std::mutex mutex_;
  std::optional<Model> model_;  // Until it is built.
  std::optional<Engine> engine_;
  std::vector<Lane> idle_;
};

}  // namespace ingot::provider
