#pragma once

#include "ir/spare_rows.h"
#include "plan/backend.h"

namespace ingot {

struct ScheduleOptions {
  const Backend& backend;
  const Target& target;
  DType narrow = DType::f32;  ///< The type allowed in place of f32.
  bool tf32 = false;
  std::span<const std::string> fp32_nodes;  ///< Sorted names of the ONNX nodes that may not be narrowed.
  SpareRows spare_rows;                     ///< Of a graph with none inside it.
};

/// Turns a graph, and those inside it, into steps and buffers.
Plan schedule(const Graph& graph, const ScheduleOptions& options);

}  // namespace ingot
