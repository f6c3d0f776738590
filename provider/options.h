#pragma once

#include <set>

#include "common.h"

namespace ingot::provider {

/// A session's options for this provider, which are those of ONNX Runtime's TensorRT provider.
struct Options {
  /// Throws for an option that is unknown, or that would change the answers and cannot be followed.
  Options(const OrtSessionOptions& session, Device device);

  BuildOptions build;
  void* stream = nullptr;
  std::set<std::string> excluded_operators;
  std::size_t least_nodes = 1;
};

}  // namespace ingot::provider
