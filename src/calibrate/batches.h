// Samples as they come, regrouped into batches that a model takes.
#pragma once

#include "ingot/options.h"
#include "ir/graph.h"

namespace ingot {

/// Host tensors, in the order and the types of the graph's inputs. They last for one call.
using UseBatch = std::function<void(const std::vector<Tensor>&)>;

/// A batch with fewer rows than the model or `profile` needs is made up from the next ones, and at the end by repeating
/// its own. Returns how many rows the samples had. Throws if they do not suit the graph, or if there are none.
std::int64_t for_each_batch(const Samples& samples, const Graph& graph, const Profile& profile, const UseBatch& use);

}  // namespace ingot
