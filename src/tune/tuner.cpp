#include "tune/tuner.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <list>
#include <numeric>

#include "base/background.h"
#include "base/progress.h"
#include "plan/memory.h"
#include "plan/text.h"
#include "schedule/bypasses.h"
#include "schedule/pairs.h"
#include "tune/branches.h"
#include "tune/efforts.h"
#include "tune/rehearsal.h"
#include "tune/subject.h"
#include "tune/timing_cache.h"
#include "tune/tuning_sizes.h"

namespace ingot {
namespace {

constexpr int kEffortToRehearse = 3;
// In the timing cache, the winner for a pair whose parts are faster on their own.
constexpr const char* kApart = "apart";

// Keeps the families that INGOT_TACTICS names, if there are any here. Returns whether it has dropped something.
bool prefer_named_families(std::vector<Tactic>& tactics) {
  const char* names = std::getenv("INGOT_TACTICS");
  if (names == nullptr) return false;
  const auto unnamed = [list = fmt::format(",{},", names)](const Tactic& tactic) {
    return list.find("," + tactic.kernel + ",") == std::string::npos;
  };
  return !std::ranges::all_of(tactics, unnamed) && std::erase_if(tactics, unnamed) > 0;
}

// A profile's largest shapes are often only a generous bound, which the device could not hold.
bool is_affordable(const Problem& problem) {
  constexpr double kMostBytes = 1 << 30;
  return cost_of(problem.task, problem.symbols).bytes <= kMostBytes;
}

class Tuner {
 public:
  Tuner(const BuildOptions& options, const Backend& backend, const Target& target, Executor* executor,
        TimingCache& cache)
      : options_(options), backend_(backend), target_(target), executor_(executor), cache_(cache) {}

  void tune(Plan& plan, const Bindings& typical) {
    const bool may_time = executor_ != nullptr && options_.effort > 0;
    // A CPU kernel divides its work anew for each shape, so it needs no variants.
    const bool on_gpu = may_time && !is_host(*executor_);
    Pairs undecided;
    in_phase(options_, "Listing kernels", [&] {
      join_untimed_pairs(plan, typical, on_gpu);
      if (on_gpu) undecided = add_pairs_to_time(plan, typical);
      enrol(plan, typical, may_time || (executor_ != nullptr && checks_strictly()), true);
      if (!on_gpu) return;
      for (const Bindings& size : further_sizes(plan, typical)) enrol(plan, size, true, false);
    });
    compile_and_time(typical);
    for (Subject& subject : subjects_) choose_winners(subject);
    std::erase_if(undecided,
                  [&](const auto& pair) { return !keeps_together(subject_of(plan.routines[pair.second].task)); });
    join_pairs(plan, undecided);
    if (target_.backend != "cpu") open_lanes(plan, typical, estimate_at(typical));
    if (on_gpu && options_.effort >= kEffortToRehearse) hold_final(plan, typical);
    for (const Subject& subject : subjects_) remember_winners(subject);
    cache_.save();
    conclude(plan);
  }

  // For a plan that is tuned, so that its pairs are settled.
  void tune_bypasses(Plan& plan, const Bindings& typical) {
    enrol_bypasses(plan, typical, executor_ != nullptr && (options_.effort > 0 || checks_strictly()));
    if (subjects_.empty()) return;
    compile_and_time(typical);
    for (Subject& subject : subjects_) choose_winners(subject);
    conclude_bypasses(plan);
  }

 private:
  // ---- Pairs

  Microseconds estimate_at(const Bindings& size) const {
    return [this, &size](const Task& task) { return backend_.estimate(task, problem_at(task, size).symbols, target_); };
  }

  // A winner under a limit on workspace says nothing of a build with another.
  std::string key_of(const Problem& problem) const {
    const std::string key = TimingCache::key(problem.task, problem.symbols, target_);
    return options_.workspace_limit ? fmt::format("{}<{}", key, *options_.workspace_limit) : key;
  }

  std::string cached_winner(const Task& task, const Bindings& size) const {
    return cache_.find(key_of(problem_at(task, size)));
  }

  // Those that the cache has decided, or the estimates if they will not be timed.
  void join_untimed_pairs(Plan& plan, const Bindings& typical, bool will_time) const {
    const auto is_better = [&](const Task& pair) {
      const std::string cached = cached_winner(pair, typical);
      if (cached == kApart) cache_.note_choice(key_of(problem_at(pair, typical)), {kApart});
      if (!cached.empty()) return cached != kApart;
      // A pool or Moments costs its producer next to nothing, so a clear estimate needs no trial.
      constexpr double kClearGain = 0.9;
      return ratio_to_parts(pair, estimate_at(typical)) < (!will_time ? 1 : pair.parts[1].meaning ? kClearGain : 0);
    };
    join_pairs(plan, add_pairs(plan, estimate_at(typical), is_better));
    for (const Step& step : plan.steps) {
      for (const auto& body : step.bodies) join_untimed_pairs(*body, typical, false);
    }
  }

