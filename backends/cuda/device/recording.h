// CUDA graphs, built node by node. No stream is ever captured: while one is, any other thread of the process that
// synchronises the device gets an error, and spoils the capture.
#pragma once

#include <functional>
#include <vector>

#include "cuda/device/launch.h"

namespace ingot::cuda {

using Queueing = std::function<void(Handle stream)>;

/// While it lives, its address stands for a stream on this thread, and it is given what is queued there.
class StandIn {
 public:
  StandIn();
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;
  virtual ~StandIn();

  Handle stream() { return this; }
  virtual void add(const KernelLaunch& launch) = 0;
  virtual void add(Queueing work) = 0;
  virtual void begin_step(int /*step*/, std::span<const int> /*awaited*/) {}

 private:
  StandIn* outer_;
};

/// As Executor::capture.
Queueing record(Gpu& gpu, Queueing work);

/// Whether `stream` is a StandIn's.
bool is_recording(Handle stream);

/// As Executor::begin_step.
void begin_step(int step, std::span<const int> awaited, Handle stream);

/// For what cannot be a node, such as a library's kernels: calls `work` now or, in a recording, on every replay.
void queue_outside_graphs(Queueing work, Handle stream);

void queue_kernel(const KernelLaunch& launch, Handle stream);

}  // namespace ingot::cuda
