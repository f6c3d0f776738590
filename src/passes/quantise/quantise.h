// Passes over codes, scales and narrow weights.
#pragma once

#include "ir/graph.h"

namespace ingot {

/// Stores the large FP32 constants that heavy operations multiply by, and those that Gather reads, as `narrow` followed
/// by a cast back. A constant that `narrow` cannot hold, or that one of the sorted `fp32_nodes` reads, stays as it is.
Graph narrow_weights(const Graph& graph, DType narrow, std::span<const std::string> fp32_nodes);

/// Turns each MatMul and Conv of dequantised values, and each one of widened 8-bit integers, into a quantised one. It
/// comes before simplify(), which would fold the weights into floats.
Graph quantise_products(const Graph& graph);

/// Does the same where only the activations are dequantised, by rounding each output channel's weights to 8 bits.
Graph quantise_weights(const Graph& graph, std::span<const std::string> float_layers);

/// Gathers the scales, biases and clamps between a product and its quantised result into one multiply-add for each
/// term.
Graph fold_scales(const Graph& graph);

}  // namespace ingot
