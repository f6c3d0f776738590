#include "cuda/device/context.h"

#include "base/fail.h"
#include "cuda/device/driver.h"

namespace ingot::cuda {

CUdevice device_at(int ordinal) {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting GPUs");
  if (ordinal < 0 || ordinal >= count) {
    fail(ErrorCode::device, "There is no GPU {}: this process sees {}, numbered from 0.", ordinal, count);
  }
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "finding a GPU");
  return device;
}

CUcontext context_of(CUstream stream) {
  CUcontext context = nullptr;
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    check(driver().cuCtxGetCurrent(&context), "finding the thread's context");
  } else {
    check(driver().cuStreamGetCtx(stream, &context), "finding a stream's context");
  }
  return context;
}

std::optional<std::uint64_t> id_of(CUcontext context) {
  unsigned long long id = 0;
  return context != nullptr && driver().cuCtxGetId(context, &id) == CUDA_SUCCESS ? std::optional(id) : std::nullopt;
}

bool is_callers_own(CUcontext context, int ordinal) {
  const CUdevice device = device_at(ordinal);
  CUdevice its = 0;
  {
    const Visit visit(context);
    check(visit.result(), "describing a context");
    check(driver().cuCtxGetDevice(&its), "describing a context");
  }
  if (its != device) return false;
  unsigned flags = 0;
  int has_primary = 0;
  check(driver().cuDevicePrimaryCtxGetState(device, &flags, &has_primary), "describing a GPU");
  if (has_primary == 0) return true;  // Retaining it would make it.
  CUcontext primary = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&primary, device), "opening a GPU");
  driver().cuDevicePrimaryCtxRelease(device);
  return context != primary;
}

Visit::Visit(CUcontext context) : result_(driver().cuCtxPushCurrent(context)) {
  if (result_ == CUDA_SUCCESS) driver().cuThreadExchangeStreamCaptureMode(&mode_);
}

Visit::~Visit() {
  if (result_ != CUDA_SUCCESS) return;
  driver().cuThreadExchangeStreamCaptureMode(&mode_);
  CUcontext context = nullptr;
  driver().cuCtxPopCurrent(&context);
}

}  // namespace ingot::cuda
