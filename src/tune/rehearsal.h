#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/runner.h"
#include "tune/workbench.h"

namespace ingot {

/// Runs a whole plan on generated inputs, to find which of each routine's variants makes it fastest. Every comparison
/// uses the same memory, and alternates between the two plans so that a drifting clock favours neither.
/// The plan has no host steps, and the device must stay entered.
class Rehearsal {
 public:
  Rehearsal(Plan plan, const Bindings& typical, Executor& executor);

  /// Tries each variant of a routine, and keeps the best for later calls. The result is as for way_to_run().
  std::size_t choose_way(int routine);
  /// The time of one run, as the plan now stands.
  double microseconds() const;

 private:
  using Recording = std::function<void(Handle)>;

  Recording record();
  /// Runs each in turn `repeats_` times, with no gaps, and gives the time of one run of each.
  std::vector<double> time(const std::vector<const Recording*>& turns) const;
  /// The microseconds that `rival` saves, or zero unless it wins so regularly that chance is not the cause.
  double gain_of(const Recording& rival) const;

  Executor& executor_;
  Plan plan_;
  Task feed_;  // Has the plan's inputs, for the workbench to generate.
  std::vector<Problem> problems_;
  Workbench workbench_;
  std::vector<Tensor> inputs_;
  std::unique_ptr<const Program> program_;
  Runner runner_;
  Recording best_;
  int repeats_ = 1;
};

}  // namespace ingot
