// Accuracy, counted as MLCommons' scripts count it: by the first response for each sample.
#pragma once

#include <query_sample.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "ingot/tensor.h"
#include "sample_map.h"

namespace ingot_tools::harness {

class Score {
 public:
  virtual ~Score() = default;

  /// Any thread may call it.
  void add(mlperf::QuerySampleIndex sample, const ingot::Tensor& response) {
    const std::scoped_lock lock(mutex_);
    if (seen_.insert(sample).second) count(sample, response);
  }

  /// One line, for people.
  virtual std::string summary() const = 0;

 private:
  virtual void count(mlperf::QuerySampleIndex sample, const ingot::Tensor& response) = 0;

  std::mutex mutex_;
  std::set<mlperf::QuerySampleIndex> seen_;
};

// Each reads the right answers from the map and from the folder of --truth_path, and is null if it was given none.
// docs/mlperf.md describes the files. The map must outlive the score.

/// Top-1 accuracy. A response is a class, or a score for each class.
std::unique_ptr<Score> class_score(const SampleMap& map, const std::filesystem::path& truth);
/// SQuAD's F1 and exact match.
std::unique_ptr<Score> answer_score(const SampleMap& map, const std::filesystem::path& truth);
/// COCO's mean average precision.
std::unique_ptr<Score> detection_score(const SampleMap& map, const std::filesystem::path& truth);
/// The mean DICE of kidneys and tumours.
std::unique_ptr<Score> overlap_score(const SampleMap& map, const std::filesystem::path& truth);

}  // namespace ingot_tools::harness
