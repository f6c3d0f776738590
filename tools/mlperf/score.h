#pragma once

#include <query_sample.h>

#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "ingot/tensor.h"

namespace ingot_tools::harness {

/// Top-1 accuracy, counted as MLCommons' accuracy-imagenet.py counts it: by the first response for each sample.
class Score {
 public:
  explicit Score(std::vector<int> labels) : labels_(std::move(labels)) {}

  /// Each row of `results` is a class, or a score for each class. Any thread may call it.
  void add(std::span<const mlperf::QuerySample> samples, const ingot::Tensor& results);
  void report() const;

 private:
  std::vector<int> labels_;
  std::mutex mutex_;
  std::map<mlperf::QuerySampleIndex, bool> is_right_;
};

}  // namespace ingot_tools::harness
