// The CUDA driver, called as `check(driver().cuStreamSynchronize(stream), "waiting for a stream")`.
#pragma once

#include <cuda.h>

#include <string_view>

#include "cuda/device/shared_library.h"

namespace ingot::cuda {

struct Driver {
  SharedLibrary library;
  INGOT_ENTRY_POINT(cuInit);
  INGOT_ENTRY_POINT(cuDriverGetVersion);
  INGOT_ENTRY_POINT(cuGetErrorName);
  INGOT_ENTRY_POINT(cuGetErrorString);
  INGOT_ENTRY_POINT(cuDeviceGetCount);
  INGOT_ENTRY_POINT(cuDeviceGet);
  INGOT_ENTRY_POINT(cuDeviceGetName);
  INGOT_ENTRY_POINT(cuDeviceGetAttribute);
  INGOT_ENTRY_POINT(cuDevicePrimaryCtxRetain);
  INGOT_ENTRY_POINT(cuDevicePrimaryCtxRelease);
  INGOT_ENTRY_POINT(cuDevicePrimaryCtxGetState);
  INGOT_ENTRY_POINT(cuCtxGetCurrent);
  INGOT_ENTRY_POINT(cuCtxGetDevice_v2);
  INGOT_ENTRY_POINT(cuCtxGetId);
  INGOT_ENTRY_POINT(cuCtxPushCurrent);
  INGOT_ENTRY_POINT(cuCtxPopCurrent);

  INGOT_ENTRY_POINT(cuMemAlloc);
  INGOT_ENTRY_POINT(cuMemFree);
  INGOT_ENTRY_POINT(cuMemHostAlloc);
  INGOT_ENTRY_POINT(cuMemFreeHost);
  INGOT_ENTRY_POINT(cuMemGetInfo);
  INGOT_ENTRY_POINT(cuMemcpyAsync);
  INGOT_ENTRY_POINT(cuMemsetD8Async);

  INGOT_ENTRY_POINT(cuStreamCreate);
  INGOT_ENTRY_POINT(cuStreamDestroy);
  INGOT_ENTRY_POINT(cuStreamGetCtx);
  INGOT_ENTRY_POINT(cuStreamSynchronize);
  INGOT_ENTRY_POINT(cuStreamWaitEvent);
  INGOT_ENTRY_POINT(cuEventCreate);
  INGOT_ENTRY_POINT(cuEventDestroy);
  INGOT_ENTRY_POINT(cuEventRecord);
  INGOT_ENTRY_POINT(cuEventSynchronize);
  INGOT_ENTRY_POINT(cuEventElapsedTime);

  INGOT_ENTRY_POINT(cuThreadExchangeStreamCaptureMode);
  INGOT_ENTRY_POINT(cuStreamIsCapturing);
  INGOT_ENTRY_POINT(cuGraphCreate);
  INGOT_ENTRY_POINT(cuGraphAddKernelNode);
  INGOT_ENTRY_POINT(cuGraphKernelNodeSetAttribute);
  INGOT_ENTRY_POINT(cuGraphAddDependencies);
  INGOT_ENTRY_POINT(cuGraphDestroy);
  INGOT_ENTRY_POINT(cuGraphInstantiate);
  INGOT_ENTRY_POINT(cuGraphUpload);
  INGOT_ENTRY_POINT(cuGraphExecKernelNodeSetParams);
  INGOT_ENTRY_POINT(cuGraphLaunch);
  INGOT_ENTRY_POINT(cuGraphExecDestroy);

  INGOT_ENTRY_POINT(cuModuleLoadData);
  INGOT_ENTRY_POINT(cuModuleUnload);
  INGOT_ENTRY_POINT(cuModuleGetFunction);
  INGOT_ENTRY_POINT(cuFuncGetAttribute);
  INGOT_ENTRY_POINT(cuFuncSetAttribute);
  INGOT_ENTRY_POINT(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  INGOT_ENTRY_POINT(cuOccupancyMaxActiveClusters);
  INGOT_ENTRY_POINT(cuLaunchKernelEx);
  INGOT_ENTRY_POINT(cuTensorMapEncodeTiled);
  INGOT_ENTRY_POINT(cuTensorMapEncodeIm2col);
};

/// Opens and initialises the driver on first use. Throws ErrorCode::device if it is missing, too old or has no GPU.
const Driver& driver();
/// Whether a driver is installed and does not say that there is no GPU, even if driver() throws.
bool machine_has_gpu();
/// Whether this process was forked from one that had started the driver, which then cannot be called.
bool is_forked_child();

/// Throws unless `result` is success. `doing` reads like "loading a kernel".
void check(CUresult result, std::string_view doing);

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace ingot::cuda
