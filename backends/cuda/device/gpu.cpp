#include "cuda/device/gpu.h"

#include <algorithm>

#include "base/fail.h"
#include "base/memory.h"
#include "cuda/device/context.h"
#include "cuda/device/driver.h"
#include "cuda/device/known_gpus.h"
#include "cuda/device/recording.h"
#include "plan/memory.h"

namespace ingot::cuda {
namespace {

constexpr int kOldestArchitecture = 75;

}  // namespace

Target target_of(int ordinal) {
  const CUdevice device = device_at(ordinal);
  const auto attribute = [device](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device), "describing a GPU");
    return value;
  };
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size() - 1, device), "describing a GPU");
  // The clock is in kHz and the width in bits, and data moves on both edges.
  const std::int64_t bandwidth = std::int64_t{attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)} *
                                 attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 4'000'000;
  return as_requested({.backend = "cuda",
                       .model = name.data(),
                       .architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                       attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                       .processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                       .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                       .cache_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
                       .gigabytes_per_second = static_cast<int>(bandwidth)});
}

Gpu::Gpu(int ordinal, CUcontext context) : target_(target_of(ordinal)), context_(context) {
  if (target_.architecture < kOldestArchitecture) {
    fail(ErrorCode::device, "{} is sm_{}, and Ingot needs sm_{} (Turing) or later. Run on the CPU instead.",
         target_.model, target_.architecture, kOldestArchitecture);
  }
  // It is never released: executors stay for the life of the process.
  if (context_ == nullptr) check(driver().cuDevicePrimaryCtxRetain(&context_, device_at(ordinal)), "opening a GPU");
  id_ = id_of(context_);
  check(driver().cuDeviceGetAttribute(&integrated_, CU_DEVICE_ATTRIBUTE_INTEGRATED, device_at(ordinal)),
        "describing a GPU");
  if (is_stand_in(target_)) {
    int bytes = 0;
    check(driver().cuDeviceGetAttribute(&bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
                                        device_at(ordinal)),
          "describing a GPU");
    shared_percent_ = 100 * target_.shared_bytes / bytes;
  }
  const Visit visit(context_);
  check(driver().cuStreamCreate(&loading_stream_, CU_STREAM_NON_BLOCKING), "opening a GPU");
}

Gpu::~Gpu() {
  while_entered([this] { driver().cuStreamDestroy(loading_stream_); });
}

bool Gpu::is_lost() const { return id_of(context_) != id_; }

std::shared_ptr<void> Gpu::enter() {
  if (is_lost()) {
    fail(ErrorCode::device,
         "The CUDA context that this was made in has been destroyed or reset. Load the engine again.");
  }
  struct Entry {
    std::shared_ptr<Gpu> gpu;
    Visit visit{gpu->context_};
  };
  auto entry = std::make_shared<Entry>(shared_from_this());
  check(entry->visit.result(), "selecting a GPU");
  return entry;
}

void Gpu::while_entered(const std::function<void()>& work) const {
  if (is_forked_child() || is_lost()) return;
  const Visit visit(context_);
  if (visit.result() == CUDA_SUCCESS) work();
}

std::shared_ptr<void> Gpu::allocate(std::size_t bytes) {
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, std::max<std::size_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    std::size_t free = 0, total = 0;
    driver().cuMemGetInfo(&free, &total);
    fail(ErrorCode::out_of_memory,
         "{} has {} of its {} MiB free, and {} MiB more are needed. Use smaller shapes, FP16 or fewer contexts.",
         target_.model, free >> 20, total >> 20, ((bytes - 1) >> 20) + 1);
  }
  check(result, "allocating memory");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers
  return own(reinterpret_cast<void*>(address), [](void* memory) { driver().cuMemFree(device_address(memory)); });
}

