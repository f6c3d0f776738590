#pragma once

#include <vector>

#include "ingot/engine.h"
#include "runtime/observer.h"

namespace ingot {

/// Times each step as it runs in the middle of a graph, so that the latency of a launch hides nothing.
struct Profiler final : Observer {
  void run(const ReadyStep& ready) override;
  void host_step_took(const Plan& plan, const Step& step, double milliseconds) override;

  std::vector<StepTiming> timings;
};

}  // namespace ingot
