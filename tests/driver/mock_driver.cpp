#include "driver/mock_driver.h"

#include <cuda.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>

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

std::vector<MockLaunch>& nodes_of(void* graph) { return *static_cast<std::vector<MockLaunch>*>(graph); }
void* memory_of(std::size_t bytes) { return std::aligned_alloc(1024, (bytes / 1024 + 1) * 1024); }

}  // namespace
}  // namespace ingot::test

using namespace ingot::test;

// Each is exported under the versioned name that cuda.h gives it, whatever the parameters that it needs.
// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define QUOTED(name) #name
#define ENTRY(name, ...)                                                              \
  [[gnu::visibility("default")]] CUresult mock_##name(__VA_ARGS__) asm(QUOTED(name)); \
  CUresult mock_##name(__VA_ARGS__)
#define NOTED(name)                                                        \
  [[gnu::visibility("default")]] CUresult mock_##name() asm(QUOTED(name)); \
  CUresult mock_##name() { return note(#name); }
#define GIVES(name, Type, value)                                                      \
  [[gnu::visibility("default")]] CUresult mock_##name(Type* place) asm(QUOTED(name)); \
  CUresult mock_##name(Type* place) { return give(#name, place, value); }

// clang-format off
NOTED(cuInit) NOTED(cuGetErrorName) NOTED(cuGetErrorString) NOTED(cuDeviceGet) NOTED(cuDeviceGetName)
NOTED(cuDevicePrimaryCtxRelease) NOTED(cuDevicePrimaryCtxGetState) NOTED(cuCtxGetCurrent) NOTED(cuCtxGetDevice_v2)
NOTED(cuCtxGetId) NOTED(cuCtxPushCurrent) NOTED(cuCtxPopCurrent) NOTED(cuMemGetInfo) NOTED(cuMemsetD8Async)
NOTED(cuStreamDestroy) NOTED(cuStreamGetCtx) NOTED(cuStreamSynchronize) NOTED(cuStreamWaitEvent) NOTED(cuEventDestroy)
NOTED(cuEventRecord) NOTED(cuEventSynchronize) NOTED(cuEventElapsedTime) NOTED(cuThreadExchangeStreamCaptureMode)
NOTED(cuStreamIsCapturing) NOTED(cuGraphKernelNodeSetAttribute) NOTED(cuGraphDestroy) NOTED(cuGraphUpload)
NOTED(cuGraphExecKernelNodeSetParams)
NOTED(cuModuleUnload) NOTED(cuFuncGetAttribute) NOTED(cuFuncSetAttribute) NOTED(cuTensorMapEncodeIm2col)
GIVES(cuDriverGetVersion, int, 13000)
GIVES(cuDeviceGetCount, int, 1)
GIVES(cuDevicePrimaryCtxRetain, CUcontext, some<CUctx_st>())
GIVES(cuStreamCreate, CUstream, some<CUstream_st>())
GIVES(cuEventCreate, CUevent, some<CUevent_st>())
GIVES(cuModuleLoadData, CUmodule, some<CUmod_st>())
GIVES(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, 1)
GIVES(cuOccupancyMaxActiveClusters, int, 16)
GIVES(cuGraphCreate, void*, new std::vector<MockLaunch>)
    // clang-format on

    ENTRY(cuDeviceGetAttribute, int* value, CUdevice_attribute which) {
  const std::map<int, int> known{{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                                 {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
                                 {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 232448}};
  return give("cuDeviceGetAttribute", value, known.contains(which) ? known.at(which) : 0);
}

ENTRY(cuMemAlloc, void** memory, std::size_t bytes) { return give("cuMemAlloc", memory, memory_of(bytes)); }
ENTRY(cuMemHostAlloc, void** memory, std::size_t bytes) { return give("cuMemHostAlloc", memory, memory_of(bytes)); }
ENTRY(cuMemFree, void* memory) {
  std::free(memory);
  return note("cuMemFree");
}
ENTRY(cuMemFreeHost, void* memory) { return mock_cuMemFree(memory); }
ENTRY(cuMemcpyAsync, void* to, const void* from, std::size_t bytes) {
  std::memmove(to, from, bytes);
  return note("cuMemcpyAsync");
}

ENTRY(cuModuleGetFunction, const char** function, CUmodule, const char* name) {
  static std::set<std::string> names;
  const std::scoped_lock lock(mutex);
  *function = names.insert(name).first->c_str();
  return CUDA_SUCCESS;
}

ENTRY(cuTensorMapEncodeTiled, void*, int, unsigned rank, void*, const std::uint64_t* extents) {
  mock_driver().tensor_maps.emplace_back(extents, extents + rank);
  return CUDA_SUCCESS;
}

ENTRY(cuLaunchKernelEx, const CUlaunchConfig* launch, const char* function) {
  const auto early = std::ranges::count(launch->attrs, launch->attrs + launch->numAttrs,
                                        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, &CUlaunchAttribute::id);
  mock_driver().launches.push_back({function, launch->gridDimX, early > 0});
  return note("cuLaunchKernelEx");
}

ENTRY(cuGraphAddKernelNode, void** node, void* graph, void*, std::size_t, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  nodes_of(graph).push_back({reinterpret_cast<const char*>(kernel->func), kernel->gridDimX, false});
  return give("cuGraphAddKernelNode", node, graph);
}
ENTRY(cuGraphAddDependencies, void* graph, void*, void*, const CUgraphEdgeData* edge) {
  nodes_of(graph).back().starts_early = edge->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  return CUDA_SUCCESS;
}
ENTRY(cuGraphInstantiate, void** executable, void* graph) { return give("cuGraphInstantiate", executable, graph); }
ENTRY(cuGraphLaunch, void* executable) {
  std::ranges::copy(nodes_of(executable), std::back_inserter(mock_driver().launches));
  return note("cuGraphLaunch");
}
ENTRY(cuGraphExecDestroy, void* executable) {
  delete &nodes_of(executable);
  return CUDA_SUCCESS;
}
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
