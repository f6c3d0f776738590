// The graph that an engine stores, from its model and what it records of its quantisation.
#pragma once

#include "format/codec.h"
#include "onnx/import.h"

namespace ingot {

/// A range is this many steps of a symmetric i8.
inline constexpr double kStepsInRange = 127;

/// So that a cache gives the very same engine as its samples did.
inline double as_cached(double range) { return static_cast<float>(range / kStepsInRange) * kStepsInRange; }

using CodesByName = std::map<std::string, QuantisationInfo::Codes>;

/// For the model's coded ports. Throws if one has no scale.
CodesByName codes_of_ports(const Imported& imported, const QuantisationInfo& info);
/// The graph that takes and gives these inputs and outputs as i8.
Graph with_coded_ports(const Graph& graph, const CodesByName& codes);

Graph portable_graph(const Imported& imported, const Model& model);

}  // namespace ingot
