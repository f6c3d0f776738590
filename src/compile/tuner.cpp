#include "compile/tuner.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/system.h"
#include "compile/progress.h"
#include "compile/timing_cache.h"
#include "compile/trial.h"
#include "plan/text.h"

namespace ingot {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Entrant {
  Tactic tactic;
  std::string code;
  std::string failure;  // Why it was dropped.
  double error = kInfinity;
};

// The choice of a tactic for all the routines that do one task.
struct Contest {
  Problem problem;
  std::string key;
  std::vector<Routine*> routines;
  std::vector<Entrant> entrants;
  bool timed = false;
  const Entrant* winner = nullptr;

  std::string name() const { return summary(problem.task, problem.symbols); }
};

// ---- Candidates

// Sizes that depend on data are not known at all, so any modest value serves.
std::int64_t typical_value(const Atom& symbol, const Bindings& typical) {
  constexpr std::int64_t kGuess = 64;
  const auto known = typical.find(symbol.id);
  return std::clamp(known != typical.end() ? known->second : kGuess, symbol.range.min, symbol.range.max);
}

// Guessed sizes may be ones that the model cannot have, at which a kernel could read out of bounds.
bool checks_hold(const Plan& plan, const Bindings& typical) {
  return std::ranges::all_of(plan.checks, [&](const Check& check) {
    return check.condition.substitute([&](const Atom& atom) { return Expr(typical_value(atom, typical)); }) != 0;
  });
}

// Keeps the families that INGOT_TACTICS names, if there are any here. Returns whether it has dropped something.
bool prefer_named_families(std::vector<Tactic>& tactics) {
  const char* names = std::getenv("INGOT_TACTICS");
  if (names == nullptr) return false;
  const auto unnamed = [list = fmt::format(",{},", names)](const Tactic& tactic) {
    return list.find("," + tactic.kernel + ",") == std::string::npos;
  };
  return !std::ranges::all_of(tactics, unnamed) && std::erase_if(tactics, unnamed) > 0;
}

class Tuner {
 public:
  Tuner(const BuildOptions& options, const Backend& backend, const Target& target, Executor* executor)
      : options_(options), backend_(backend), target_(target), executor_(executor), cache_(options.timing_cache) {}

  void tune(Plan& plan, const Bindings& typical) {
    in_phase(options_, "Listing kernels", [&] { enrol(plan, typical, executor_ != nullptr && options_.effort > 0); });
    compile_all();
    time_all();
    for (const Contest& contest : contests_) {
      for (Routine* routine : contest.routines) {
        routine->tactic = contest.winner->tactic;
        routine->code = contest.winner->code;
      }
    }
    cache_.save();
  }

 private:
  void enrol(Plan& plan, const Bindings& typical, bool may_time) {
    const bool sizes_are_valid = checks_hold(plan, typical);
    for (Routine& routine : plan.routines) {
      Problem problem{routine.task, {}};
      for (const Expr& symbol : symbols_of(routine.task)) {
        problem.symbols[symbol.atom()->id] = typical_value(*symbol.atom(), typical);
      }
      const std::string key = TimingCache::key(routine.task, problem.symbols, target_);
      const auto [entry, is_new] = by_key_.emplace(key, contests_.size());
      if (is_new) {
        const bool timed = may_time && (sizes_are_valid || problem.symbols.empty()) && Trial::is_possible(problem);
        invite(contests_.emplace_back(std::move(problem), key), timed);
      }
      contests_[entry->second].routines.push_back(&routine);
    }
    for (const Step& step : plan.steps) {
      for (const auto& body : step.bodies) enrol(*body, typical, may_time && sizes_are_valid);
    }
  }

  void invite(Contest& contest, bool may_time) const {
    const auto offers = [&](int effort) {
      return backend_.tactics(contest.problem.task, contest.problem.symbols, effort, target_);
    };
    std::vector<Tactic> tactics = offers(options_.effort);
    const std::string cached = cache_.find(contest.key);
    if (prefer_named_families(tactics)) {
      contest.key.clear();  // A forced choice neither comes from the cache nor goes there.
    } else if (!cached.empty()) {
      const auto is_cached = [&](const Tactic& tactic) { return text(tactic) == cached; };
      // It may have won at a higher effort than this build's.
      const std::vector<Tactic> all = std::ranges::any_of(tactics, is_cached) ? tactics : offers(kMaxEffort);
      if (const auto found = std::ranges::find_if(all, is_cached); found != all.end()) {
        tactics.insert(tactics.begin(), *found);
        may_time = false;
      }
    }
    contest.timed = may_time && tactics.size() > 1;
    for (Tactic& tactic : tactics) contest.entrants.push_back({std::move(tactic)});
  }

  // ---- Compiling

  // parallel_for() as a phase, whose progress is reported whenever this thread finishes a part.
  void in_parallel(std::string_view name, std::size_t count, const std::function<void(std::size_t)>& work) const {
    const Phase phase(options_, name, count);
    const std::thread::id builder = std::this_thread::get_id();
    std::atomic<std::size_t> done = 0;
    parallel_for(count, [&](std::size_t i) {
      work(i);
      ++done;
      if (std::this_thread::get_id() == builder) phase.report(done);
    });
    phase.finish();
  }

  static void drop(const Contest& contest, Entrant& entrant, std::string why) {
    log(Severity::warning, "Dropped the tactic [{}] for {}: {}", text(entrant.tactic), contest.name(), why);
    entrant.failure = std::move(why);
  }

