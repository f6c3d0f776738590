#include "driver/mock_driver.h"

#include <cuda.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <span>
#include <utility>

#include "base/platform/platform.h"
#include "support/cuda_targets.h"

namespace ingot::test {

MockDriver& mock_driver() {
  static auto* const state = new MockDriver;
  return *state;
}

namespace {

std::mutex mutex;

CUresult note(const char* name) {
  const std::scoped_lock lock(mutex);
  ++mock_driver().calls[name];
  return CUDA_SUCCESS;
}

template <class Place, class Value>
CUresult give(const char* name, Place* place, Value value) {
  *place = static_cast<Place>(value);
  return note(name);
}

template <class T>
T* some() {
  return reinterpret_cast<T*>(&mutex);
}

Target described_gpu() {
  const char* name = std::getenv("INGOT_MOCK_GPU");
  return name == nullptr ? h100() : cuda::known_gpus().at(name);
}

struct MockFunction {
  std::string name;
  int static_bytes = 0, most_dynamic_bytes = 0;
};
using MockModule = std::map<std::string, MockFunction>;

struct ElfHeader {
  std::uint64_t before[5], sections_offset;
  std::uint16_t between[6], sections, section_of_names;
};
struct ElfSection {
  std::uint32_t name, between[5];
  std::uint64_t offset, size, after[3];
};

/// A cubin has a section for each kernel's static shared memory.
MockModule* module_of(const char* code) {
  constexpr std::string_view kPrefix = ".nv.shared.";
  auto* const module = new MockModule;
  if (std::strncmp(code, "\177ELF", 4) != 0) return module;
  const auto& header = *reinterpret_cast<const ElfHeader*>(code);
  const std::span sections(reinterpret_cast<const ElfSection*>(code + header.sections_offset), header.sections);
  // From Hopper on, it starts with the kilobyte that the system keeps.
  const int reserved = described_gpu().architecture >= 90 ? 1024 : 0;
  for (const ElfSection& section : sections) {
    const std::string name = code + sections[header.section_of_names].offset + section.name;
    if (name.starts_with(kPrefix))
      (*module)[name.substr(kPrefix.size())].static_bytes = std::max(static_cast<int>(section.size) - reserved, 0);
  }
  return module;
}

/// A real driver refuses such a launch too.
bool is_too_large(const MockFunction& function, unsigned threads, unsigned dynamic_bytes) {
  return threads > 1024 || std::cmp_greater(dynamic_bytes, function.most_dynamic_bytes);
}

std::vector<MockLaunch>& nodes_of(void* graph) { return *static_cast<std::vector<MockLaunch>*>(graph); }
constexpr std::align_val_t kAlignment{1024};
void* memory_of(std::size_t bytes) { return operator new(bytes, kAlignment, std::nothrow); }

}  // namespace
}  // namespace ingot::test

using namespace ingot::platform;
using namespace ingot::test;

// cuGetProcAddress finds each by its name here, whatever the parameters that it needs.
// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define EXPORTED extern "C" INGOT_VISIBLE CUresult
#define ENTRY(name, ...) EXPORTED mock_##name(__VA_ARGS__)
#define NOTED(name) \
  EXPORTED mock_##name() { return note(#name); }
#define GIVES(name, Type, value) \
  EXPORTED mock_##name(Type* place) { return give(#name, place, value); }

EXPORTED cuInit(unsigned) { return CUDA_SUCCESS; }
EXPORTED cuDriverGetVersion(int* version) { return give("cuDriverGetVersion", version, 13000); }
EXPORTED cuGetProcAddress(const char* name, void** function, int version, cuuint64_t, CUdriverProcAddressQueryResult*) {
  mock_driver().newest_version = std::max(mock_driver().newest_version, version);
  *function = find_symbol(loaded_library(kDriverLibrary), (std::string("mock_") + name).c_str());
  return CUDA_SUCCESS;
}

// clang-format off
NOTED(cuGetErrorName) NOTED(cuGetErrorString) NOTED(cuDeviceGet) 
NOTED(cuDevicePrimaryCtxRelease) NOTED(cuDevicePrimaryCtxGetState) NOTED(cuCtxGetCurrent) NOTED(cuCtxGetDevice)
NOTED(cuCtxGetId) NOTED(cuCtxPushCurrent) NOTED(cuCtxPopCurrent) NOTED(cuMemGetInfo) NOTED(cuMemsetD8Async)
NOTED(cuStreamDestroy) NOTED(cuStreamGetCtx) NOTED(cuStreamSynchronize) NOTED(cuStreamWaitEvent) NOTED(cuEventDestroy)
NOTED(cuEventRecord) NOTED(cuEventSynchronize) NOTED(cuEventElapsedTime) NOTED(cuThreadExchangeStreamCaptureMode)
NOTED(cuStreamIsCapturing) NOTED(cuGraphKernelNodeSetAttribute) NOTED(cuGraphDestroy) NOTED(cuGraphUpload)
NOTED(cuGraphExecKernelNodeSetParams)
NOTED(cuTensorMapEncodeIm2col)
NOTED(cuInit) GIVES(cuDriverGetVersion, int, 13000)
GIVES(cuDeviceGetCount, int, 1)
GIVES(cuDevicePrimaryCtxRetain, CUcontext, some<CUctx_st>())
GIVES(cuStreamCreate, CUstream, some<CUstream_st>())
GIVES(cuEventCreate, CUevent, some<CUevent_st>())
GIVES(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, 1)
GIVES(cuOccupancyMaxActiveClusters, int, 16)
GIVES(cuGraphCreate, void*, new std::vector<MockLaunch>)
    // clang-format on

    ENTRY(cuDeviceGetAttribute, int* value, CUdevice_attribute which) {
  const ingot::Target gpu = described_gpu();
  const std::map<int, int> known{{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu.architecture / 10},
                                 {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu.architecture % 10},
                                 {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu.processors},
                                 {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu.shared_bytes},
                                 {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, gpu.shared_bytes + 1024},
                                 {CU_DEVICE_ATTRIBUTE_INTEGRATED, gpu.model == "Orin"},
                                 {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, gpu.cache_bytes},
                                 {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 4000 * gpu.gigabytes_per_second},
                                 {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 1000}};
  return give("cuDeviceGetAttribute", value, known.contains(which) ? known.at(which) : 0);
}

