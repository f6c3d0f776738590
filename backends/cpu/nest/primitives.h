// The interpreter's arithmetic: loops over dense arrays. Booleans are bytes holding 0 or 1.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "ir/nest.h"

namespace ingot::cpu {

/// The most points in a block. A few registers of this size fit in the L1 cache, and one call serves all their lanes.
inline constexpr std::int64_t kBlockLanes = 1024;

using Arguments = const std::array<const void*, 3>&;
/// Computes out[i] from in[0][i], in[1][i]... `out` may be one of the arguments if it has their type.
using Primitive = void (*)(void* out, Arguments in, std::int64_t count);
/// Combines `count` values into `*total`, in an order that depends only on the count.
using Fold = void (*)(void* total, const void* values, std::int64_t count);
using Operation = std::function<std::remove_pointer_t<Primitive>>;
using Folding = std::function<std::remove_pointer_t<Fold>>;

/// Any function but a cast. `dtype` is that of the last operand.
Operation operation_of(Fn fn, DType dtype, DType result);
/// Between any two types, as they are stored.
Operation conversion_of(DType from, DType to);
Folding folding_of(Reduction reduction, DType dtype);

/// Of i64 arrays, as Expr defines them.
void floor_quotients(void* out, Arguments in, std::int64_t count);
void floor_remainders(void* out, Arguments in, std::int64_t count);

}  // namespace ingot::cpu
