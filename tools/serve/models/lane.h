#pragma once

#include <atomic>

#include "ingot/engine.h"
#include "serve/core/buffers.h"
#include "serve/core/options.h"
#include "serve/core/refusal.h"
#include "serve/models/signature.h"

namespace ingot_tools::serve {

/// One request, as its engine sees it.
struct Job {
  std::vector<ingot::Tensor> inputs;  ///< On the host, in the signature's order.
  std::vector<bool> wanted;           ///< For each of the signature's outputs.
  std::int64_t rows = 0;              ///< 0 unless all inputs agree on a first axis.
  Clock::time_point arrived = Clock::now(), deadline = Clock::time_point::max();
  std::shared_ptr<const std::atomic<bool>> abandoned;  ///< If it is given, set once nobody awaits the answer.
  Done<std::vector<ingot::Tensor>> done;               ///< Given the outputs, of which the unwanted may be empty.

  bool is_abandoned() const { return abandoned && *abandoned; }
};

/// Carries one batch at a time to a device and back. It has a stream and contexts of its own, so that one lane's
/// transfers overlap another's run.
class Lane {
 public:
  Lane(ingot::Engine engine, const Signature& signature, int threads, Buffers& buffers);
  Lane(const Lane&) = delete;

  /// Joins the jobs' inputs along their first axis, runs and waits. Returns each job's outputs.
  std::vector<std::vector<ingot::Tensor>> run(std::span<const Job> jobs);

 private:
  std::vector<ingot::Tensor> upload(std::span<const Job> jobs);
  ingot::Context& context_for(std::span<const ingot::Tensor> inputs);
  std::vector<ingot::Tensor> compute(std::span<const Job> jobs);

  ingot::Engine engine_;
  const Signature& signature_;
  Buffers& buffers_;
  ingot::Stream stream_;
  std::vector<ingot::Tensor> memory_;     // For each input. Graphs are kept by address, so it moves only to grow.
  std::vector<ingot::Context> contexts_;  // For each profile.
  std::span<const Job> running_;
};

/// Whether a profile takes this input, on its axes from `first_axis` on.
bool profile_takes(const ingot::Profile& profile, const std::string& name, const ingot::Extents& shape,
                   std::size_t first_axis);

}  // namespace ingot_tools::serve