ENTRY(cuDeviceGetName, char* name, int room) {
  described_gpu().model.copy(name, room);
  return CUDA_SUCCESS;
}

ENTRY(cuMemAlloc, void** memory, std::size_t bytes) { return give("cuMemAlloc", memory, memory_of(bytes)); }
ENTRY(cuMemHostAlloc, void** memory, std::size_t bytes) { return give("cuMemHostAlloc", memory, memory_of(bytes)); }
ENTRY(cuMemFree, void* memory) {
  operator delete(memory, kAlignment);
  return note("cuMemFree");
}
ENTRY(cuMemFreeHost, void* memory) { return mock_cuMemFree(memory); }
ENTRY(cuMemcpyAsync, void* to, const void* from, std::size_t bytes) {
  std::memmove(to, from, bytes);
  return note("cuMemcpyAsync");
}

ENTRY(cuModuleLoadData, MockModule** module, const char* code) {
  return give("cuModuleLoadData", module, module_of(code));
}
ENTRY(cuModuleUnload, MockModule* module) {
  delete module;
  return note("cuModuleUnload");
}
ENTRY(cuModuleGetFunction, MockFunction** function, MockModule* module, const char* name) {
  const std::scoped_lock lock(mutex);
  *function = &(*module)[name];
  (*function)->name = name;
  return CUDA_SUCCESS;
}
ENTRY(cuFuncGetAttribute, int* bytes, CUfunction_attribute, const MockFunction* function) {
  return give("cuFuncGetAttribute", bytes, function->static_bytes);
}
ENTRY(cuFuncSetAttribute, MockFunction* function, CUfunction_attribute which, int value) {
  const std::scoped_lock lock(mutex);
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_SUCCESS;
  function->most_dynamic_bytes = value;
  return value < 0 || function->static_bytes + value > described_gpu().shared_bytes ? CUDA_ERROR_INVALID_VALUE
                                                                                    : CUDA_SUCCESS;
}

ENTRY(cuTensorMapEncodeTiled, void*, int, unsigned rank, void*, const std::uint64_t* extents) {
  mock_driver().tensor_maps.emplace_back(extents, extents + rank);
  return CUDA_SUCCESS;
}

ENTRY(cuLaunchKernelEx, const CUlaunchConfig* launch, const MockFunction* function) {
  if (is_too_large(*function, launch->blockDimX, launch->sharedMemBytes)) return CUDA_ERROR_INVALID_VALUE;
  const auto early = std::ranges::count(launch->attrs, launch->attrs + launch->numAttrs,
                                        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, &CUlaunchAttribute::id);
  mock_driver().launches.push_back({function->name, launch->gridDimX, early > 0});
  return note("cuLaunchKernelEx");
}

ENTRY(cuGraphAddKernelNode, void** node, void* graph, void*, std::size_t waits, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  const auto& function = *reinterpret_cast<const MockFunction*>(kernel->func);
  if (is_too_large(function, kernel->blockDimX, kernel->sharedMemBytes)) return CUDA_ERROR_INVALID_VALUE;
  // With no edge yet, nothing would hold it back.
  nodes_of(graph).push_back({function.name, kernel->gridDimX, waits == 0 && !nodes_of(graph).empty()});
  return give("cuGraphAddKernelNode", node, graph);
}
ENTRY(cuGraphAddDependencies, void* graph, void*, void*, const CUgraphEdgeData* edge) {
  nodes_of(graph).back().starts_early = edge->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  return note("cuGraphAddDependencies");
}
ENTRY(cuGraphInstantiateWithFlags, void** executable, void* graph) {
  return give("cuGraphInstantiate", executable, graph);
}
ENTRY(cuGraphLaunch, void* executable) {
  std::ranges::copy(nodes_of(executable), std::back_inserter(mock_driver().launches));
  return note("cuGraphLaunch");
}
ENTRY(cuGraphExecDestroy, void* executable) {
  delete &nodes_of(executable);
  return CUDA_SUCCESS;
}
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
