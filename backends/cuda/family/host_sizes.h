#pragma once

#include <utility>
#include <vector>

#include "plan/backend.h"

namespace ingot::cuda {

/// Symbols, and the formulas that they stand for.
using Definitions = std::vector<std::pair<Expr, Expr>>;
/// `symbols`, and the defined ones.
Bindings extended(const Bindings& symbols, const Definitions& definitions);

/// A task in which each deeply nested formula for a size has become a symbol, whose value the host works out.
///
/// A network's late layers have sizes that are long formulas in those of its input. Printed in full they can take NVRTC
/// minutes, and every thread would repeat their divisions.
class HostSizes {
 public:
  /// `original` must outlive this.
  explicit HostSizes(const Task& original);

  const Task& task() const { return changed_ ? *changed_ : original_; }
  const Definitions& definitions() const { return definitions_; }
  Bindings extend(const Bindings& symbols) const { return extended(symbols, definitions_); }

 private:
  Definitions definitions_;
  const Task& original_;
  std::optional<Task> changed_;
};

}  // namespace ingot::cuda
