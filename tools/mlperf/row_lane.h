#pragma once

#include "gather.h"
#include "lane.h"

namespace ingot_tools::harness {

/// For samples of one shape. A response is the sample's row of the engine's first output.
class RowLane : public Lane {
 public:
  /// `tables` hold the samples of each input.
  RowLane(std::vector<ingot::Tensor> tables, const Setup& setup);

  std::vector<ingot::Tensor> run(const BatchSize& batch, std::span<const std::int32_t> table_rows) override;
  /// Its rows are scattered. This leaves real samples to pad later batches with.
  void rehearse(const BatchSize& batch) override;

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
