// What lets ONNX Runtime keep tensors on a GPU, even in a build of it that knows nothing of CUDA.
#pragma once

#include <mutex>

#include "common.h"

namespace ingot::provider {

/// The same as the CUDA provider's, so that tensors pass between the two without a copy.
Ort::MemoryInfo gpu_memory_info(int ordinal);

/// Refers to the value's memory, wherever that is.
Tensor view_of(const OrtValue* value);

/// Keeps what is given back, since each run asks for its inputs and outputs afresh.
class GpuAllocator : public OrtAllocator {
 public:
  explicit GpuAllocator(int ordinal);

 private:
  void* allocate(std::size_t bytes);
  void release(void* memory);

  Device device_;
  Ort::MemoryInfo info_;
  std::mutex mutex_;
  std::map<void*, Tensor> in_use_;
  std::multimap<std::size_t, Tensor> spare_;
};

/// ONNX Runtime releases it.
OrtDataTransferImpl* new_gpu_transfer();

}  // namespace ingot::provider
