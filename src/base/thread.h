#pragma once

#include <memory>
#include <mutex>
#include <thread>

namespace ingot {

/// As std::jthread(work), for work that may be brief. With mingw-w64, that constructor reads freed memory if the thread
/// ends before it returns, so this thread waits for it.
template <class Work>
std::jthread start_thread(Work work) {
  const auto starting = std::make_shared<std::mutex>();
  const std::scoped_lock lock(*starting);
  return std::jthread([starting, work = std::move(work)](const std::stop_token& stop) {
    work(stop);
    const std::scoped_lock started(*starting);
  });
}

}  // namespace ingot
