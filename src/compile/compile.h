// The pipeline from an imported graph to plans.
#pragma once

#include "ingot/options.h"
#include "plan/backend.h"
#include "plan/profile.h"

namespace ingot {

/// The graph that an engine stores, from which a plan for any target can be made. `quantises_weights` is for the result
/// of quantise_activations(), and leaves out the sorted `float_layers`.
Graph make_portable(const Graph& imported, Precision precision, std::span<const std::string> fp32_nodes = {},
                    bool quantises_weights = false, std::span<const std::string> float_layers = {},
                    Sparsity sparsity = Sparsity::disable);

/// Steps, buffers and tasks, with no tactics chosen yet. It needs no device.
Plan make_plan(const Graph& portable, const SymbolProfile& profile, const BuildOptions& options, const Backend& backend,
               const Target& target);

}  // namespace ingot
