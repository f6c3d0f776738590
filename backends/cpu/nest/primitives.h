// The interpreter's arithmetic.
#pragma once

#include <functional>

#include "cpu/simd/primitive.h"
#include "ir/nest.h"

namespace ingot::cpu {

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
