#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/frame.h"
#include "runtime/growing_caches.h"

namespace ingot {

/// Runs one program again and again, each run ordered after the last whatever their streams. One thread at a time may
/// use it. The program must outlive it, and destroying it waits for its work.
class Runner {
 public:
  /// Its random draws start from a seed of 0. The last two are as in ContextOptions.
  Runner(const Program& program, Device device, int threads, std::function<bool()> keep_going = {},
         const Allocator& allocator = {});
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  /// The arguments are as for Frame::run(). With a `capacity`, each cache that has an axis must start at its
  /// destination, which has so many rows. Without one, presents that come back as pasts grow in place.
  void enqueue(Handle stream, std::span<const Tensor> inputs, std::span<const Tensor> destinations = {},
               Observer* observer = nullptr, std::int64_t capacity = 0);
  /// Waits for the last run, and throws if any since the last wait met an index out of range.
  void wait();
  /// The same without waiting.
  void check();
  /// Runs on a stream of its own and waits. The results are new host tensors.
  std::vector<Tensor> run(std::span<const Tensor> inputs, Observer* observer = nullptr);

  /// Waits for the last run, and restarts the random draws.
  void seed(std::uint64_t seed);
  /// As Context::use_memory().
  void use_memory(const Tensor& memory);
  /// Whether a graph of the caller's holds one of its runs.
  bool was_captured() const { return !state_.captured.empty(); }

  /// Throws unless the last enqueue succeeded.
  Tensor output(std::size_t index);
  std::size_t arena_bytes() const { return frame_.arena_bytes(); }
  /// For when the ranges of the plan's variants have changed. Nothing may be in flight.
  void forget_shapes() { frame_.forget_shapes(); }

 private:
  void finish();
  void queue(std::span<const Tensor> inputs, std::span<const Tensor> destinations, Observer* observer,
             std::int64_t capacity);
  void refuse_capture_of_host_steps() const;

  const Program& program_;
  std::shared_ptr<void> faults_, finished_, own_stream_;
  RunState state_;
  Frame frame_;
  GrowingCaches caches_;
  bool queued_ = false;  // `finished_` has been recorded.
  bool has_outputs_ = false;
};

}  // namespace ingot
