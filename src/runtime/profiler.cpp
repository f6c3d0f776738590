#include "runtime/profiler.h"

#include <fmt/format.h>

#include "plan/text.h"

namespace ingot {

void Profiler::run(const ReadyStep& ready) {
  constexpr double kMicrosecondsPerStep = 1500;
  const Task& task = ready.task();
  const Stopwatch stopwatch(ready.executor, ready.stream);
  const double microseconds =
      is_repeatable(task) ? stopwatch.steady(ready.launch, kMicrosecondsPerStep) : stopwatch.once(ready.launch);
  const Cost cost = cost_of(task, ready.symbols);
  timings.push_back({name_of(ready.plan, ready.step),
                     fmt::format("{} [{}]", summary(task, ready.symbols), text(ready.tactic)), ready.step.origins,
                     microseconds / 1000, ready.executor.floor_microseconds(task, cost) / 1000, cost.flops,
                     cost.bytes});
}

void Profiler::host_step_took(const Plan& plan, const Step& step, double milliseconds) {
  timings.push_back({name_of(plan, step), summary(plan, step), step.origins, milliseconds});
}

}  // namespace ingot
