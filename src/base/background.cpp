#include "base/background.h"

#include "base/system.h"
#include "base/thread.h"

namespace ingot {

std::shared_future<void> Background::add(std::function<void()> job) {
  return jobs_.emplace_back(std::move(job)).get_future();
}

void Background::start() {
  thread_ = start_thread([this](const std::stop_token& stop) {
    parallel_for(jobs_.size(), [&](std::size_t i) {
      if (!stop.stop_requested()) jobs_[i]();
    });
  });
}

}  // namespace ingot
