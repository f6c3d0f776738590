// Which layers of a float model can run in 8 bits, and the model in which some do.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "ir/builder.h"

namespace ingot {

/// What `x` becomes on the way to codes for magnitudes up to `range`, and back.
Value rounded_to_codes(Value x, DType dtype, float range);

/// The main graph's MatMul and Conv nodes with constant weights, but for convolutions of images, which gain nothing.
std::vector<int> quantisable_layers(const Graph& imported);

/// The convolutions of images that come as 8 bits, in one of `inputs`. They need no range, only rounded weights.
std::vector<int> layers_of_8_bit_images(const Graph& imported, const std::set<ValueId>& inputs);

/// By node: what its first result is quantised to. What cannot be negative takes u8 in place of i8.
std::vector<DType> code_types(const Graph& imported, DType dtype);

/// Quantises and dequantises input 0 of the layers that have a range, which is the largest magnitude to keep. `dtype`
/// is i8 or f8e4m3. Their weights are left to quantise_weights(). With i4, only those layers' weights are quantised.
Graph quantise_activations(const Graph& imported, DType dtype, const std::map<int, float>& ranges);

/// The type of the codes that each of those layers then reads.
std::map<int, DType> types_of_layers(const Graph& imported, DType dtype, const std::map<int, float>& ranges);

/// As quantise_activations(), with a last input, an i32 scalar, that says which one of those layers is quantised in
/// each run.
Graph quantise_one_layer_at_a_time(Graph imported, DType dtype, const std::map<int, float>& ranges);

}  // namespace ingot
