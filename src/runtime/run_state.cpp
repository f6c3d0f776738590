#include "runtime/run_state.h"

#include <algorithm>
#include <utility>

#include "base/memory.h"
#include "plan/memory.h"

namespace ingot {

void RunState::use(const std::shared_ptr<void>& resource) {
  if (capturing) captured.insert(resource);
}

void RunState::retire(std::shared_ptr<void> resource) {
  if (!resource) return;
  if (capturing) {
    captured.insert(std::move(resource));  // A stream cannot be waited for while it is being recorded.
  } else {
    executor.synchronize(stream);
  }
}

std::byte* RunState::reserve(Reserve& reserve, std::size_t bytes) {
  if (!reserve.memory || reserve.bytes < bytes) {
    // Ahead of need, so that shapes that grow with every run do not allocate with every run.
    const std::size_t grown = align_up(std::max(bytes, reserve.bytes + reserve.bytes / 2 + 1), kArenaAlignment);
    retire(std::exchange(reserve, {}).memory);
    reserve = {allocator ? allocate_from(allocator, grown) : executor.allocate(grown), grown};
  }
  use(reserve.memory);
  return static_cast<std::byte*>(reserve.memory.get());
}

void RunState::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) executor.copy(to, from, bytes, stream);
}

}  // namespace ingot
