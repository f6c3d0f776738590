#pragma once

#include <functional>
#include <future>
#include <thread>
#include <vector>

namespace ingot {

/// Runs jobs on all cores, in the order in which they were added, while the caller does something else. Destroying it
/// drops the jobs that have not begun and waits for the others.
class Background {
 public:
  /// Only before start(). The result rethrows what the job threw.
  std::shared_future<void> add(std::function<void()> job);
  void start();

 private:
  std::vector<std::packaged_task<void()>> jobs_;
  std::jthread thread_;
};

}  // namespace ingot
