// Passes that depend on a back end's answers, and those that prepare for them.
#pragma once

#include "ir/graph.h"
#include "ir/spare_rows.h"

namespace ingot {

/// Where a Norm lies between two MatMuls, moves its gain, bias and centring into the second one's weights.
/// Centring would fill in the zeros of 2:4 sparse ones, so `keeps_sparsity` leaves it to defer_norms().
Graph fold_norms(const Graph& graph, bool keeps_sparsity = false);

/// Then only a scale for each row is left, which this applies after that MatMul, from the Moments of the Norm's input.
Graph defer_norms(const Graph& graph, std::span<const std::string> fp32_nodes);

/// Spells out each Attention that `keep` refuses as MatMul, Softmax and MatMul.
Graph expand_attention(Graph graph, const std::function<bool(const Graph&, const Node&)>& keep);

/// Makes a PackedProduct of each MatMul by an Unpack of constants that `accept` takes.
Graph pack_products(Graph graph, const std::function<bool(const Graph&, const Node&, const op::Coding&)>& accept);

/// Gives a horizon to each Attention whose bias only hides later keys.
Graph find_horizons(Graph graph);

/// Has each Attention that `accept` takes read its queries and keys as codes, if both were dequantised.
Graph score_codes(Graph graph, const std::function<bool(const Graph&, const Node&)>& accept);

/// Has norms over images and volumes work on their input's own axes, so that its channels can stay last in memory. One
/// over many elements becomes a scale and a shift for each channel, and a multiply-add.
Graph rework_spatial_norms(Graph graph, const Bindings& typical);

/// Reads the sizes that depend on data back together, wherever they do not depend on each other.
Graph merge_readbacks(Graph graph);

/// Where only the rows that masks keep can reach an output, packs those at the front. It does so only if that spares
/// most of the graph's products some rows, and if they are many and average `least_flops`. No pass may follow it.
SpareRows skip_padding(Graph& graph, const Bindings& typical, double least_flops);

/// Merges the sum of a convolution and a 1x1 convolution into one Conv with a shortcut, where `accept` takes the pair.
Graph merge_shortcuts(Graph graph,
                      const std::function<bool(const Graph&, const Node& main, const Node& shortcut)>& accept);

}  // namespace ingot
