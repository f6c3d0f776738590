#include "support/fake_device.h"

#include <cstring>
#include <utility>

#include "base/fail.h"
#include "base/memory.h"
#include "compile/compile.h"
#include "reference/evaluate.h"
#include "tune/tuner.h"

namespace ingot::test {

class FakeDevice::FakeKernel final : public Kernel {
 public:
  FakeKernel(FakeDevice& device, Routine routine) : device_(device), routine_(std::move(routine)) {}

  BoundKernel bind(const Bindings& symbols, int) const override {
    ++device_.binds;
    return {kWorkspaceBytes, [this, symbols](const Launch& launch) {
              const auto work = [=, this, buffers = std::vector(launch.buffers.begin(), launch.buffers.end())] {
                run({buffers, launch.workspace, launch.fault, nullptr, 0, launch.backwards}, symbols);
              };
              device_.recording_ != nullptr ? device_.recording_->push_back(work) : work();
            }};
  }

 private:
  static constexpr std::size_t kWorkspaceBytes = 100;

  void run(const Launch& launch, const Bindings& symbols) const {
    const auto& [task, tactic, code, variants] = routine_;
    for (const void* buffer : launch.buffers) {
      if (!device_.owns(buffer) || reinterpret_cast<std::uintptr_t>(buffer) % kBufferAlignment != 0) {
        fail(ErrorCode::internal, "a buffer is not the device's own, or is not aligned");
      }
    }
    ++device_.launches;
    device_.history.emplace_back(tactic.kernel, launch.backwards);
    const auto setting = [&](const char* name) {
      return tactic.settings.contains(name) ? tactic.settings.at(name) : 0;
    };
    const bool cold = std::exchange(device_.last_kernel_, this) != this;
    device_.microseconds_ += setting("us") + (task.is_pair() ? setting("pair") : 0) + (cold ? setting("cold") : 0) +
                             (setting("each") > 0 ? setting("each") * task.outputs[0].shape[0].evaluate(symbols) : 0);
    std::memset(launch.workspace, 0xff, kWorkspaceBytes);
    if (tactic.kernel == "lazy") return;
    if (!reference::run(task, launch.buffers, symbols)) *launch.fault = {.extent = 0};
    if (tactic.kernel == "nearly") {
      const std::span all(static_cast<float*>(launch.buffers.back()),
                          product(task.outputs.back().shape).evaluate(symbols));
      for (float& value : all) value *= 1.01F;
    }
    if (tactic.kernel == "wrong" || tactic.kernel == device_.spoilt)
      store_number(launch.buffers.back(), task.outputs.back().dtype, 0, {.real = 9});
  }

  FakeDevice& device_;
  Routine routine_;
};

std::size_t FakeDevice::live_bytes() const {
  std::size_t total = 0;
  for (const auto& [start, bytes] : live_) total += bytes;
  return total;
}

Plan FakeDevice::plan_of(const Graph& graph) const {
  const BuildOptions options{.device = Device::cpu(), .tf32 = false};
  Plan plan = make_plan(make_portable(graph, Precision::as_model), {}, options, *this, target_);
  tune(plan, {}, options, *this, target_, nullptr);
  return plan;
}

std::string FakeDevice::compile(const Task&, const Tactic& tactic, const Target&) const {
  if (tactic.kernel == "invalid") fail(ErrorCode::internal, "it does not compile");
  return "code of " + text(tactic);
}

std::shared_ptr<void> FakeDevice::allocate(std::size_t bytes) {
  if (allocations_left == 0) fail(ErrorCode::out_of_memory, "{} more was needed", size_text(bytes));
  if (allocations_left > 0) --allocations_left;
  ++allocations;
  const std::shared_ptr<void> memory = allocate_host(bytes);
  std::memset(memory.get(), 0xff, bytes);
  live_[static_cast<std::byte*>(memory.get())] = bytes;
  return {memory.get(), [this, memory](void* start) { live_.erase(static_cast<std::byte*>(start)); }};
}

bool FakeDevice::owns(const void* address) const {
  const auto after = live_.upper_bound(static_cast<const std::byte*>(address));
  return after != live_.begin() && address < std::prev(after)->first + std::prev(after)->second;
}

void FakeDevice::copy(void* to, const void* from, std::size_t bytes, Handle) { std::memcpy(to, from, bytes); }

double FakeDevice::milliseconds(Handle from_event, Handle to_event) {
  ++timings;
  return (*static_cast<double*>(to_event) - *static_cast<double*>(from_event)) / 1000;
}

std::function<void(Handle)> FakeDevice::capture(std::function<void(Handle)> work) {
  ++captures;
  std::vector<std::function<void()>> recorded;
  recording_ = &recorded;
  const std::shared_ptr<void> stop(nullptr, [this](void*) { recording_ = nullptr; });
  work(nullptr);
  return [recorded = std::move(recorded)](Handle) {
    for (const auto& launch : recorded) launch();
  };
}

std::unique_ptr<Kernel> FakeDevice::load(const Routine& routine, std::span<const void* const>, const Allocator&) {
  if (routine.tactic.kernel == "broken") fail(ErrorCode::device, "it cannot be loaded");
  return std::make_unique<FakeKernel>(*this, routine);
}

}  // namespace ingot::test
