// Windows has no fork().
#pragma once
#ifndef _WIN32

#include <sys/wait.h>
#include <unistd.h>

#include <functional>

namespace ingot::test {

/// Whether `check` returns true in a forked child. One that hangs is ended.
inline bool holds_in_a_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit([&]() noexcept { return check(); }() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace ingot::test

#endif
