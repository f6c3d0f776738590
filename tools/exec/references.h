#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ingot/engine.h"
#include "options.h"

namespace ingot_tools::exec {

/// The expected outputs that --loadRefOutputs names.
class References {
 public:
  References(const Options& options, const RefPair& pair, std::span<const ingot::TensorInfo> declared);

  /// Compares `outputs`, which are in the engine's order, and fails with a line for each one that differs.
  void check(std::span<const ingot::Tensor> outputs) const;

 private:
  std::vector<ingot::TensorInfo> declared_;
  std::map<std::string, std::string> files_;
  const Options& options_;
};

/// Runs each --refPair after the first once, and checks its outputs.
void check_further_pairs(const ingot::Engine& engine, const Options& options);

}  // namespace ingot_tools::exec
