// The meaning of each operation as a Nest.
#pragma once

#include <span>

#include "ir/graph.h"
#include "ir/task.h"

namespace ingot {

/// For Dims, views, loops, MatMul and Conv. Slots are the node's inputs and results.
///
/// Dims, views, Map, Concat, Pad and Gather give an elementwise Nest: its axes are the result's, and it is one stage
/// with no inner axes that ends in its only store, unguarded and at those axes. Reduce, Pool, MatMul and Conv also have
/// the result's axes. Softmax and Norm run over the other axes, and store in their last stage.
Nest lower(const Op& op, std::span<const Type> inputs, std::span<const Type> results);

/// The same work with no anchor: a MatMul or Conv and its epilogue as one Nest. It is every back end's last resort.
Task without_anchor(const Task& task);

}  // namespace ingot
