#pragma once

#include <limits>
#include <memory>
#include <vector>

#include "reference/evaluate.h"
#include "tune/workbench.h"

namespace ingot {

struct Verdict {
  /// The norm of the difference from the reference over the norm of the reference. Infinite for a stray NaN. What the
  /// task itself makes of a rounding error, such as a tipped comparison, does not count.
  double error = 0;
  bool right = false;       ///< The error is within what the task's types allow.
  double microseconds = 0;  ///< Zero if it was not timed.
  std::size_t workspace_bytes = 0;
};

/// At how many points the reference can compute the task in a moment. It is at least one.
int points_to_check(const Problem& problem);
/// The relative error that the task's types allow: about ten roundings' worth.
double tolerance_of(const Task& task);

/// Checks and times routines for one task at one size. The task must outlive it.
class Trial {
 public:
  /// False for a task that writes nothing.
  static bool is_possible(const Problem& problem);

  Trial(const Task& task, const Bindings& symbols, Executor& executor);
  /// Computes the reference. Trials that share a workbench may be made in parallel, but must run one at a time.
  Trial(Problem problem, std::shared_ptr<Workbench> workbench);

  /// Loads the routine, runs it each way over poisoned memory and, if it is right, times it. `budget` and `hopeless`
  /// are as for Stopwatch::steady(), and a budget of zero times nothing. Throws if the routine fails.
  Verdict run(const Routine& routine, double budget = 0,
              double hopeless = std::numeric_limits<double>::infinity()) const;

 private:
  // A part of an output that is copied back to the host.
  struct Piece {
    int slot;
    std::size_t from, to, bytes;
  };

  std::vector<reference::Sample> sample(std::optional<unsigned> noise_seed) const;
  void choose_pieces();
  void measure_leeway() const;
  double error_of(std::span<void* const> outputs) const;

  Problem problem_;
  std::shared_ptr<Workbench> workbench_;
  Workbench::Inputs inputs_;
  std::vector<reference::Sample> samples_;
  std::vector<Piece> pieces_;
  std::vector<std::size_t> positions_;  // Of each sample within the copied bytes.
  /// How far rounding alone can move each sample. It is measured only once a routine has missed without it.
  mutable std::vector<double> leeway_;
  /// Kept so that later kernels share its packed weights. Packing them takes longer than all the rest of a trial.
  mutable std::shared_ptr<const Kernel> first_to_pack_;
};

}  // namespace ingot
