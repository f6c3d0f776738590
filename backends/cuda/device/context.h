// CUDA's contexts. Most programs use a GPU's primary one, but video decoders and PyCUDA make their own.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>

namespace ingot::cuda {

CUdevice device_at(int ordinal);

/// A default stream belongs to the thread's current context, which may be null.
CUcontext context_of(CUstream stream);
/// Unlike its address, this is never used again. A context that is null or has been destroyed has none.
std::optional<std::uint64_t> id_of(CUcontext context);
/// Whether it is on that GPU, and is not the primary one.
bool is_callers_own(CUcontext context, int ordinal);

/// Makes a context the thread's. It also relaxes the thread's capture mode, as otherwise allocating or freeing would
/// spoil any graph that the application is recording.
class Visit {
 public:
  explicit Visit(CUcontext context);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();
  CUresult result() const { return result_; }

 private:
  CUresult result_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace ingot::cuda
