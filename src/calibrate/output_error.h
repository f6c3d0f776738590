#pragma once

#include <vector>

#include "base/discrepancy.h"

namespace ingot {

/// The relative error of the worst output, over any number of runs.
class OutputError {
 public:
  void add(std::span<const Tensor> expected, std::span<const Tensor> actual) {
    outputs_.resize(expected.size());
    for (std::size_t output = 0; output < expected.size(); ++output) {
      const Tensor &wanted = expected[output], &got = actual[output];
      shapes_agree_ &= wanted.shape() == got.shape();
      for (std::int64_t i = 0, count = shapes_agree_ ? wanted.count() : 0; i < count; ++i)
        outputs_[output].add(real_at(wanted.data(), wanted.dtype(), i), real_at(got.data(), got.dtype(), i));
    }
  }

  double worst() const {
    double error = shapes_agree_ ? 0 : std::numeric_limits<double>::infinity();
    for (const Discrepancy& output : outputs_) error = std::max(error, output.error());
    return error;
  }

 private:
  std::vector<Discrepancy> outputs_;
  bool shapes_agree_ = true;
};

}  // namespace ingot
