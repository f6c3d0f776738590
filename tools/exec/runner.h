#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ingot/engine.h"
#include "options.h"

namespace ingot_tools::exec {

/// In milliseconds since the measurement began.
struct Interval {
  double start = 0, length = 0;
  double end() const { return start + length; }
};

struct RunTimes {
  Interval enqueue, h2d, compute, d2h;
  double latency() const { return h2d.length + compute.length + d2h.length; }
};

struct Trace {
  std::size_t warm_up_runs = 0;
  std::vector<RunTimes> runs;
};

ingot::Context make_context(const ingot::Engine& engine, const Options& options);

/// One context with its inputs bound. On a GPU, the copies of one run overlap the computing of its neighbours.
class Runner {
 public:
  /// Runs the engine, so that bad inputs fail here and no lazy set-up is ever timed.
  Runner(const ingot::Engine& engine, const ingot::Tensors& inputs, const Options& options);

  /// Times all `runners` at once, each on its own thread, and merges their runs in order of starting.
  static Trace measure(std::span<Runner> runners, const Options& options);

  /// The last run's outputs on the host, in the model's order.
  std::vector<ingot::Tensor> outputs() const;
  /// Fails unless each of so many further runs gives the same bits as one before them, all with the same seed.
  void check_identical(int runs);
  std::vector<ingot::StepTiming> profile() { return context_.profile(compute_); }
  std::size_t memory_bytes() const { return context_.memory_bytes(); }

 private:
  struct Origin;
  struct Marks {
    ingot::Event start, end;
  };
  struct QueuedRun {
    Interval enqueue;
    Marks compute;
    std::optional<Marks> h2d, d2h;
  };
  struct Copy {
    ingot::Tensor host, device;
  };

  /// Binds memory that both the host and the device use, so that nothing is copied.
  Copy share(const std::string& name, ingot::DType dtype, const ingot::Extents& shape);
  void share_outputs(const ingot::Tensors& inputs);
  Trace measure(const Origin& origin, const Options& options);
  QueuedRun queue_run(const Origin& origin, const QueuedRun* previous);
  Marks queue_uploads();
  Marks queue_downloads();

  ingot::Engine engine_;
  ingot::Stream upload_, compute_, download_;
  bool transfers_;
  int shared_ = 0;
  std::vector<Copy> inputs_, outputs_;
  ingot::Context context_;
};

}  // namespace ingot_tools::exec
