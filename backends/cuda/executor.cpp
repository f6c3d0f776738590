#include "cuda/executor.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/system.h"
#include "cuda/device/context.h"
#include "cuda/device/driver.h"
#include "cuda/device/gpu.h"
#include "cuda/device/patching.h"
#include "cuda/family/host_sizes.h"
#include "cuda/family/speeds.h"
#include "cuda/select/families.h"

namespace ingot::cuda {
namespace {

CUstream as_stream(Handle stream) { return static_cast<CUstream>(stream); }
CUevent as_event(Handle event) { return static_cast<CUevent>(event); }

class CudaExecutor final : public Executor {
 public:
  CudaExecutor(int ordinal, CUcontext context) : gpu_(std::make_shared<Gpu>(ordinal, context)) {}

  const Target& target() const override { return gpu_->target(); }
  double floor_microseconds(const Task& task, const Cost& cost) const override {
    constexpr double kWgmmaGain = 1.78;  // An H100 sustains 800 TFLOP/s with it, and 450 with mma.sync.
    const Speeds speeds = speeds_of(target());
    const Task& product = task.main();
    const bool has_wgmma = target().architecture == 90 && (product.operand_type != DType::f32 || product.tf32);
    const double flops = speeds.flops(product) * target().processors * (has_wgmma ? kWgmmaGain : 1);
    return std::max(cost.flops / flops, cost.bytes / speeds.memory_bytes);
  }
  bool is_lost() const override { return gpu_->is_lost(); }
  std::shared_ptr<void> enter() override { return gpu_->enter(); }
  std::shared_ptr<void> allocate(std::size_t bytes) override { return gpu_->allocate(bytes); }

  std::shared_ptr<void> allocate_pinned(std::size_t bytes) override {
    void* memory = nullptr;
    check(driver().cuMemHostAlloc(&memory, std::max<std::size_t>(bytes, 1),
                                  CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
          "allocating pinned host memory");
    return gpu_->own(memory, driver().cuMemFreeHost);
  }

  bool shares_host_memory() const override { return gpu_->is_integrated(); }

  void copy(void* to, const void* from, std::size_t bytes, Handle stream) override {
    if (bytes == 0) return;
    queue_outside_graphs(
        [=](Handle on) {
          check(driver().cuMemcpyAsync(device_address(to), device_address(from), bytes, as_stream(on)),
                "copying memory");
        },
        stream);
  }

  std::shared_ptr<void> create_stream() override {
    CUstream stream = nullptr;
    check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "creating a stream");
    return gpu_->own(stream, driver().cuStreamDestroy);
  }

  void synchronize(Handle stream) override {
    check(driver().cuStreamSynchronize(as_stream(stream)), "waiting for a stream");
  }

  std::shared_ptr<void> create_event(bool timed) override {
    CUevent event = nullptr;
    check(driver().cuEventCreate(&event, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING), "creating an event");
    return gpu_->own(event, driver().cuEventDestroy);
  }

  void record(Handle event, Handle stream) override {
    check(driver().cuEventRecord(as_event(event), as_stream(stream)), "recording an event");
  }

  void wait(Handle event) override { check(driver().cuEventSynchronize(as_event(event)), "waiting for an event"); }

  void wait(Handle event, Handle stream) override {
    check(driver().cuStreamWaitEvent(as_stream(stream), as_event(event), 0), "ordering two streams");
  }

  double milliseconds(Handle from_event, Handle to_event) override {
    float elapsed = 0;
    const auto measure = [&] {
      return driver().cuEventElapsedTime(&elapsed, as_event(from_event), as_event(to_event));
    };
    if (measure() == CUDA_SUCCESS) return elapsed;  // Even a wait for what is done takes a microsecond or so.
    wait(from_event);
    wait(to_event);
    check(measure(), "timing two events");
    return elapsed;
  }

  Queueing capture(Queueing work) override { return cuda::record(*gpu_, std::move(work)); }
  void begin_step(int step, std::span<const int> awaited, Handle stream) override {
    cuda::begin_step(step, awaited, stream);
  }
  Launcher create_launcher() override { return patching_launcher(gpu_); }

  bool is_capturing(Handle stream) override {
    if (is_recording(stream)) return true;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    check(driver().cuStreamIsCapturing(as_stream(stream), &status), "querying a stream");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  void begin_range(const char* name) override { nvtxRangePushA(name); }
  void end_range() override { nvtxRangePop(); }

  std::unique_ptr<Kernel> load(const Routine& routine, std::span<const void* const> constants,
                               const Allocator& allocator) override {
    std::vector<std::span<std::byte>> packed_memory;
    const HostSizes sizes(routine.task);
    auto kernel = family_of(routine.tactic)
                      .load({gpu_, module_of(routine.code), sizes.task(), sizes.definitions(), routine.tactic,
                             constants, allocator, packed_memory});
    kernel->packed_memory = std::move(packed_memory);
    gpu_->finish_loading();
    return kernel;
  }

 private:
  /// Steps with the same cubin share one copy, which also keeps it warm in the GPU's instruction cache.
  std::shared_ptr<const Module> module_of(const std::string& cubin) {
    if (cubin.empty()) return nullptr;
    const std::string key = digest(cubin);
    const std::scoped_lock lock(mutex_);
    std::erase_if(modules_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<const Module> module = modules_[key].lock();
    if (!module) modules_[key] = module = std::make_shared<Module>(gpu_, cubin);
    return module;
  }

  std::shared_ptr<Gpu> gpu_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const Module>> modules_;
};

}  // namespace

std::shared_ptr<Executor> open_executor(int ordinal) { return std::make_shared<CudaExecutor>(ordinal, nullptr); }

Executor* guest_executor(int ordinal, Handle stream) {
  struct Guests {
    std::mutex mutex;
    std::map<std::pair<std::uint64_t, int>, std::unique_ptr<Executor>> by_context;  // Null where Ingot is no guest.
  };
  static Guests& guests = *new Guests;
  CUcontext context = context_of(as_stream(stream));
  const std::optional<std::uint64_t> id = id_of(context);
  if (!id) return nullptr;
  const std::scoped_lock lock(guests.mutex);
  if (const auto known = guests.by_context.find({*id, ordinal}); known != guests.by_context.end())
    return known->second.get();
  auto executor = is_callers_own(context, ordinal) ? std::make_unique<CudaExecutor>(ordinal, context) : nullptr;
  return (guests.by_context[{*id, ordinal}] = std::move(executor)).get();
}

}  // namespace ingot::cuda
