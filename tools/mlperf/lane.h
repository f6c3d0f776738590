#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "inference.h"

namespace ingot_tools::harness {

/// The buffers and the copy stream that carry one batch at a time through an inference stream. While one lane's batch
/// computes, another lane assembles the next and reports the last.
class Lane {
 public:
  struct Setup {
    std::shared_ptr<Inference> inference;
    BatchSize largest;
    bool own_stream = false;  ///< Otherwise its copies go on the inference stream, which is quicker for a lone lane.
    bool gathers = false;     ///< Whether to expect scattered rows of tables that are on the device.

    ingot::Stream copy_stream() const {
      return own_stream ? ingot::Stream(inference->stream().device()) : inference->stream();
    }
  };

  virtual ~Lane() = default;

  /// Runs these rows of the library, padded to the batch's size, and waits. Returns the response for each, in host
  /// memory that the next call overwrites.
  virtual std::vector<ingot::Tensor> run(const BatchSize& batch, std::span<const std::int32_t> table_rows) = 0;

  /// Runs a batch of this size before the test, so that nothing is left to allocate during it.
  virtual void rehearse(const BatchSize& batch) = 0;
};

}  // namespace ingot_tools::harness