  [[noreturn]] static void no_winner(const Contest& contest) {
    const Entrant& first = contest.entrants.at(0);
    fail(ErrorCode::device, "no kernel works for {}. The first of {} was [{}]: {}", contest.name(),
         contest.entrants.size(), text(first.tactic), first.failure);
  }

  bool compile(const Contest& contest, Entrant& entrant) const {
    try {
      entrant.code = backend_.compile(contest.problem.task, entrant.tactic, target_);
      return true;
    } catch (const Error& error) {
      // A missing compiler is not this tactic's fault.
      if (error.code() == ErrorCode::device) throw;
      drop(contest, entrant, error.what());
      return false;
    }
  }

  void take_first_that_compiles(Contest& contest) const {
    const auto first =
        std::ranges::find_if(contest.entrants, [&](Entrant& entrant) { return compile(contest, entrant); });
    if (first == contest.entrants.end()) no_winner(contest);
    contest.winner = &*first;
  }

  void compile_all() {
    // The timed ones are the slow ones to compile, and go first so that all cores finish together.
    std::vector<std::function<void()>> jobs;
    for (Contest& contest : contests_) {
      if (!contest.timed) continue;
      for (Entrant& entrant : contest.entrants) jobs.emplace_back([&] { compile(contest, entrant); });
    }
    for (Contest& contest : contests_) {
      if (!contest.timed) jobs.emplace_back([&] { take_first_that_compiles(contest); });
    }
    log(Severity::verbose, "Compiling {} kernels for {} tasks", jobs.size(), contests_.size());
    in_parallel("Compiling kernels", jobs.size(), [&](std::size_t i) { jobs[i](); });
  }

  // ---- Timing

  void time_all() {
    std::vector<Contest*> timed;
    std::vector<Problem> problems;
    for (Contest& contest : contests_) {
      if (!contest.timed) continue;
      timed.push_back(&contest);
      problems.push_back(contest.problem);
    }
    if (timed.empty()) return;

    std::shared_ptr<Workbench> workbench;
    in_phase(options_, "Generating test data", [&] { workbench = std::make_shared<Workbench>(*executor_, problems); });
    std::vector<std::optional<Trial>> trials(timed.size());
    in_parallel("Computing references", timed.size(),
                [&](std::size_t i) { trials[i].emplace(problems[i], workbench); });

    const Phase phase(options_, "Timing kernels", timed.size());
    for (std::size_t i = 0; i < timed.size(); ++i) {
      decide(*timed[i], *trials[i], *workbench);
      phase.report(i + 1);
    }
    phase.finish();
  }

  std::optional<Verdict> attempt(const Contest& contest, Entrant& entrant, const Trial& trial, Workbench& workbench,
                                 double best) const {
    constexpr double kMicrosecondsPerEffort = 500, kLaunchLatency = 50;
    try {
      return trial.run({contest.problem.task, entrant.tactic, entrant.code}, kMicrosecondsPerEffort * options_.effort,
                       2 * best + kLaunchLatency);
    } catch (const Error& error) {
      drop(contest, entrant, error.what());
    }
    // Some faults leave a GPU unusable, and then every later tactic would take the blame.
    try {
      const auto entered = executor_->enter();
      executor_->synchronize(workbench.stream());
    } catch (const Error&) {
      fail(ErrorCode::device, "the device failed while running [{}] for {}: {}", text(entrant.tactic), contest.name(),
           entrant.failure);
    }
    return std::nullopt;
  }

  // When all miss narrowly, the likely cause is a task that magnifies rounding errors on random data.
  static void settle_for_closest(Contest& contest) {
    constexpr double kNarrowMiss = 0.02;
    contest.winner = &*std::ranges::min_element(contest.entrants, {}, &Entrant::error);
    if (contest.winner->error > kNarrowMiss) no_winner(contest);
    log(Severity::warning, "No tactic for {} is within tolerance. Using the closest, [{}].", contest.name(),
        text(contest.winner->tactic));
  }

  void decide(Contest& contest, const Trial& trial, Workbench& workbench) {
    log(Severity::verbose, "Timing {} tactics for {}", contest.entrants.size(), contest.name());
    double best = kInfinity;
    for (Entrant& entrant : contest.entrants) {
      if (!entrant.failure.empty()) continue;
      const std::optional<Verdict> verdict = attempt(contest, entrant, trial, workbench, best);
      if (!verdict) continue;
      entrant.error = verdict->error;
      if (!verdict->right) {
        drop(contest, entrant, fmt::format("its result is wrong, with a relative error of {:.2g}", verdict->error));
        continue;
      }
      log(Severity::verbose, "  {:9.2f} us  error {:.1e}  {}", verdict->microseconds, verdict->error,
          text(entrant.tactic));
      if (verdict->microseconds >= best) continue;
      best = verdict->microseconds;
      contest.winner = &entrant;
    }
    if (contest.winner == nullptr) return settle_for_closest(contest);
    log(Severity::verbose, "Chose [{}] at {:.2f} us for {}", text(contest.winner->tactic), best, contest.name());
    if (!contest.key.empty()) cache_.add(contest.key, contest.winner->tactic);
  }

  const BuildOptions& options_;
  const Backend& backend_;
  const Target& target_;
  Executor* executor_;
  TimingCache cache_;
  std::vector<Contest> contests_;
  std::map<std::string, std::size_t> by_key_;
};

}  // namespace

void tune(Plan& plan, const Bindings& typical, const BuildOptions& options, const Backend& backend,
          const Target& target, Executor* executor) {
  const auto entered = executor != nullptr ? executor->enter() : nullptr;
  Tuner(options, backend, target, executor).tune(plan, typical);
}

}  // namespace ingot
