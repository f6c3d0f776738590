#include "cpu/host/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "base/fail.h"

namespace ingot::cpu {

std::shared_ptr<void> allocate(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  const bool large = bytes >= kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, large ? kHugePage : kBufferAlignment, std::max<std::size_t>(bytes, 1)) != 0) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} bytes of host memory", bytes);
  }
  // Only whole huge pages, so that the tail takes no more memory than it uses.
  if (large) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {data, std::free};
}

}  // namespace ingot::cpu