// The driver allocates slowly and for one thread at a time, which would be most of the time that loading takes.
std::shared_ptr<void> Gpu::allocate_in_slab(std::size_t bytes) {
  constexpr std::size_t kAlignment = 1024, kSmall = 64 << 10, kSmallestSlab = 8 << 20, kLargestSlab = 32 << 20;
  if (bytes < kSmall || bytes > kLargestSlab / 2) return allocate(bytes);
  bytes = align_up(bytes, kAlignment);
  const std::scoped_lock lock(slabs_mutex_);
  std::erase_if(slabs_, [](const Slab& slab) { return slab.memory.expired(); });
  for (Slab& slab : slabs_) {
    std::shared_ptr<void> memory = slab.free >= bytes ? slab.memory.lock() : nullptr;
    if (memory) return {memory, static_cast<char*>(memory.get()) + (slab.free -= bytes)};
  }
  const std::size_t size = std::clamp(4 * bytes, kSmallestSlab, kLargestSlab) / kAlignment * kAlignment;
  std::shared_ptr<void> memory = allocate(size);
  slabs_.push_back({memory, size - bytes});
  return {memory, static_cast<char*>(memory.get()) + size - bytes};
}

std::shared_ptr<void> Gpu::upload(const void* data, std::size_t bytes, const Allocator& allocator) {
  std::shared_ptr<void> memory = allocator ? allocate_from(allocator, bytes) : allocate_in_slab(bytes);
  if (bytes == 0) return memory;
  check(driver().cuMemcpyAsync(device_address(memory.get()), device_address(data), bytes, loading_stream_),
        "copying to a GPU");
  finish_loading();
  return memory;
}

std::shared_ptr<void> Gpu::shared(std::string_view name, const std::function<std::shared_ptr<void>()>& make) {
  const std::scoped_lock lock(shared_mutex_);
  std::shared_ptr<void> object = shared_[name].lock();
  if (!object) shared_[name] = object = make();
  return object;
}

void Gpu::finish_loading() const { check(driver().cuStreamSynchronize(loading_stream_), "loading weights"); }

void Function::launch(const Grid& grid, std::span<const Parameter> parameters, Handle stream) const {
  if (std::ranges::count(grid.blocks, 0U) > 0) return;
  queue_kernel({function_, grid, gpu_->target().architecture >= 90, parameters}, stream);
}

unsigned grid_extent(std::int64_t blocks) {
  if (blocks > INT32_MAX) fail(ErrorCode::unsupported, "A tensor is too large for one kernel. Use smaller shapes.");
  return static_cast<unsigned>(blocks);
}

int Function::resident_blocks(const Grid& grid) const {
  int count = 0;
  if (grid.cluster > 1) {
    Grid one_cluster = grid;
    one_cluster.blocks = {grid.cluster, 1, 1};
    const Configuration configuration(one_cluster, false, nullptr);
    check(driver().cuOccupancyMaxActiveClusters(&count, function_, &configuration), "sizing a grid");
    return count * static_cast<int>(grid.cluster);
  }
  check(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&count, function_, static_cast<int>(grid.threads),
                                                             grid.shared_bytes),
        "sizing a grid");
  return count * gpu_->target().processors;
}

Module::Module(std::shared_ptr<Gpu> gpu, const std::string& code) : gpu_(std::move(gpu)) {
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, code.data()), "loading a kernel");
  module_ = gpu_->own(module, driver().cuModuleUnload);
}

Function Module::function(const char* name) const {
  Function kernel;
  kernel.gpu_ = gpu_.get();
  check(driver().cuModuleGetFunction(&kernel.function_, module_.get(), name), "finding a kernel");
  int static_bytes = 0;
  check(driver().cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel.function_),
        "describing a kernel");
  check(driver().cuFuncSetAttribute(kernel.function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    gpu_->target().shared_bytes - static_bytes),
        "giving a kernel shared memory");
  if (const std::optional<int> percent = gpu_->shared_percent()) {
    check(driver().cuFuncSetAttribute(kernel.function_, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, *percent),
          "limiting a kernel's shared memory");
  }
  return kernel;
}

}  // namespace ingot::cuda
