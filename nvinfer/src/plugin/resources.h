#pragma once

#include <map>
#include <mutex>

#include "common/values.h"

namespace ingot::nv {

/// What a context lends to a plugin. Memory that the plugin does not give back goes with it.
class Resources final : public IPluginResourceContext {
 public:
  explicit Resources(Device given) : device(given), allocator_(given) {}

  const Device device;

  IGpuAllocator* getGpuAllocator() const noexcept override { return &allocator_; }
  IErrorRecorder* getErrorRecorder() const noexcept override { return current_recorder(); }

 private:
  class Allocator final : public IGpuAllocator {
   public:
    explicit Allocator(Device device) : device_(device) {}

    void* allocate(std::uint64_t size, std::uint64_t alignment, AllocatorFlags flags) override;
    void free(void* memory) override { deallocate(memory); }
    bool deallocate(void* memory) override;
    bool deallocateAsync(void* memory, cudaStream_t stream) override;

   private:
    Device device_;
    std::mutex mutex_;
    std::map<void*, Tensor> blocks_;
  };

  mutable Allocator allocator_;
};

}  // namespace ingot::nv