  Pairs add_pairs_to_time(Plan& plan, const Bindings& typical) {
    return add_pairs(plan, estimate_at(typical), [&](const Task& pair) {
      if (!cached_winner(pair, typical).empty()) return false;
      for (const Task* task : {&pair, &pair.parts[0], &pair.parts[1]}) subject_of(*task).is_compared = true;
      return true;
    });
  }

  // It must win at the typical size, and lose little at any other.
  bool keeps_together(const Subject& pair) {
    constexpr double kSlightLoss = 1.25;
    return std::ranges::all_of(pair.contests, [&](const Contest& contest) {
      const auto& [task, size] = contest.problem;
      const double measured = ratio_to_parts(task, [&](const Task& each) {
        const Contest* own = find_contest(subject_of(each), problem_at(each, size));
        return own != nullptr && own->timed && own->winner ? own->ranking()[0]->microseconds : NAN;
      });
      const double ratio = std::isnan(measured) ? ratio_to_parts(task, estimate_at(size)) : measured;
      return contest.winner && ratio < (&contest == &pair.contests.front() ? 1 : kSlightLoss);
    });
  }

  // ---- Candidates

  void enrol(const Plan& plan, const Bindings& size, bool may_run, bool is_typical) {
    const bool size_is_valid = checks_hold(plan, size);
    const std::vector<int> efforts =
        efforts_for(plan, is_typical ? options_.effort : std::max(options_.effort - 1, 1), estimate_at(size));
    for (std::size_t i = 0; i < efforts.size(); ++i) {
      Subject& subject = subject_of(plan.routines[i].task);
      const Problem problem = problem_at(subject.task, size);
      if (find_contest(subject, problem) != nullptr || !(is_typical || is_affordable(problem))) continue;
      const bool checked = may_run && (size_is_valid || problem.symbols.empty()) && Trial::is_possible(problem);
      if (!is_typical && !checked) continue;
      Contest& contest = subject.contests.emplace_back(problem);
      contest.checked = checked;
      invite(subject, contest, efforts[i]);
    }
    for (const Step& step : plan.steps) {
      for (const auto& body : step.bodies) enrol(*body, size, may_run && size_is_valid, is_typical);
    }
    if (plan.setup) enrol(*plan.setup, size, may_run, is_typical);
  }

  void enrol_bypasses(Plan& plan, const Bindings& typical, bool may_run) {
    add_bypasses(plan, backend_, target_);
    for (const Step& step : plan.steps) {
      for (const auto& body : step.bodies) enrol_bypasses(*body, typical, may_run && checks_hold(plan, typical));
      if (step.bypassed == 0) continue;
      Subject& subject = subject_of(plan.routines[step.routine].task);
      if (!subject.contests.empty()) continue;
      const std::optional<Bindings> size = size_within(step.condition, typical);
      Contest& contest = subject.contests.emplace_back(problem_at(subject.task, size.value_or(typical)));
      contest.checked = may_run && size && checks_hold(plan, *size) && Trial::is_possible(contest.problem);
      invite(subject, contest, options_.effort);
    }
  }

  Subject& subject_of(const Task& task) {
    Subject*& subject = by_task_[text(task)];
    if (subject == nullptr) subject = &subjects_.emplace_back(task);
    return *subject;
  }

  std::vector<Tactic> allowed_tactics(const Problem& problem, int effort) const {
    std::vector<Tactic> tactics = backend_.tactics(problem.task, problem.symbols, effort, target_);
    std::erase_if(tactics, [&](const Tactic& tactic) { return !backend_.is_permitted(tactic, options_); });
    return tactics;
  }

