#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/bound_segment.h"
#include "runtime/plugin_step.h"

namespace ingot {

/// One context's memory and caches for one program. The bodies of an If or Loop have frames of their own.
class Frame {
 public:
  Frame(const Program& program, RunState& state);

  /// Queues a run on the state's stream. `inputs` have the right types, but may be unaligned, on the host, or part of
  /// an output, and are then copied. An output goes to its entry in `destinations` if that has memory, and otherwise
  /// to the frame's own. An `observer` is handed each step.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> destinations = {}, Observer* observer = nullptr);
  /// An output of the last run, in the frame's own memory unless it had a destination. A cache with a capacity comes
  /// whole.
  Tensor output(std::size_t index) const;
  /// The size of its arenas and those of its bodies.
  std::size_t arena_bytes() const;
  /// Keeps what the shapes of its inputs decide in `memory`, whenever that fits. Nothing may be in flight.
  void use_memory(Reserve memory);
  /// Queues a restart of its random draws, and those of its bodies. It must come before the first run.
  void seed(std::uint64_t seed);
  /// Makes the next run bind its kernels again, in the same memory.
  void forget_shapes();

 private:
  static constexpr std::size_t kRecentShapes = 32;

  struct SegmentState {
    Recent<std::vector<std::int64_t>, std::shared_ptr<BoundSegment>, kRecentShapes> bound;  // By symbol values.
    const BoundSegment* last = nullptr;                                                     // Only ever compared.
    SegmentMemory earlier;
    Launcher launcher;
    Reserve arena, lent;
    std::vector<Frame> bodies;  // Of its host step.
    std::vector<Reserve> loop_memory;
    std::optional<PluginStep> plugin;
  };

  struct Output {
    Reserve own;
    Tensor destination;  // Without memory if there is none.
    Extents shape;
    Reserve spare;  // It takes turns with `own`, for a present.
  };

  // frame.cpp
  void keep_present(const Cache& cache, const Tensor& past);
  void place_inputs(std::span<const Tensor> inputs);
  void find_written_memory();
  bool overlaps_an_output(const Tensor& input) const;
  bool has_capacity(const Cache& cache) const { return cache.axis >= 0 && state_.symbols.at(kCapacity) > 0; }
  bool is_in_place(int index, const Tensor& input) const;
  BoundSegment& bind(const Segment& segment, SegmentState& own);
  void place_output(int buffer, const Extents& shape);

  // host_steps.cpp. These return the step's results, which stay valid until it runs again.
  std::vector<Tensor> run_host_step(const Segment& segment, SegmentState& own, Observer* observer);
  std::vector<Tensor> run_if(const Step& step, SegmentState& own, Observer* observer);
  std::vector<Tensor> run_loop(const Step& step, const Segment& segment, SegmentState& own);
  std::vector<Tensor> device_tensors(std::span<const int> buffers) const;
  Tensor host_tensor(int buffer) const;
  Tensor sizes_in(int buffer, const Observer* observer) const;

  const Program& program_;
  RunState& state_;
  std::vector<SegmentState> segments_;
  std::vector<Reserve> staged_inputs_;
  std::vector<Output> outputs_;
  Reserve draws_;
  std::shared_ptr<void> read_backs_;
  std::vector<void*> addresses_;             // Of each of the plan's buffers, in this run.
  std::vector<std::pair<int, int>> inputs_;  // Each input buffer, and its index among the inputs.
  // Where each output starts, in order, and the furthest that it or an earlier one reaches.
  std::vector<std::pair<std::uintptr_t, std::uintptr_t>> written_;
  std::vector<std::int64_t> key_;  // A member only to save allocating it.
};

}  // namespace ingot
