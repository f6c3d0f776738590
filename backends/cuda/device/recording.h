// CUDA graphs, built node by node. No stream is ever captured: while one is, any other thread of the process that
// synchronises the device gets an error, and spoils the capture.
#pragma once

#include <functional>
#include <vector>

#include "cuda/device/gpu.h"

namespace ingot::cuda {

using Queueing = std::function<void(Handle stream)>;

/// As Executor::capture.
Queueing record(Gpu& gpu, Queueing work);

/// Whether `stream` is the one that record() has given to its work.
bool is_recording(Handle stream);

/// For what cannot be a node, such as a library's kernels: calls `work` now or, in a recording, on every replay.
void queue_outside_graphs(Queueing work, Handle stream);

/// Queues a kernel, or adds it to the recording that `stream` stands for.
void queue_kernel(CUfunction function, const CUlaunchConfig& launch, void** parameters);

}  // namespace ingot::cuda
