#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "plan/backend.h"

namespace ingot::cpu {

/// Aligned as a buffer must be, and on huge pages if it is large. Throws ErrorCode::out_of_memory.
std::shared_ptr<void> allocate(std::size_t bytes);

inline std::shared_ptr<float> allocate_floats(std::int64_t count) {
  return std::static_pointer_cast<float>(allocate(count * sizeof(float)));
}

/// An array in a launch's workspace, perhaps one for each thread.
template <class T>
struct Region {
  std::size_t offset = 0, thread_stride = 0;

  T* in(const Launch& launch, int thread = 0) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(launch.workspace) + offset + thread * thread_stride);
  }
};

/// Lays out a kernel's workspace while it is being bound.
class Workspace {
 public:
  template <class T>
  Region<T> reserve(std::size_t count, int threads = 1) {
    const Region<T> region{bytes_, (count * sizeof(T) + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment};
    bytes_ += region.thread_stride * threads;
    return region;
  }
  std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

}  // namespace ingot::cpu
