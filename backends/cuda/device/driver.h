// The CUDA driver, called as `check(driver().cuStreamSynchronize(stream), "waiting for a stream")`.
#pragma once

#include <cuda.h>

#include <string_view>

#include "cuda/device/shared_library.h"
#include "cuda/device/version.h"

/// Declares a member of Driver: the function of this name as it was in CUDA 12.0, which the header's type must fit.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define INGOT_DRIVER_FUNCTION(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(#name))
// NOLINTEND(bugprone-macro-parentheses)

namespace ingot::cuda {

struct Driver {
  static constexpr int kOldestVersion = 12000, kFirstWithEdgeData = 12030;

  /// The function as it was in CUDA `since`. Throws if there is none.
  void* find(const char* name, int since = kOldestVersion) const;

  SharedLibrary library;
  INGOT_DRIVER_FUNCTION(cuInit);
  INGOT_DRIVER_FUNCTION(cuDriverGetVersion);
  INGOT_DRIVER_FUNCTION(cuGetErrorName);
  INGOT_DRIVER_FUNCTION(cuGetErrorString);
  INGOT_DRIVER_FUNCTION(cuDeviceGetCount);
  INGOT_DRIVER_FUNCTION(cuDeviceGet);
  INGOT_DRIVER_FUNCTION(cuDeviceGetName);
  INGOT_DRIVER_FUNCTION(cuDeviceGetAttribute);
  INGOT_DRIVER_FUNCTION(cuDevicePrimaryCtxRetain);
  INGOT_DRIVER_FUNCTION(cuDevicePrimaryCtxRelease);
  INGOT_DRIVER_FUNCTION(cuDevicePrimaryCtxGetState);
  INGOT_DRIVER_FUNCTION(cuCtxGetCurrent);
  INGOT_DRIVER_FUNCTION(cuCtxGetDevice);
  INGOT_DRIVER_FUNCTION(cuCtxGetId);
  INGOT_DRIVER_FUNCTION(cuCtxPushCurrent);
  INGOT_DRIVER_FUNCTION(cuCtxPopCurrent);

  INGOT_DRIVER_FUNCTION(cuMemAlloc);
  INGOT_DRIVER_FUNCTION(cuMemFree);
  INGOT_DRIVER_FUNCTION(cuMemHostAlloc);
  INGOT_DRIVER_FUNCTION(cuMemFreeHost);
  INGOT_DRIVER_FUNCTION(cuMemGetInfo);
  INGOT_DRIVER_FUNCTION(cuMemcpyAsync);
  INGOT_DRIVER_FUNCTION(cuMemsetD8Async);

  INGOT_DRIVER_FUNCTION(cuStreamCreate);
  INGOT_DRIVER_FUNCTION(cuStreamDestroy);
  INGOT_DRIVER_FUNCTION(cuStreamGetCtx);
  INGOT_DRIVER_FUNCTION(cuStreamSynchronize);
  INGOT_DRIVER_FUNCTION(cuStreamWaitEvent);
  INGOT_DRIVER_FUNCTION(cuEventCreate);
  INGOT_DRIVER_FUNCTION(cuEventDestroy);
  INGOT_DRIVER_FUNCTION(cuEventRecord);
  INGOT_DRIVER_FUNCTION(cuEventSynchronize);
  INGOT_DRIVER_FUNCTION(cuEventElapsedTime);

  INGOT_DRIVER_FUNCTION(cuThreadExchangeStreamCaptureMode);
  INGOT_DRIVER_FUNCTION(cuStreamIsCapturing);
  INGOT_DRIVER_FUNCTION(cuGraphCreate);
  INGOT_DRIVER_FUNCTION(cuGraphAddKernelNode);
  INGOT_DRIVER_FUNCTION(cuGraphKernelNodeSetAttribute);
  INGOT_DRIVER_FUNCTION(cuGraphDestroy);
  INGOT_DRIVER_FUNCTION(cuGraphInstantiateWithFlags);
  INGOT_DRIVER_FUNCTION(cuGraphUpload);
  INGOT_DRIVER_FUNCTION(cuGraphExecKernelNodeSetParams);
  INGOT_DRIVER_FUNCTION(cuGraphLaunch);
  INGOT_DRIVER_FUNCTION(cuGraphExecDestroy);

  INGOT_DRIVER_FUNCTION(cuModuleLoadData);
  INGOT_DRIVER_FUNCTION(cuModuleUnload);
  INGOT_DRIVER_FUNCTION(cuModuleGetFunction);
  INGOT_DRIVER_FUNCTION(cuFuncGetAttribute);
  INGOT_DRIVER_FUNCTION(cuFuncSetAttribute);
  INGOT_DRIVER_FUNCTION(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  INGOT_DRIVER_FUNCTION(cuOccupancyMaxActiveClusters);
  INGOT_DRIVER_FUNCTION(cuLaunchKernelEx);
  INGOT_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
  INGOT_DRIVER_FUNCTION(cuTensorMapEncodeIm2col);

  /// Null if the driver's graphs have only plain edges.
  decltype(&::cuGraphAddDependencies) cuGraphAddDependencies =
      cuda_version() < kFirstWithEdgeData
          ? nullptr
          : reinterpret_cast<decltype(&::cuGraphAddDependencies)>(find("cuGraphAddDependencies", kFirstWithEdgeData));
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
