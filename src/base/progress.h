#pragma once

#include <string_view>

#include "base/fail.h"
#include "base/logging.h"
#include "base/timer.h"
#include "ingot/options.h"

namespace ingot {

/// One phase of a build. It reports progress to the user, and logs how long it took.
class Phase {
 public:
  Phase(const BuildOptions& options, std::string_view name, std::size_t total = 1)
      : options_(options), name_(name), total_(static_cast<int>(total)) {
    report(0);
  }

  /// For the building thread only. Throws if the user cancels the build.
  void report(std::size_t done) const {
    if (options_.progress && !options_.progress({name_, static_cast<int>(done), total_})) {
      fail(ErrorCode::cancelled, "the build was cancelled");
    }
  }

  /// Gives the user a chance to cancel, some times a second however often it is called.
  void poll() {
    constexpr double kInterval = 50;
    if (milliseconds() - polled_ < kInterval) return;
    report(0);
    polled_ = milliseconds();
  }

  double milliseconds() const { return timer_.milliseconds(); }

  void finish() const {
    report(total_);
    log(Severity::verbose, "{} took {:.3f} s", name_, milliseconds() / 1000);
  }

 private:
  const BuildOptions& options_;
  std::string_view name_;
  int total_;
  Timer timer_;
  double polled_ = 0;
};

/// Runs `work` as a phase of a single part. It may take the Phase, to poll.
template <class Work>
void in_phase(const BuildOptions& options, std::string_view name, Work work) {
  Phase phase(options, name);
  if constexpr (std::invocable<Work, Phase&>) {
    work(phase);
  } else {
    work();
  }
  phase.finish();
}

}  // namespace ingot
