#include "tune/contest.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"
#include "base/logging.h"
#include "base/timer.h"
#include "plan/text.h"

namespace ingot {
namespace {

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

bool checks_strictly() {
  const char* value = std::getenv("INGOT_CHECK_KERNELS");
  return value != nullptr && std::string_view(value) == "1";
}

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

void Contest::prepare_trial(const std::shared_ptr<Workbench>& workbench, const Bindings& given) {
  Problem smallest = problem;
  for (const Expr& symbol : symbols_of(problem.task)) {
    const int id = symbol.atom()->id;
    if (!given.contains(id))
      smallest.symbols[id] = std::min(problem.symbols[id], std::max<std::int64_t>(symbol.range().min, 1));
  }
  for (const Problem* each : {&problem, &smallest}) {
    try {
      if (!trial && Trial::is_possible(*each)) trial.emplace(*each, workbench);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::internal || smallest.symbols == problem.symbols) throw;
    }
  }
}

std::optional<Verdict> Contest::judge(Contender& contender, const Workbench& workbench, double budget,
                                      double hopeless) const {
  if (contender.compile_error || contender.fault) return std::nullopt;
  try {
    const Verdict verdict = trial->run({problem.task, contender.tactic, contender.code}, budget, hopeless);
    if (verdict.right) return verdict;
    contender.fault.emplace(ErrorCode::device,
                            fmt::format("its result is wrong, with a relative error of {:.2g}", verdict.error));
  } catch (const Error& error) {
    contender.fault = error;
  }
  warn_of_drop(contender.tactic, name(), contender.fault->what());
  check_device_survived(workbench, contender, name());
  if (checks_strictly() && contender.fault->code() != ErrorCode::out_of_memory) {
    fail(ErrorCode::internal, "[{}] failed its check for {}: {}", text(contender.tactic), name(),
         contender.fault->what());
  }
  return std::nullopt;
}

void Contest::hold(const Workbench& workbench, double budget, std::size_t workspace_limit) {
  constexpr double kLaunchLatency = 50, kPenalty = 1e9;
  log(Severity::verbose, "Timing {} tactics for {}", entrants.size(), name());
  double best = kNever;
  for (Entrant& entrant : entrants) {
    const Timer timer;
    const std::optional<Verdict> verdict = judge(*entrant.contender, workbench, budget, 2 * best + kLaunchLatency);
    if (!verdict) continue;
    entrant.passed = true;
    entrant.microseconds = verdict->microseconds + (verdict->workspace_bytes > workspace_limit ? kPenalty : 0);
    best = std::min(best, entrant.microseconds);
    log(Severity::verbose, "  {:9.2f} us  error {:.1e}  {}  (tried in {:.0f} ms)", verdict->microseconds,
        verdict->error, text(entrant.contender->tactic), timer.milliseconds());
  }
}

void Contest::settle(const Backend& backend, const Target& target, const Workbench* workbench) {
  for (Entrant& entrant : entrants) {
    Contender& contender = *entrant.contender;
    if (contender.fault || !contender.compile(backend, target)) continue;
    entrant.passed = trial && judge(contender, *workbench, 0, kNever);
    if (entrant.passed || !trial) return;
  }
}

std::vector<const Contest::Entrant*> Contest::ranking() const {
  std::vector<const Entrant*> ranked;
  for (const Entrant& entrant : entrants) {
    const Contender& contender = *entrant.contender;
    if (!contender.compile_error && !contender.fault && (entrant.passed || !checked)) ranked.push_back(&entrant);
  }
  std::ranges::stable_sort(ranked, {}, &Entrant::microseconds);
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
