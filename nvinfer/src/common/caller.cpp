#include "common/caller.h"

#include <cstdlib>
#include "base/platform/platform.h"

namespace ingot::nv {
namespace {

// Returns whether the call succeeded.
template <class... Args>
bool call_driver(const char* name, Args... args) {
  void* driver = platform::loaded_library(platform::kDriverLibrary);
  const auto function =
      reinterpret_cast<int (*)(Args...)>(driver != nullptr ? platform::find_symbol(driver, name) : nullptr);
  return function != nullptr && function(args...) == 0;
}

}  // namespace

Device callers_device() {
  int ordinal = 0;
  const bool has_own = std::getenv("INGOT_DEVICE") == nullptr && call_driver("cuCtxGetDevice", &ordinal);
  return has_own ? Device::cuda(ordinal) : Device::best();
}

Allocator callers_allocator(IGpuAllocator* allocator, Device device) {
  if (allocator == nullptr || device == Device::cpu()) return nullptr;
  // A stream of its own, because the caller's may be in a capture.
  return [allocator, stream = Stream(device)](std::size_t bytes) -> std::shared_ptr<void> {
    constexpr std::uint64_t kAlignment = 256;
    const auto handle = static_cast<cudaStream_t>(stream.handle());
    void* memory = allocator->allocateAsync(bytes, kAlignment, 0, handle);
    if (memory == nullptr) return nullptr;
    stream.synchronize();
    return {memory, [allocator, stream, handle](void* done) { allocator->deallocateAsync(done, handle); }};
  };
}

void record_event(cudaEvent_t event, cudaStream_t stream) {
  if (!call_driver("cuEventRecord", event, stream)) fail("the input-consumed event could not be recorded");
}

bool is_capturing(cudaStream_t stream) {
  int status = 0;
  return call_driver("cuStreamIsCapturing", stream, &status) && status != 0;
}

bool is_host_memory(const void* address) {
  constexpr int kMemoryType = 2, kHostMemory = 1;  // As CUDA numbers them. It refuses memory that it does not know.
  int type = kHostMemory;
  return !call_driver("cuPointerGetAttribute", &type, kMemoryType, address) || type == kHostMemory;
}

}  // namespace ingot::nv
