#pragma once

#include "plan/backend.h"

namespace ingot {

/// While it lives, profilers show what this thread queues under a name.
class Range {
 public:
  Range(Executor& executor, const char* name) : executor_(executor) { executor.begin_range(name); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { executor_.end_range(); }

 private:
  Executor& executor_;
};

}  // namespace ingot
