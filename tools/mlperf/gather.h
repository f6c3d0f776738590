#pragma once

#include <cstdint>

#include "ingot/engine.h"

namespace ingot_tools::harness {

/// Collects scattered rows of a table on a device with one kernel, where copies would take a call for each row.
class Gather {
 public:
  /// Takes up to `most` rows at a time. The table must outlive it.
  Gather(const ingot::Tensor& table, std::int64_t most);

  /// Queues `batch[i] = table[indices[i]]`. The indices are INT32, and both tensors are on the table's device.
  void enqueue(const ingot::Tensor& indices, const ingot::Tensor& batch, const ingot::Stream& stream);

 private:
  ingot::Context context_;
};

}  // namespace ingot_tools::harness
