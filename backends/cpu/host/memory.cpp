#include "cpu/host/memory.h"

#include <new>

#include "base/fail.h"
#include "base/platform/platform.h"

namespace ingot::cpu {

std::shared_ptr<void> allocate(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  const bool large = bytes >= kHugePage;
  const std::align_val_t alignment{large ? kHugePage : kBufferAlignment};
  void* data = operator new(bytes, alignment, std::nothrow);
  if (data == nullptr) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} bytes of host memory", bytes);
  }
  // Only whole huge pages, so that the tail takes no more memory than it uses.
  if (large) platform::prefer_huge_pages(data, bytes / kHugePage * kHugePage);
  return {data, [alignment](void* done) { operator delete(done, alignment); }};
}

}  // namespace ingot::cpu
