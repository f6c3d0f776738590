#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gather.h"
#include "inference.h"

namespace ingot_tools::harness {

/// The buffers and the copy stream that carry one batch at a time through an inference stream. While one lane's batch
/// computes, another lane assembles the next and reports the last.
class Lane {
 public:
  struct Setup {
    BatchSize largest;
    bool own_stream = false;  ///< Otherwise its copies go on the inference stream, which is quicker for a lone lane.
    bool gathers = false;     ///< Whether to expect scattered rows of tables that are on the device.
  };

  /// `tables` hold the samples of each input.
  Lane(std::shared_ptr<Inference> inference, std::vector<ingot::Tensor> tables, const Setup& setup);

  /// Runs these rows of the tables, padded to the batch's size, and waits. Returns a host tensor with a row for each,
  /// which the next call overwrites.
  ingot::Tensor run(const BatchSize& batch, std::span<const std::int32_t> table_rows);

  /// Runs a full batch of scattered rows. This leaves real samples to pad later batches with.
  void rehearse(const BatchSize& batch);

 private:
  std::vector<ingot::Tensor> assemble(std::int64_t size, std::span<const std::int32_t> table_rows);
  void gather(std::span<const ingot::Tensor> inputs, std::span<const std::int32_t> table_rows);

  std::shared_ptr<Inference> inference_;
  ingot::Stream stream_;
  std::vector<ingot::Tensor> tables_, inputs_;
  ingot::Tensor output_, host_output_, indices_, host_indices_;
  std::vector<Gather> gathers_;
};

}  // namespace ingot_tools::harness
