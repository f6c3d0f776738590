#pragma once

#include "runtime/observer.h"
#include "runtime/program.h"
#include "runtime/recent.h"
#include "runtime/run_state.h"

namespace ingot {

/// A kernel bound to some values of its deciding_sizes(). Every step and set of shapes that has those shares it.
struct KernelBinding {
  std::vector<std::int64_t> values;
  std::shared_ptr<const Bindings> symbols;
  std::size_t way;  ///< As from way_to_run().
  const Kernel* kernel;
  BoundKernel bound;
};

/// What one set of shapes leaves for the next.
struct SegmentMemory {
  std::optional<ArenaOrder> order;
  std::vector<std::shared_ptr<const KernelBinding>> bindings;  ///< The latest, by LoadedStep::first_sharer.
};

/// A segment made ready for one set of symbol values: its kernels chosen and its memory sized. On a GPU that takes
/// microseconds, because the rest is left until each kernel is launched, while those before it are already running.
class BoundSegment {
 public:
  BoundSegment(const Program& program, const Segment& segment, Bindings symbols, int threads);
  BoundSegment(const BoundSegment&) = delete;
  BoundSegment& operator=(const BoundSegment&) = delete;

  /// Throws if the symbols fail one of the segment's checks. Nothing else means anything until they pass.
  void test_checks() const;
  /// Binds the kernels, and lays the arena out in the earlier order. That is made afresh if it would need more than
  /// `room`.
  void prepare(SegmentMemory& earlier, std::size_t room);

  std::size_t arena_bytes() const { return layout_.bytes; }
  /// Of Segment::scratch[i].
  std::size_t offset(std::size_t i) const { return layout_.offsets[i]; }
  /// Of Segment::outputs[i].
  const Extents& output_shape(std::size_t i) const { return output_shapes_[i]; }

  /// Queues the kernels: as one graph if these addresses keep coming back, and otherwise through `launcher`. `buffers`
  /// holds the address of each of the plan's buffers. `repeats` says that the segment's last run had these symbols too.
  void launch(RunState& state, const std::vector<void*>& buffers, std::byte* arena, bool repeats,
              const Launcher& launcher);
  /// Has the same effect, but hands the steps to the observer one by one.
  void observe(RunState& state, const std::vector<void*>& buffers, std::byte* arena, Observer& observer) const;

 private:
  static constexpr std::size_t kRecentAddresses = 8;

  struct BoundStep {
    int index;  // In Plan::steps.
    std::shared_ptr<const KernelBinding> binding;
    std::span<const std::byte> upcoming;
  };
  struct Recording {
    int visits = 0;
    std::function<void(Handle)> replay;
  };

  const std::shared_ptr<const KernelBinding>& bind(int step, SegmentMemory& earlier) const;
  void find_upcoming_weights();
  void launch_step(const BoundStep& own, RunState& state, const std::vector<void*>& buffers, std::byte* arena,
                   Handle stream, bool flipped) const;
  void launch_all(RunState& state, const std::vector<void*>& buffers, std::byte* arena, Handle stream) const;

  const Program& program_;
  const Segment& segment_;
  std::shared_ptr<const Bindings> symbols_;
  int threads_;
  Formulas::Values sizes_;
  std::vector<BoundStep> steps_;  // Those that run at these sizes.
  ArenaLayout layout_;            // The scratch buffers, then the workspace of each step.
  std::vector<Extents> output_shapes_;
  std::vector<void*> addresses_, last_addresses_;  // The keys of this launch and the one before.
  Recent<std::vector<void*>, Recording, kRecentAddresses> recordings_;
};

}  // namespace ingot
