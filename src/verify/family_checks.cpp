#include "verify/family_checks.h"

#include <fmt/format.h>

#include <ranges>
#include <set>

#include "base/system.h"
#include "compile/compile.h"
#include "ingot/error.h"
#include "plan/text.h"
#include "schedule/bypasses.h"
#include "schedule/pairs.h"
#include "tune/trial.h"
#include "tune/tuner.h"
#include "verify/sample_layers.h"

namespace ingot {
namespace {

/// With all the pairs and bypasses that have kernels, whether or not they would be faster.
std::vector<Routine> routines_of(const SampleLayer& layer, const Backend& backend, const Target& target) {
  const Graph graph = make_portable(layer.graph, layer.precision, {}, layer.is_quantised);
  Plan plan =
      make_plan(graph, {},
                {.device = Device::cpu(), .precision = layer.precision, .tf32 = layer.tf32, .sparsity = layer.sparsity},
                backend, target);
  Plan bypassed = plan;
  add_bypasses(bypassed, backend, target);
  add_possible_pairs(plan, [&](const Task& task) { return backend.estimate(task, {}, target); });
  std::ranges::move(bypassed.routines, std::back_inserter(plan.routines));
  return plan.routines;
}

/// Why it failed, or nothing.
std::string fault_of(const std::function<Verdict()>& attempt) {
  try {
    const Verdict verdict = attempt();
    return verdict.right ? "" : fmt::format("its error is {:.2g}", verdict.error);
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

std::vector<Routine> routines_to_check(const Backend& backend, const Target& target) {
  std::vector<Routine> all;
  std::set<std::pair<std::string, std::string>> seen;
  for (const SampleLayer& layer : sample_layers()) {
    for (const Routine& routine : routines_of(layer, backend, target)) {
      const std::string task = text(routine.task);
      for (const Tactic& tactic : backend.tactics(routine.task, {}, kMaxEffort, target)) {
        if (seen.emplace(task, tactic.kernel).second) all.push_back({routine.task, tactic});
      }
    }
  }
  return all;
}

std::vector<FamilyCheck> check_families(const Backend& backend, Executor& executor) {
  const auto entered = executor.enter();
  std::vector<Routine> routines = routines_to_check(backend, executor.target());
  std::vector<Problem> problems;
  for (const Routine& routine : routines) problems.push_back({routine.task, {}});
  const auto workbench = std::make_shared<Workbench>(executor, problems);

  std::vector<std::optional<Trial>> trials(routines.size());
  std::vector<std::string> faults(routines.size());
  parallel_for(routines.size(), [&](std::size_t i) {
    faults[i] = fault_of([&] {
      routines[i].code = backend.compile(routines[i].task, routines[i].tactic, executor.target());
      trials[i].emplace(problems[i], workbench);
      return Verdict{.right = true};
    });
  });

  std::map<std::string, FamilyCheck> checks;
  for (std::size_t i = 0; const Routine& routine : routines) {
    const std::string fault = trials[i] ? fault_of([&] { return trials[i]->run(routine); }) : faults[i];
    FamilyCheck& check = checks.try_emplace(routine.tactic.kernel, routine.tactic.kernel).first->second;
    ++check.kernels;
    if (!fault.empty())
      check.faults.push_back(fmt::format("[{}] for {}: {}", text(routine.tactic), summary(routine.task), fault));
    ++i;
  }
  const auto all = std::views::values(checks);
  return {all.begin(), all.end()};
}

}  // namespace ingot