  void invite(Subject& subject, Contest& contest, int effort) const {
    const Task& task = contest.problem.task;
    std::vector<Tactic> tactics = allowed_tactics(contest.problem, effort);
    contest.forced = prefer_named_families(tactics);
    contest.key = key_of(contest.problem);
    bool may_time = contest.checked && options_.effort > 0;
    if (const std::string cached = contest.forced ? "" : cache_.find(contest.key); !cached.empty()) {
      const auto is_cached = [&](const Tactic& tactic) { return text(tactic) == cached; };
      // It may have won at a higher effort than this build's.
      const std::vector<Tactic> all =
          std::ranges::any_of(tactics, is_cached) ? tactics : allowed_tactics(contest.problem, kMaxEffort);
      if (const auto found = std::ranges::find_if(all, is_cached); found != all.end()) {
        tactics.insert(tactics.begin(), *found);
        may_time = false;
      }
    }
    contest.timed = may_time && (tactics.size() > 1 || subject.is_compared);
    for (const Tactic& tactic : tactics) {
      contest.entrants.push_back({&subject.contenders.try_emplace(text(tactic), task, tactic).first->second});
    }
  }

  // ---- Compiling and timing

  void prepare(Contest& contest, const std::shared_ptr<Workbench>& workbench, const Bindings& typical,
               Background& background) const {
    const auto add = [&](std::function<void()> job) { return background.add(std::move(job)); };
    for (const Contest::Entrant& entrant :
         std::span(contest.entrants).first(contest.timed ? contest.entrants.size() : 1)) {
      Contender* contender = entrant.contender;
      if (!contender->compiled.valid()) contender->compiled = add([=, this] { contender->compile(backend_, target_); });
      contest.preparations.push_back(contender->compiled);
    }
    if (!contest.checked) return;
    contest.preparations.push_back(add([&contest, workbench, &typical] { contest.prepare_trial(workbench, typical); }));
  }

  void compile_and_time(const Bindings& typical) {
    // The timed ones go first, so that the device is never left with work when the cores have none.
    std::vector<Contest*> contests;
    std::vector<Problem> problems;
    for (Subject& subject : subjects_) {
      for (Contest& contest : subject.contests) {
        contests.push_back(&contest);
        if (contest.checked) problems.push_back(contest.problem);
      }
    }
    const auto timed = std::ranges::stable_partition(contests, &Contest::timed).begin() - contests.begin();
    std::shared_ptr<Workbench> workbench;
    if (!problems.empty()) {
      in_phase(options_, "Generating test data",
               [&] { workbench = std::make_shared<Workbench>(*executor_, problems); });
    }

    const auto entrants = [](std::size_t sum, const Contest* each) {
      return sum + (each->timed ? each->entrants.size() : 1);
    };
    log(Severity::verbose, "Compiling up to {} kernels for {} tasks",
        std::accumulate(contests.begin(), contests.end(), std::size_t{0}, entrants), subjects_.size());
    const Phase phase(options_, timed == 0 ? "Compiling kernels" : "Compiling and timing kernels", contests.size());
    Background background;
    for (Contest* contest : contests) prepare(*contest, workbench, typical, background);
    background.start();
    double timing_ms = 0;
    for (std::size_t i = 0; i < contests.size(); ++i) {
      // The host's own kernels need the cores to themselves.
      const std::size_t needed = contests[i]->timed && is_host(*executor_) ? contests.size() - i : 1;
      for (const Contest* contest : std::span(contests).subspan(i, needed)) {
        for (const auto& preparation : contest->preparations) preparation.get();
      }
      constexpr double kMicrosecondsPerEffort = 500;
      const Timer timer;
      Contest& contest = *contests[i];
      if (!contest.trial) contest.checked = contest.timed = false;
      if (contest.timed) {
        contest.hold(*workbench, kMicrosecondsPerEffort * options_.effort, options_.workspace_limit.value_or(SIZE_MAX));
      } else {
        contest.settle(backend_, target_, workbench.get());
      }
      contest.trial.reset();
      timing_ms += timer.milliseconds();
      phase.report(i + 1);
    }
    log(Severity::verbose, "{} tasks made {} contests, of which {} were checked and {} timed, in {:.3f} s",
        subjects_.size(), contests.size(), problems.size(), timed, timing_ms / 1000);
    phase.finish();
  }

  // ---- Choosing

  void choose_winners(Subject& subject) const {
    for (Contest& contest : subject.contests) {
      const std::vector<const Contest::Entrant*> ranking = contest.ranking();
      const bool is_needed = &contest == &subject.contests.front() &&
                             !(subject.task.is_pair() && subject.is_compared) && !subject.task.is_bypass();
      if (ranking.empty() && is_needed) contest.fail_without_winner();
      if (ranking.empty()) continue;
      contest.winner = ranking[0]->contender;
      if (!contest.timed) continue;
      log(Severity::verbose, "Chose [{}] at {:.2f} us for {}", text(contest.winner->tactic), ranking[0]->microseconds,
          contest.name());
    }
  }

