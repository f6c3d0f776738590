#pragma once

#include <map>
#include <memory>

#include "plan/backend.h"

namespace ingot::cuda {

/// A task in which each deeply nested formula for a size has become a symbol, whose value the host works out.
///
/// A network's late layers have sizes that are long formulas in those of its input. Printed in full they can take NVRTC
/// minutes, and every thread would repeat their divisions.
class HostSizes {
 public:
  /// `original` must outlive this.
  explicit HostSizes(const Task& original);

  const Task& task() const { return changed_ ? *changed_ : original_; }
  /// `symbols`, and the new ones.
  Bindings extend(const Bindings& symbols) const;

  /// A kernel for `original`, from the one that `load` makes for its task().
  static std::unique_ptr<Kernel> adapt(const Task& original,
                                       const std::function<std::unique_ptr<Kernel>(const Task&)>& load);

 private:
  std::map<int, Expr> formulas_;  // By the new symbol's id.
  const Task& original_;
  std::optional<Task> changed_;
};

}  // namespace ingot::cuda
