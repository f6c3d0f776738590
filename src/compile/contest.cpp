#include "compile/contest.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/logging.h"
#include "base/timer.h"
#include "plan/text.h"

namespace ingot {
namespace {

// When all miss by less than this, the likely cause is a task that magnifies rounding errors on random data.
constexpr double kNarrowMiss = 0.02;

void warn_of_drop(const Tactic& tactic, std::string_view task, std::string_view why) {
  log(Severity::warning, "Dropped the tactic [{}] for {}: {}", text(tactic), task, why);
}

// Some faults leave a GPU unusable, and then every later tactic would take the blame.
void check_device_survived(const Workbench& workbench, const Contender& suspect, std::string_view task) {
  try {
    workbench.executor().synchronize(workbench.stream());
  } catch (const Error&) {
    fail(ErrorCode::device, "the device failed while running [{}] for {}: {}", text(suspect.tactic), task,
         suspect.fault->what());
  }
}

}  // namespace

bool Contender::compile(const Backend& backend, const Target& target) {
  const std::scoped_lock lock(mutex_);
  if (tried_) return !compile_error;
  try {
    code = backend.compile(task_, tactic, target);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::device) throw;  // A missing compiler is not this tactic's fault.
    compile_error = error;
    warn_of_drop(tactic, summary(task_), error.what());
  }
  tried_ = true;
  return !compile_error;
}

std::string Contest::name() const { return summary(problem.task, problem.symbols); }

void Contest::hold(Workbench& workbench, double budget, std::size_t workspace_limit) {
  constexpr double kLaunchLatency = 50, kPenalty = 1e9;
  log(Severity::verbose, "Timing {} tactics for {}", entrants.size(), name());
  double best = kNever;
  for (Entrant& entrant : entrants) {
    Contender& contender = *entrant.contender;
    if (contender.compile_error || contender.fault) continue;
    const Timer timer;
    Verdict verdict;
    try {
      verdict = trial->run({problem.task, contender.tactic, contender.code}, budget, 2 * best + kLaunchLatency);
    } catch (const Error& error) {
      contender.fault = error;
      warn_of_drop(contender.tactic, name(), error.what());
      check_device_survived(workbench, contender, name());
      continue;
    }
    entrant.error = verdict.error;
    if (!verdict.right) {
      const std::string why = fmt::format("its result is wrong, with a relative error of {:.2g}", verdict.error);
      if (verdict.error > kNarrowMiss) contender.fault.emplace(ErrorCode::device, why);
      warn_of_drop(contender.tactic, name(), why);
      continue;
    }
    entrant.microseconds = verdict.microseconds + (verdict.workspace_bytes > workspace_limit ? kPenalty : 0);
    best = std::min(best, entrant.microseconds);
    log(Severity::verbose, "  {:9.2f} us  error {:.1e}  {}  (tried in {:.0f} ms)", verdict.microseconds, verdict.error,
        text(contender.tactic), timer.milliseconds());
  }
  trial.reset();
}

std::vector<const Contest::Entrant*> Contest::ranking() const {
  std::vector<const Entrant*> ranked;
  for (const Entrant& entrant : entrants) {
    if (!entrant.contender->compile_error && !entrant.contender->fault) ranked.push_back(&entrant);
  }
  // Narrow misses have no time, so they come last, the closest first.
  std::ranges::stable_sort(ranked, {}, [](const Entrant* one) { return std::pair(one->microseconds, one->error); });
  return ranked;
}

void Contest::fail_without_winner() const {
  const Contender& first = *entrants.at(0).contender;
  const Error& error = first.compile_error ? *first.compile_error : *first.fault;
  if (error.code() == ErrorCode::out_of_memory) fail(error.code(), "cannot try {}: {}", name(), error.what());
  fail(ErrorCode::device, "no kernel works for {}. The first of {} was [{}]: {}", name(), entrants.size(),
       text(first.tactic), error.what());
}

}  // namespace ingot
