#include <algorithm>

#include "common/console.h"
#include "score.h"

namespace ingot_tools::harness {
namespace {

class ClassScore final : public Score {
 public:
  explicit ClassScore(const SampleMap& map) : labels_(map.labels) {}

  std::string summary() const override {
    return fmt::format("accuracy={:.3f}%, good={}, total={}", 100.0 * good_ / total_, good_, total_);
  }

 private:
  void count(mlperf::QuerySampleIndex sample, const ingot::Tensor& response) override {
    const ingot::Tensor row = response.to(ingot::DType::f64);
    const std::span<double> values = row.values<double>();
    const double chosen = values.size() == 1 ? values[0] : std::ranges::max_element(values) - values.begin();
    good_ += chosen == labels_[sample] ? 1 : 0;
    ++total_;
  }

  const std::vector<int>& labels_;
  int good_ = 0, total_ = 0;
};

}  // namespace

std::unique_ptr<Score> class_score(const SampleMap& map, const std::filesystem::path& truth) {
  if (!truth.empty()) warn("--truth_path has no effect: a classifier's labels are in its map");
  return map.labels.empty() ? nullptr : std::make_unique<ClassScore>(map);
}

}  // namespace ingot_tools::harness
