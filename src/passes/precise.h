// Networks tolerate rounding in their activations, but not in positions, angles, indices and coordinates. At 6,000,
// FP16 and TF32 count in fours.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace ingot {

/// Homogeneous coordinates and the corners of a box have no more numbers than this.
inline constexpr std::int64_t kMostCoordinates = 4;

/// What a node needs in full FP32, whatever precision the build allows.
enum class Precise : std::uint8_t {
  nothing,
  result,
  product,  ///< A MatMul's or Conv's operands too: not 16 bits, 8 bits or TF32.
};

/// By node, for one level of a graph. Layers still multiply in the narrow type, even where their result is precise.
std::vector<Precise> find_precise(const Graph& graph);

}  // namespace ingot
