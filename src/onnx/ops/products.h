// The products that the quantised and fused operators are built on.
#pragma once

#include "onnx/rule/node_context.h"

namespace ingot::importer {

/// NumPy's matmul, in which either side may be a vector.
Value matrix_product(Value a, Value b);
/// The convolution that the node's attributes describe.
Value convolve(NodeContext& n, Value x, Value weights);
/// The node's strides, dilations and pads, for a window of `size` over `extents`.
op::Window read_window(NodeContext& n, Ints size, const Shape& extents);
/// The node's kernel_shape, which must be that of `weights` if it is given.
Ints kernel_size(NodeContext& n, Value weights);
/// How many places a window takes along one axis of this extent.
Expr window_count(const op::Window& window, int axis, const Expr& extent);

}  // namespace ingot::importer