  // Alone, a kernel finds its weights in the cache and overlaps with itself. In the plan it does neither.
  void hold_final(const Plan& plan, const Bindings& typical) {
    if (std::ranges::any_of(plan.steps, [](const Step& step) { return step.routine < 0; })) return;
    if (!checks_hold(plan, typical)) return;
    Plan cast = plan;
    if (cast.setup) conclude(*cast.setup);
    std::vector<std::vector<const Contest::Entrant*>> finalists;
    std::multimap<double, int, std::greater<>> by_time;
    for (int i = 0; i < std::ssize(plan.routines); ++i) {
      const auto& own = finalists.emplace_back(finalists_of(subject_of(plan.routines[i].task).contests.front()));
      Routine& routine = cast.routines[i];
      routine = {routine.task, own[0]->contender->tactic, own[0]->contender->code};
      for (const auto* rival : std::span(own).subspan(1)) {
        routine.variants.push_back({rival->contender->tactic, rival->contender->code});
      }
      const auto uses = static_cast<double>(std::ranges::count(plan.steps, i, &Step::routine));
      if (own.size() > 1) by_time.emplace(uses * own[0]->microseconds, i);
    }
    if (by_time.empty()) return;

    constexpr double kLeastMilliseconds = 1200, kMillisecondsPerEffort = 4000;
    const double budget = kLeastMilliseconds + kMillisecondsPerEffort * (options_.effort - kEffortToRehearse);
    const Phase phase(options_, "Timing the whole plan", by_time.size());
    try {
      Rehearsal rehearsal(std::move(cast), typical, *executor_);
      std::size_t done = 0;
      for (const auto& [microseconds, i] : by_time) {
        if (phase.milliseconds() > budget) break;
        subject_of(plan.routines[i].task).contests.front().winner = finalists[i][rehearsal.choose_way(i)]->contender;
        phase.report(++done);
      }
      log(Severity::verbose, "After the finals of {} of {} routines, the plan takes {:.1f} us", done, by_time.size(),
          rehearsal.microseconds());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      log(Severity::verbose, "The plan was not timed as a whole: {}", error.what());
    }
    phase.finish();
  }

  void remember_winners(const Subject& subject) {
    const bool is_apart = subject.task.is_pair() && subject.is_compared && !keeps_together(subject);
    for (const Contest& contest : subject.contests) {
      if (!is_apart && !contest.winner) continue;
      const Tactic winner = is_apart ? Tactic{kApart} : contest.winner->tactic;
      if (contest.timed && !contest.forced) cache_.add(contest.key, winner);
      cache_.note_choice(contest.key, winner);
    }
  }

  void conclude(Routine& routine) {
    const Subject& subject = subject_of(routine.task);
    routine.tactic = subject.contests.front().winner->tactic;
    routine.code = subject.contests.front().winner->code;
    routine.variants = variants_of(subject);
  }

  // A plan is whole without them, so one whose kernel was dropped is no failure.
  void conclude_bypasses(Plan& plan) {
    std::vector<bool> has_failed;
    for (Routine& routine : plan.routines) {
      has_failed.push_back(routine.task.is_bypass() && !subject_of(routine.task).contests.front().winner);
      if (routine.task.is_bypass() && !has_failed.back()) conclude(routine);
    }
    std::erase_if(plan.steps, [&](const Step& step) { return step.bypassed > 0 && has_failed[step.routine]; });
    for (const Step& step : plan.steps) {
      for (const auto& body : step.bodies) conclude_bypasses(*body);
    }
  }

  void conclude(Plan& plan) {
    for (Routine& routine : plan.routines) conclude(routine);
    for (const Step& step : plan.steps) {
      for (const auto& body : step.bodies) conclude(*body);
    }
    if (plan.setup) conclude(*plan.setup);
  }

  const BuildOptions& options_;
  const Backend& backend_;
  const Target& target_;
  Executor* executor_;
  TimingCache& cache_;
  std::list<Subject> subjects_;
  std::map<std::string, Subject*> by_task_;
};

}  // namespace

void tune(Plan& plan, const Bindings& typical, const BuildOptions& options, const Backend& backend,
          const Target& target, Executor* executor, TimingCache* cache) {
  TimingCache own(cache == nullptr ? options.timing_cache : "");
  const auto entered = executor != nullptr ? executor->enter() : nullptr;
  Tuner(options, backend, target, executor, cache != nullptr ? *cache : own).tune(plan, typical);
  Tuner(options, backend, target, executor, own).tune_bypasses(plan, typical);
}

}  // namespace ingot
