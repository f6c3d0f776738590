#pragma once

#include <atomic>
#include <map>

#include "plan/backend.h"

namespace ingot::test {

/// A back end and its one device, which runs tasks on the reference evaluator, keeps a make-believe clock, and counts
/// what it is asked to do. Like a GPU, it refuses to launch a kernel on memory that it did not allocate.
///
/// It offers `offered` for every task. A tactic's "us" is the time that it takes, and its kernel may be "wrong",
/// "nearly" (1% off), "lazy" (writes nothing), "broken" (cannot be loaded) or "invalid" (does not compile). It takes
/// "cold" more when it follows another kernel, "pair" more for a pair, and "each" more for each unit of the product of
/// its symbols.
class FakeDevice final : public Backend, public Executor {
 public:
  std::vector<Tactic> offered{{"plain", {{"us", 1}}}};
  double guess = std::numeric_limits<double>::infinity();  ///< The estimate for every task.
  /// How many more allocations succeed; negative for all of them.
  int allocations_left = -1;
  bool caller_is_capturing = false;
  std::atomic<int> allocations = 0, binds = 0, captures = 0, launches = 0, timings = 0;
  std::string spoilt;                                 ///< A kernel that is "wrong" too.
  std::vector<std::pair<std::string, bool>> history;  ///< Each launch's kernel, and whether it went backwards.

  std::size_t live_bytes() const;
  /// Made for this device, with its tactics chosen.
  Plan plan_of(const Graph& graph) const;

  DType operand_type(DType wanted, const Target&) const override { return wanted; }
  bool fuses_attention(const Graph&, const Node&, Arithmetic, const Target&) const override { return false; }
  bool fuses_shortcut(const Graph&, const Node&, const Node&, Arithmetic, const Target&) const override {
    return false;
  }
  std::vector<Tactic> tactics(const Task&, const Bindings&, int, const Target&) const override { return offered; }
  double estimate(const Task&, const Bindings&, const Target&) const override { return guess; }
  std::string compile(const Task& task, const Tactic& tactic, const Target& target) const override;
  int device_count() const override { return 1; }
  std::shared_ptr<Executor> open(int) const override { return nullptr; }
  std::vector<std::string> diagnose() const override { return {}; }

  const Target& target() const override { return target_; }
  std::shared_ptr<void> enter() override { return nullptr; }
  std::shared_ptr<void> allocate(std::size_t bytes) override;
  std::shared_ptr<void> allocate_pinned(std::size_t bytes) override { return allocate(bytes); }
  void copy(void* to, const void* from, std::size_t bytes, Handle stream) override;
  std::shared_ptr<void> create_stream() override { return nullptr; }
  void synchronize(Handle) override {}
  std::shared_ptr<void> create_event(bool) override { return std::make_shared<double>(); }
  void record(Handle event, Handle) override { *static_cast<double*>(event) = microseconds_; }
  void wait(Handle) override {}
  void wait(Handle, Handle) override {}
  double milliseconds(Handle from_event, Handle to_event) override;
  std::function<void(Handle)> capture(std::function<void(Handle)> work) override;
  bool is_capturing(Handle) override { return caller_is_capturing || recording_ != nullptr; }
  std::unique_ptr<Kernel> load(const Routine& routine, std::span<const void* const> constants,
                               const Allocator&) override;

 private:
  class FakeKernel;
  bool owns(const void* address) const;

  Target target_{"fake", "Fake"};
  double microseconds_ = 0;
  const Kernel* last_kernel_ = nullptr;
  std::vector<std::function<void()>>* recording_ = nullptr;
  std::map<const std::byte*, std::size_t> live_;
};

}  // namespace ingot::test
