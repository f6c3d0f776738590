#include "cpu/backend.h"

#include <fmt/format.h>

#include <chrono>
#include <cstring>

#include "base/fail.h"
#include "cpu/heavy/methods.h"
#include "cpu/host/memory.h"
#include "cpu/host/threads.h"
#include "cpu/kernels.h"
#include "cpu/simd/elementwise.h"
#include "cpu/simd/gemm.h"

namespace ingot::cpu {
namespace {

using Moment = std::chrono::steady_clock::time_point;

/// Work is done as it is queued, so streams hold nothing and an event is only a time.
class CpuExecutor final : public Executor {
 public:
  const Target& target() const override { return target_; }
  double floor_microseconds(const Task& /*task*/, const Cost& cost) const override {
    // Nominal cores at 3 GHz, with two multiply-add units and 32 bytes a cycle from their own caches.
    const double cycles = 3000.0 * thread_limit(0), lanes = gemm_kernels().panel / 2.0;
    return std::max(cost.flops / (4 * lanes), cost.bytes / 32) / cycles;
  }
  std::shared_ptr<void> enter() override { return claim_share(); }

  std::shared_ptr<void> allocate(std::size_t bytes) override { return cpu::allocate(bytes); }
  std::shared_ptr<void> allocate_pinned(std::size_t bytes) override { return cpu::allocate(bytes); }
  void copy(void* to, const void* from, std::size_t bytes, Handle /*stream*/) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }

  std::shared_ptr<void> create_stream() override { return nullptr; }
  void synchronize(Handle /*stream*/) override {}
  std::shared_ptr<void> create_event(bool /*timed*/) override { return std::make_shared<Moment>(); }
  void record(Handle event, Handle /*stream*/) override { *static_cast<Moment*>(event) = Moment::clock::now(); }
  void wait(Handle /*event*/) override {}
  void wait(Handle /*event*/, Handle /*stream*/) override {}
  double milliseconds(Handle from_event, Handle to_event) override {
    const auto elapsed = *static_cast<Moment*>(to_event) - *static_cast<Moment*>(from_event);
    return std::chrono::duration<double, std::milli>(elapsed).count();
  }

  std::function<void(Handle)> capture(std::function<void(Handle)> work) override { return work; }
  bool is_capturing(Handle /*stream*/) override { return false; }

  std::unique_ptr<Kernel> load(const Routine& routine, std::span<const void* const> constants,
                               const Allocator& /*allocator*/) override {
    return load_kernel(routine, constants);
  }

 private:
  Target target_{"cpu", instruction_set()};
};

class CpuBackend final : public Backend {
 public:
  DType operand_type(DType wanted, const Target& /*target*/) const override {
    return is_float(wanted) ? compute_type(wanted) : wanted;
  }
  bool fuses_attention(const Graph& /*graph*/, const Node& /*node*/, Arithmetic arithmetic,
                       const Target& /*target*/) const override {
    return compute_type(arithmetic.dtype) == DType::f32;
  }
  bool fuses_shortcut(const Graph& /*graph*/, const Node& /*main*/, const Node& /*shortcut*/, Arithmetic /*arithmetic*/,
                      const Target& /*target*/) const override {
    return false;
  }
  bool knows_softmax() const override { return true; }
  bool looks_up_rows() const override { return true; }
  bool multiplies_packed(const op::Coding& /*coding*/, std::int64_t /*depth*/, DType dtype) const override {
    return dtype == DType::f32;
  }

  std::vector<Tactic> tactics(const Task& task, const Bindings& typical, int effort,
                              const Target& /*target*/) const override {
    std::vector<Tactic> tactics = all_tactics(task, typical);
    // The interpreter is only a last resort. Timing the others costs many runs of the model and seldom changes the
    // choice.
    if (tactics.size() > 1) tactics.pop_back();
    if (effort < 4) tactics.resize(1);
    return tactics;
  }
  std::string compile(const Task& /*task*/, const Tactic& /*tactic*/, const Target& /*target*/) const override {
    return {};
  }

  int device_count() const override { return 1; }
  std::shared_ptr<Executor> open(int ordinal) const override {
    if (ordinal != 0)
      fail(ErrorCode::device, "there is no CPU device {}; all the cores are one device, number 0", ordinal);
    return std::make_shared<CpuExecutor>();
  }
  std::vector<std::string> diagnose() const override {
    std::string line = fmt::format("CPU: {} threads with {}", thread_limit(0), instruction_set());
#if INGOT_ONEDNN
    line += ", oneDNN " + onednn_version();
#endif
    return {line};
  }
};

}  // namespace
}  // namespace ingot::cpu

ingot::Backend* ingot_backend(const char* version) {
  static ingot::cpu::CpuBackend backend;
  return std::strcmp(version, INGOT_VERSION) == 0 ? &backend : nullptr;
}
