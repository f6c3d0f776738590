// The threads that help a kernel. Ingot's kernels and oneDNN's run on the same ones, so they never fight over the
// cores.
#pragma once

#include <cstdint>

namespace ingot::cpu {

/// Calls `call(work, item, thread)`.
struct ItemFunction {
  const void* work;
  void (*call)(const void* work, std::int64_t item, int thread) noexcept;
};

/// Does the items below `count` on the calling thread, which is thread 0, and on up to `threads` - 1 helpers of its
/// own. Each takes the next item when it is free, so a helper that the system has set aside is not waited for, unless
/// it is in the middle of one. A forked child starts new helpers.
void share_items(int threads, std::int64_t count, ItemFunction function);

/// Whether this thread is doing an item of share_items(). It then gets no helpers.
bool is_sharing_items();

}  // namespace ingot::cpu
