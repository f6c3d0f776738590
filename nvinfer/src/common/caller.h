// The caller's own use of CUDA. The driver is looked for only if the program has loaded it.
#pragma once

#include "common/values.h"

namespace ingot::nv {

/// The device of INGOT_DEVICE; failing that the GPU of the thread's cudaSetDevice(), or Device::best().
Device callers_device();
/// Empty for a null one, and on the CPU, where a GPU's memory is of no use.
Allocator callers_allocator(IGpuAllocator* allocator, Device device);
void record_event(cudaEvent_t event, cudaStream_t stream);
/// Whether the caller is recording the stream into a CUDA graph.
bool is_capturing(cudaStream_t stream);
/// False only for memory that belongs to a GPU.
bool is_host_memory(const void* address);

}  // namespace ingot::nv
