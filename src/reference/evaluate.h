// A scalar evaluator: slow and plain, the oracle for every back end and the constant folder.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "ir/task.h"

namespace ingot::reference {

/// Runs one node of any kind on host tensors. BindDims, If and Loop add to `symbols`. Throws on an index out of range.
std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs, std::span<const Type> results,
                             Bindings& symbols);
/// Binds the symbols of the inputs, tests the graph's checks and runs it.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, Bindings symbols = {});

/// Runs a task over the host buffers of its inputs and then its outputs. Returns false if an index was out of range.
bool run(const Task& task, std::span<void* const> buffers, const Bindings& symbols);

/// One element that a task writes.
struct Sample {
  int slot;
  std::int64_t address;  ///< In elements from the start of the buffer.
  Number value;          ///< Rounded to the output's type.
};

/// What the task would store at about `count` seeded points of its parallel axes, the first and last among them. It
/// checks a kernel at a size where run() would take minutes. They come in order of slot and address. An element that
/// several points store to, as in a scatter, comes with each value that it may be left with.
/// One that is reloaded before it is stored reads as all ones. With a `noise_seed`, each FP32 result is moved by a few
/// units in its last place, which shows how far rounding alone can take the values.
std::vector<Sample> sample(const Task& task, std::span<const void* const> inputs, const Bindings& symbols, int count,
                           std::optional<unsigned> noise_seed = {});

}  // namespace ingot::reference
