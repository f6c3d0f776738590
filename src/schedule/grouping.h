// Fusion's decisions: which values are written to memory. Every other value is computed where it is read.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "schedule/analysis.h"
#include "schedule/layout.h"

namespace ingot {

/// What becomes of one node.
struct Role {
  /// Its results are in memory. Unless it is a source, one step computes them.
  bool stored = false;
  /// If it ends an epilogue: the node that the epilogue follows, then the nodes of the epilogue in order.
  std::vector<int> chain;
  /// A node of `chain` whose result the step stores too, or -1. That node `rides`, and has no step of its own.
  int passenger = -1;
  bool rides = false;
  /// A Concat that is assembled by writing each input into its slice.
  bool assembled = false;
  /// The assembled Concat in whose buffer it lives, or -1.
  int container = -1;
};

struct GroupingOptions {
  bool attention_makes_codes = false;
  std::span<const DType> stored;  ///< By node. Codes that a device cannot multiply are kept in a wider type.
  std::set<int> assembled;        ///< Concats that must be, whatever their inputs.
};

/// By node. Heavy operations and reductions first take the elementwise nodes that follow them as epilogues; the rest
/// are substituted into their reader if they have just one.
std::vector<Role> assign_roles(const Analysis& analysis, const std::vector<Layout>& layouts,
                               const GroupingOptions& options);

}  // namespace ingot
