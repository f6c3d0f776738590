// Graph-to-graph passes. Each keeps the graph's meaning and its ports, and reaches into nested graphs.
#pragma once

#include "ir/graph.h"

namespace ingot {

/// Everything that holds for every target and profile: folding constants and batch norms, recognising norms, GELU and
/// attention, merging sibling products, and turning special convolutions into plain ones. Its result is the portable
/// graph that an engine stores.
Graph simplify(const Graph& graph);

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

/// Where a Norm lies between two MatMuls, moves its gain, bias and centring into the second one's weights.
Graph fold_norms(const Graph& graph);
/// Then only a scale for each row is left, which this applies after that MatMul, from the Moments of the Norm's input.
Graph defer_norms(const Graph& graph, std::span<const std::string> fp32_nodes);

/// Gives symbols the narrower `ranges` and tidies the views and Dims that this decides. It makes no large constant, so
/// plans share the portable graph's weights.
Graph specialise(const Graph& graph, const std::map<int, Interval>& ranges);

/// Spells out each Attention that `keep` refuses as MatMul, Softmax and MatMul.
Graph expand_attention(Graph graph, const std::function<bool(const Graph&, const Node&)>& keep);

/// Merges the sum of a convolution and a 1x1 convolution into one Conv with a shortcut, where `accept` takes the pair.
Graph merge_shortcuts(Graph graph,
                      const std::function<bool(const Graph&, const Node& main, const Node& shortcut)>& accept);

}  // namespace ingot
