// The choice of a tactic for one task at one size.
#pragma once

#include <future>
#include <limits>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ingot/error.h"
#include "tune/trial.h"

namespace ingot {

/// Whether INGOT_CHECK_KERNELS is 1, as it is in the tests. Level 0 is then checked too, and a miss fails the build.
bool checks_strictly();

/// A tactic for a task, compiled at most once however many sizes it is tried at.
class Contender {
 public:
  Contender(const Task& task, Tactic chosen) : tactic(std::move(chosen)), task_(task) {}
  /// Returns whether it compiles. Safe to call from many threads.
  bool compile(const Backend& backend, const Target& target);

  const Tactic tactic;
  std::string code;
  std::optional<Error> compile_error;
  std::optional<Error> fault;  ///< It failed or was wrong at some size, and so is trusted at none.
  std::shared_future<void> compiled;

 private:
  const Task& task_;
  std::mutex mutex_;
  bool tried_ = false;
};

struct Contest {
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  struct Entrant {
    Contender* contender;
    bool passed = false;  ///< The trial.
    double microseconds = kNever;
  };

  std::string name() const;
  /// Computes the reference. A guess at a size that depends on data may be more than its tensor holds, and then those
  /// that are not `given` are taken as small as can be. If that fails too, there is no trial.
  void prepare_trial(const std::shared_ptr<Workbench>& workbench, const Bindings& given);
  /// Checks and times each entrant that has compiled, for about `budget` microseconds. Those that need more
  /// workspace than the limit finish behind all that do not.
  void hold(const Workbench& workbench, double budget, std::size_t workspace_limit);
  /// In place of hold(), goes through the entrants until one compiles and, if there is a trial, passes it.
  void settle(const Backend& backend, const Target& target, const Workbench* workbench);
  /// Those fit for use, the best first: if it is checked, only those that passed. If it was not timed, they are in the
  /// back end's order.
  std::vector<const Entrant*> ranking() const;
  /// Says why the ranking is empty.
  [[noreturn]] void fail_without_winner() const;

  Problem problem;
  std::string key;  ///< In the timing cache.
  std::vector<Entrant> entrants;
  bool forced = false;                  ///< By INGOT_TACTICS, so its winner says nothing to other builds.
  bool checked = false, timed = false;  ///< The second needs the first.
  std::optional<Trial> trial;
  std::vector<std::shared_future<void>> preparations;
  const Contender* winner = nullptr;

  /// Nothing if the contender is unfit, which it then remembers.
  std::optional<Verdict> judge(Contender& contender, const Workbench& workbench, double budget, double hopeless) const;
};

}  // namespace ingot
