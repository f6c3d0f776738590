#pragma once

#include "ingot/options.h"
#include "ir/graph.h"

namespace ingot {

/// A few operations with fixed shapes.
struct SampleLayer {
  Graph graph;
  Precision precision = Precision::as_model;
  bool tf32 = false, is_quantised = false;
  Sparsity sparsity = Sparsity::disable;
};

/// Between them they reach every family of kernels, and every type that tensor cores multiply.
std::vector<SampleLayer> sample_layers();

}  // namespace ingot
