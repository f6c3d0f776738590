#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace ingot::python {

/// Releases the GIL while it lives. All that may log must, or it could wait for a thread that is waiting to log.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // Python is exiting, and ends a daemon thread by unwinding it, which from a destructor would abort the process.
      while (true) pause();
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

template <class Work>
auto without_gil(const Work& work) {
  const WithoutGil released;
  return work();
}

}  // namespace ingot::python
