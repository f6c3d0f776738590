// Channels of one tensor can differ a hundredfold in size, with the largest weights on the smallest. One scale then
// rounds both badly. Between two convolutions a channel's size is free, so it is moved between values and weights.
#pragma once

#include <set>

#include "calibrate/layers.h"

namespace ingot {

/// The tensors that come from a convolution through ReLUs and max pools alone, and that only convolutions read.
std::set<ValueId> equalisable_tensors(const Graph& graph, std::span<const NamedLayer> layers);

/// What Ranges call one channel of a tensor.
std::string channel_name(const std::string& tensor, std::size_t channel);

/// The same model, with those tensors evened out that have a range for each channel. Their own ranges still hold.
Imported equalised(const Imported& imported, const Ranges& ranges);

}  // namespace ingot
