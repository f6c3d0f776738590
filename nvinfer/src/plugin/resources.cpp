#include "plugin/resources.h"

#include <memory>

namespace ingot::nv {

void* Resources::Allocator::allocate(std::uint64_t size, std::uint64_t alignment, AllocatorFlags /*flags*/) {
  if (size == 0) return nullptr;
  return guarded("a plugin's allocate", [&] {
    if (std::max(size, alignment) > INT64_MAX / 2) fail("{} bytes are too many", size);
    const Tensor block(DType::u8, {static_cast<std::int64_t>(size + alignment)}, device_);
    void* memory = block.data();
    std::size_t room = block.bytes();
    std::align(std::max<std::size_t>(alignment, 1), size, memory, room);
    const std::lock_guard lock(mutex_);
    blocks_[memory] = block;
    return memory;
  });
}

bool Resources::Allocator::deallocate(void* memory) {
  const std::lock_guard lock(mutex_);
  return memory == nullptr || blocks_.erase(memory) > 0;
}

bool Resources::Allocator::deallocateAsync(void* memory, cudaStream_t stream) {
  return guarded("a plugin's deallocateAsync", [&] { Stream::borrow(device_, stream).synchronize(); }) &&
         deallocate(memory);
}

}  // namespace ingot::nv
