#pragma once

#include <map>
#include <mutex>
#include <span>
#include <utility>

#include "engines.h"

namespace ingot_tools::harness {

/// A batch size, and the profile that runs it.
struct BatchSize {
  std::int64_t size = 1;
  int engine = 0, profile = 0;
  double seconds = 0;  ///< What one batch takes, copies included.
};

/// An inference stream, with a context for each profile that runs on it. Several lanes may share one.
class Inference {
 public:
  explicit Inference(Engines engines) : engines_(std::move(engines)), stream_(engines_[0].device()) {}

  const ingot::Engine& engine(int index) const { return engines_[index]; }
  const ingot::Stream& stream() const { return stream_; }

  /// Queues a run that follows the work now in `copies`, and precedes its later work. `output` gets the first output.
  ingot::Context& enqueue(const BatchSize& batch, std::span<const ingot::Tensor> inputs, const ingot::Tensor& output,
                          const ingot::Stream& copies);

 private:
  Engines engines_;
  ingot::Stream stream_;
  std::mutex mutex_;
  std::map<std::pair<int, int>, ingot::Context> contexts_;  // By engine and profile.
};

}  // namespace ingot_tools::harness
