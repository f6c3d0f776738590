// A few channels of a transformer's activations are tens of times the rest, which then get only a few of INT8's steps.
// Smoothing shrinks those channels just before they are rounded, and enlarges the weights that read them.
#pragma once

#include <set>

#include "calibrate/layers.h"

namespace ingot {

/// The wide inputs of dense layers, wherever no other layer shares their names.
std::set<ValueId> smoothable_tensors(const Graph& graph, std::span<const NamedLayer> layers);

/// What Ranges call the channels that do not stand out. A tensor is smoothed only if they have it.
std::string other_channels_name(const std::string& tensor);

/// Given the largest magnitude in each channel, adds those that stand out to `ranges`, if there are any.
void note_outliers(const std::string& tensor, std::span<const float> channels, Ranges& ranges);

/// The same model, in which the INT8 layers of `info` read those tensors smoothed. Their own ranges still hold.
Imported smoothed(const Imported& imported, const QuantisationInfo& info);

}  // namespace ingot
