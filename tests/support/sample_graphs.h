// Small graphs that between them use everything the runtime does, and the means to run them.
#pragma once

#include <span>
#include <vector>

#include "format/codec.h"
#include "ingot/engine.h"

namespace ingot::test {

/// y [batch, 32] = tanh(x w) / its row's norm + x, for x [batch, 32]. Several steps, with scratch and weights.
Graph layer_graph();
/// y [n, 4] = rows `ids` (i64 [n]) of a table of 10, from the node "lookup".
Graph lookup_graph();
/// y [count] = twice the positive elements of x [n], found by the node "positive".
Graph filter_graph();
/// y = x + 1 if `flag` (boolean []), and otherwise x [n] twice over.
Graph branch_graph();
/// Starting from x [n], each of `trips` (i64 []) trips appends the trip number. `sums` stacks the sum after each.
Graph loop_graph();
/// y [2] = op::Draws.
Graph draws_graph();

/// Seeded values between -1 and 1.
Tensor floats(const Extents& shape, unsigned seed = 1);
Tensor integers(const Extents& shape, const std::vector<std::int64_t>& values, DType dtype = DType::i64);

/// Of an f32 tensor on any device.
std::vector<float> elements(const Tensor& tensor);

/// Expects `actual`, on any device, to be what the reference evaluator makes of the inputs.
void expect_outputs(const Graph& graph, const std::vector<Tensor>& inputs, const std::vector<Tensor>& actual);

/// An engine file with no plans, as if from a machine unlike any other.
std::vector<std::byte> foreign_engine(const Graph& graph, const std::vector<Profile>& profiles = {},
                                      const std::string& backend = "cpu");
Engine engine_of(const Graph& graph, Device device, const std::vector<Profile>& profiles = {});

}  // namespace ingot::test
