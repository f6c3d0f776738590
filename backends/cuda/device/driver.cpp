#include "cuda/device/driver.h"

#include "base/fail.h"
#include "base/platform/platform.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kFix =
    "Ingot needs an NVIDIA driver of release 525 or later to use a GPU. To run on the CPU, ask for that device "
    "(ingotexec --device=cpu or INGOT_DEVICE=cpu).";

bool forked = false;

[[noreturn]] void refuse_forked_child() {
  fail(ErrorCode::device,
       "CUDA cannot be used in a process that was forked after its parent had started it. Start workers afresh (in "
       "Python, with multiprocessing's 'spawn' method), or fork before the first use of the GPU.");
}

[[noreturn]] void report(const Driver& api, CUresult result, std::string_view doing) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &meaning);
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::device,
       "CUDA failed while {}: {} ({})", doing, meaning ? meaning : "unknown error", name ? name : "no name");
}

Driver open_driver() {
  const SharedLibrary library(platform::kDriverLibrary, kFix);
  // An old driver is named as such, before it is found to lack some function.
  if (cuda_version() < Driver::kOldestVersion)
    fail(ErrorCode::device, "The NVIDIA driver supports only CUDA {}. {}", version_text(cuda_version()), kFix);
  Driver api{library};
  const CUresult result = api.cuInit(0);
  if (result == CUDA_ERROR_NOT_INITIALIZED) refuse_forked_child();  // Something else in the parent had started it.
  if (result != CUDA_SUCCESS) report(api, result, "starting the driver");
  platform::on_fork(nullptr, nullptr, [] { forked = true; });
  return api;
}

}  // namespace

void* Driver::find(const char* name, int since) const {
  INGOT_ENTRY_POINT(cuGetProcAddress);
  void* address = nullptr;
  cuGetProcAddress(name, &address, since, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  if (address == nullptr) fail(ErrorCode::device, "The NVIDIA driver has no {}. {}", name, kFix);
  return address;
}

const Driver& driver() {
  if (forked) refuse_forked_child();
  static const Driver api = open_driver();
  return api;
}

bool is_forked_child() { return forked; }

bool machine_has_gpu() {
  try {
    const SharedLibrary library(platform::kDriverLibrary, kFix);
    INGOT_ENTRY_POINT(cuInit);
    const CUresult result = cuInit(0);
    return result != CUDA_ERROR_NO_DEVICE && result != CUDA_ERROR_STUB_LIBRARY;
  } catch (const Error&) {
    return false;
  }
}

void check(CUresult result, std::string_view doing) {
  if (result != CUDA_SUCCESS) report(driver(), result, doing);
}

}  // namespace ingot::cuda
