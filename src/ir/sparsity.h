// The 2:4 pattern: of each four neighbours along an axis, at most two are not zero.
#pragma once

#include "ir/task.h"

namespace ingot {

/// The axis of input channels in the weights of a MatMul or Conv, if a kernel could gain from the pattern along it.
std::optional<int> sparsifiable_axis(const Op& layer, const Shape& weights);

/// Whether the operand's sparse_axis tells the truth about `buffer`. Its sizes must be constant.
bool is_two_of_four(const Operand& weights, const void* buffer);
/// Makes it so, by zeroing the two smallest of each four. Of equals, the earlier ones stay.
void make_two_of_four(const Operand& weights, void* buffer);

/// The operand that covers a tensor, with that sparse_axis.
Operand sparse_along(const Tensor& tensor, int axis);

}  // namespace ingot
