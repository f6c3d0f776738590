// Fn::saturate as a Nest spells it. Any back end can run that, and one with an instruction for it can find it again.
#pragma once

#include <optional>

#include "ir/nest_builder.h"

namespace ingot {

Scalar saturate(Scalar x, DType to);

/// If instruction `index` ends what saturate() writes, the instruction that makes its `x`. Its `narrow_to` is the type.
std::optional<int> saturated_value(const Nest& nest, int index);

}  // namespace ingot
