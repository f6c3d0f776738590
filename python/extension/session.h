#pragma once

#include <mutex>
#include <optional>

#include "arrays.h"
#include "gil.h"

namespace ingot::python {

/// A context whose every run has new outputs, as Python's callers expect.
class Session {
 public:
  using Shapes = std::vector<std::optional<Extents>>;
  /// By the names of pasts whose arrays have room for more rows. Their presents are written there, and not returned.
  using Lengths = std::map<std::string, std::int64_t>;

  Session(const Engine& engine, const ContextOptions& options);

  /// Runs and waits. The outputs are on the engine's device if any input is, and otherwise on the host.
  nb::dict run(const nb::dict& arrays, const Lengths& lengths);
  /// Queues a run. `allocate(name, shape, type)` gives each output's memory, which must stay valid in the stream's
  /// order, as the inputs must. Returns only those outputs whose size depends on the data.
  nb::dict enqueue(const nb::dict& arrays, const Lengths& lengths, std::uintptr_t stream, const nb::callable& allocate);
  /// The same into the caller's arrays, which must have the outputs' shapes.
  nb::dict enqueue_into(const nb::dict& arrays, std::uintptr_t stream, const nb::dict& outputs);
  /// In the model's order. None for an output that cannot be bound.
  Shapes shapes_for(const nb::dict& arrays, const Lengths& lengths) {
    return output_shapes(feed_of(arrays, lengths).inputs);
  }
  void wait();
  std::vector<StepTiming> profile(const nb::dict& arrays) const;
  std::size_t memory_bytes();

 private:
  using Destinations = std::vector<std::optional<Tensor>>;
  struct Feed {
    Tensors inputs;  // A past has the shape of its rows alone.
    Tensors rooms;   // By the name of the present.
  };

  Feed feed_of(const nb::dict& arrays, const Lengths& lengths) const;
  Shapes output_shapes(const Tensors& inputs);
  Tensors launch(const Feed& feed, const Destinations& destinations, const Stream& stream, bool wait);

  Engine engine_;
  ContextOptions options_;
  std::vector<CacheInfo> caches_;
  std::map<std::vector<Extents>, Shapes> known_shapes_;  // Guarded by the GIL.
  std::mutex mutex_;                                     // Guards the rest. It is never taken with the GIL.
  Context context_;
};

}  // namespace ingot::python
