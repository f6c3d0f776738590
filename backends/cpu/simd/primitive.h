// The form of the interpreter's loops over dense arrays. Booleans are bytes holding 0 or 1.
#pragma once

#include <array>
#include <cstdint>

namespace ingot::cpu {

/// The most points in a block. A few registers of this size fit in the L1 cache, and one call serves all their lanes.
inline constexpr std::int64_t kBlockLanes = 1024;

using Arguments = const std::array<const void*, 3>&;
/// Computes out[i] from in[0][i], in[1][i]... `out` may be one of the arguments if it has their type.
using Primitive = void (*)(void* out, Arguments in, std::int64_t count);
/// Combines `count` values into `*total`, in an order that depends only on the count.
using Fold = void (*)(void* total, const void* values, std::int64_t count);

}  // namespace ingot::cpu
