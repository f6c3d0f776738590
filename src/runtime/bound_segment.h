#pragma once

#include <functional>
#include <vector>

#include "runtime/observer.h"
#include "runtime/program.h"
#include "runtime/recent.h"
#include "runtime/run_state.h"

namespace ingot {

/// A segment made ready for one set of symbol values: its kernels bound and its arena laid out.
class BoundSegment {
 public:
  /// Uses the values now in `state`, and throws if they fail one of the segment's checks.
  BoundSegment(const Program& program, const Segment& segment, RunState& state);

  std::size_t arena_bytes() const { return layout_.bytes; }
  /// Of Segment::scratch[i].
  std::size_t offset(std::size_t i) const { return layout_.offsets[i]; }
  /// Of Segment::outputs[i].
  const Extents& output_shape(std::size_t i) const { return output_shapes_[i]; }

  /// Queues the kernels, as one captured graph if they have met these addresses before. `buffers` holds the address of
  /// each of the plan's buffers.
  void launch(const std::vector<void*>& buffers, std::byte* arena);
  /// Has the same effect, but hands the steps to the observer one by one.
  void observe(const std::vector<void*>& buffers, std::byte* arena, Observer& observer) const;

 private:
  using Work = std::function<void(Handle)>;
  static constexpr std::size_t kRecentAddresses = 8;

  struct BoundStep {
    std::size_t way;  // As from way_to_run().
    const Kernel* kernel;
    BoundKernel bound;
    std::span<const std::byte> upcoming;
  };

  void test_checks() const;
  void find_upcoming_weights();
  Stopwatch::Work step_work(int step, const std::vector<void*>& buffers, std::byte* arena) const;
  Work all_work(const std::vector<void*>& buffers, std::byte* arena) const;

  const Program& program_;
  const Segment& segment_;
  RunState& state_;
  std::vector<BoundStep> steps_;
  ArenaLayout layout_;  // The scratch buffers, then the workspace of each kernel.
  std::vector<Extents> output_shapes_;
  std::vector<void*> addresses_;  // The key of the current launch; a member only to save allocating it.
  Recent<std::vector<void*>, Work, kRecentAddresses> graphs_;  // Empty for addresses that were met only once.
};

}  // namespace ingot
