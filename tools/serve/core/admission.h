// Counts the requests that the server has accepted, so that it can stop without losing one.
#pragma once

#include <memory>
#include <mutex>

#include "serve/core/options.h"

namespace ingot_tools::serve {

/// Held from a request's headers until the last byte of its answer.
using Ticket = std::shared_ptr<void>;

/// Any thread may use it, and it must outlive its tickets.
class Admission {
 public:
  /// Refuses with 503 once it is closed.
  Ticket admit();
  void close();
  bool is_closed() const;
  std::size_t held() const;
  /// The mean of held() since this was last called.
  double take_mean_held();

 private:
  void add(int change);

  mutable std::mutex mutex_;
  bool is_closed_ = false;
  std::size_t held_ = 0;
  Clock::time_point changed_ = Clock::now(), asked_ = changed_;
  std::chrono::duration<double> time_held_{};
};

}  // namespace ingot_tools::serve
