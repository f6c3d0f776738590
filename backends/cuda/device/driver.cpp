#include "cuda/device/driver.h"

#include "base/fail.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kFix = "Ingot needs an NVIDIA driver of release 580 or later to use a GPU.";
constexpr int kOldestVersion = 13000;

[[noreturn]] void report(const Driver& api, CUresult result, std::string_view doing) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &meaning);
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::device,
       "CUDA failed while {}: {} ({})", doing, meaning ? meaning : "unknown error", name ? name : "no name");
}

Driver open_driver() {
  const SharedLibrary library("libcuda.so.1", kFix);
  // An old driver is named as such, before it is found to lack some function.
  INGOT_ENTRY_POINT(cuDriverGetVersion);
  int version = 0;
  cuDriverGetVersion(&version);
  if (version < kOldestVersion) {
    fail(ErrorCode::device, "The NVIDIA driver supports only CUDA {}.{}. {}", version / 1000, version % 1000 / 10,
         kFix);
  }
  Driver api{library};
  if (const CUresult result = api.cuInit(0); result != CUDA_SUCCESS) report(api, result, "starting the driver");
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver api = open_driver();
  return api;
}

void check(CUresult result, std::string_view doing) {
  if (result != CUDA_SUCCESS) report(driver(), result, doing);
}

}  // namespace ingot::cuda
