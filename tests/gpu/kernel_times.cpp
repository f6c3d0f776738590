// Times every worthwhile candidate on layers of real networks, beside its estimate and the layer's floor.
#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "base/system.h"
#include "conformance/runner/workers.h"
#include "cuda/backend.h"
#include "cuda/families/nest/nest.h"
#include "cuda/select/choice.h"
#include "gpu/kernel_check.h"
#include "tune/trial.h"

namespace ingot::test {
namespace {

using conformance::Outcome;

Task heavy_task(const KernelCase& one) {
  const Plan plan = one.plan(cuda::backend(), shared_executor().target());
  return std::ranges::find_if(plan.routines, [](const Routine& routine) { return routine.task.anchor.has_value(); })
      ->task;
}

struct Entrant {
  cuda::Candidate candidate;
  Routine routine;
  Verdict verdict;
};

std::vector<Entrant> compile_entrants(const Task& task) {
  const Target& target = shared_executor().target();
  std::vector<Entrant> all;
  for (const cuda::Family* family : cuda::families()) {
    std::vector<cuda::Candidate> own = best_first(family->offer(task, {}, target));
    own.resize(std::min<std::size_t>(own.size(), family == &cuda::kNest ? 1 : kernel_flags().most));
    for (const cuda::Candidate& candidate : own) all.push_back({candidate, {task, candidate.tactic}});
  }
  parallel_for(all.size(), [&](std::size_t i) {
    all[i].routine.code = cuda::backend().compile(task, all[i].routine.tactic, target);
  });
  return all;
}

void time_case(const KernelCase& one) {
  constexpr double kBudget = 2000, kFlops = 800e6, kBytes = 3e6;  // The speeds are an H100's, in a microsecond.
  const Task task = heavy_task(one);
  const Cost cost = cost_of(task, {});
  const Trial trial(task, {}, shared_executor());
  std::vector<Entrant> all = compile_entrants(task);
  for (Entrant& entrant : all) entrant.verdict = trial.run(entrant.routine, kBudget);
  std::ranges::stable_sort(all, {}, [](const Entrant& entrant) { return entrant.verdict.microseconds; });
  fmt::print("{}: floor {:.1f} us\n", one.name, std::max(cost.flops / kFlops, cost.bytes / kBytes));
  for (const auto& [candidate, routine, verdict] : all) {
    fmt::print("  {:>8} (guess {:.1f}) {}\n", verdict.right ? fmt::format("{:.2f}", verdict.microseconds) : "WRONG",
               candidate.microseconds, text(routine.tactic));
  }
  std::fflush(stdout);
}

}  // namespace

int time_kernels(const std::string& pattern) {
  constexpr unsigned kSeconds = 30;
  std::vector<KernelCase> cases = timed_cases();
  std::erase_if(cases, [regex = std::regex(pattern)](const KernelCase& one) { return !regex_search(one.name, regex); });
  if (cases.empty()) {
    fmt::print("No case matches '{}'.\n", pattern);
    return 1;
  }
  const auto for_each_case = [&](int jobs, const std::function<void(const KernelCase&)>& work) {
    const auto run = [&](int i) -> conformance::Result {
      try {
        work(cases[i]);
        return conformance::Result{Outcome::passed};
      } catch (const std::exception& error) {
        return {Outcome::failed, error.what()};
      }
    };
    const auto report = [&](int i, const conformance::Result& result) {
      if (result.outcome != Outcome::passed) fmt::print(stderr, "{} FAILED: {}\n", cases[i].name, result.detail);
    };
    return conformance::run_in_workers({static_cast<int>(cases.size()), run, report}, jobs, kSeconds);
  };
  // Compiling is parallel and fills the disk cache. Timing has the GPU to itself.
  for_each_case(std::min(kernel_flags().jobs, 4), [](const KernelCase& one) { compile_entrants(heavy_task(one)); });
  return static_cast<int>(std::ssize(cases) - std::ranges::count(for_each_case(1, time_case), Outcome::passed));
}

}  // namespace ingot::test
