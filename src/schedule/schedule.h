#pragma once

#include "plan/backend.h"

namespace ingot {

struct ScheduleOptions {
  const Backend& backend;
  const Target& target;
  DType narrow = DType::f32;  ///< The type allowed in place of f32.
  bool tf32 = false;
  std::span<const std::string> fp32_nodes;  ///< Sorted names of the ONNX nodes that may not be narrowed.
};

/// Turns a graph, and those inside it, into steps and buffers.
Plan schedule(const Graph& graph, const ScheduleOptions& options);

}  // namespace ingot
