// Which layers of a float model can run in 8 bits, and the model in which some do.
#pragma once

#include <map>
#include <vector>

#include "ir/graph.h"

namespace ingot {

/// The main graph's MatMul and Conv nodes with constant weights, but for convolutions of images, which gain nothing.
std::vector<int> quantisable_layers(const Graph& imported);

/// Quantises and dequantises input 0 of the layers that have a range, which is the largest magnitude to keep. `dtype`
/// is i8 or f8e4m3; what cannot be negative takes u8 in place of i8. Their weights are left to quantise_weights().
Graph quantise_activations(const Graph& imported, DType dtype, const std::map<int, float>& ranges);

}  // namespace ingot
