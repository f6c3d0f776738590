#pragma once

#include <span>

#include "plan/stopwatch.h"

namespace ingot {

/// One kernel step of a run, ready to be launched.
struct ReadyStep {
  const Plan& plan;
  const Step& step;
  const Tactic& tactic;
  const Bindings& symbols;
  std::span<void* const> addresses;   ///< Of each of the plan's buffers, on the device. A constant's may be null.
  std::span<const Tensor> constants;  ///< On the host.
  Executor& executor;
  Handle stream;
  Stopwatch::Work launch;

  const Task& task() const { return plan.routines[step.routine].task; }
};

/// Takes a run one step at a time, to time or inspect it. A Loop is one host step, and an If is the steps of its
/// branch.
class Observer {
 public:
  virtual ~Observer() = default;
  /// Must launch the step, and more than once only if it is repeatable.
  virtual void run(const ReadyStep& ready) = 0;
  virtual void host_step_took(const Plan& /*plan*/, const Step& /*step*/, double /*milliseconds*/) {}
};

}  // namespace ingot
