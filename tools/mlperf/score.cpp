#include "score.h"

#include <algorithm>

#include "common/console.h"
#include "engines.h"

namespace ingot_tools::harness {

void Score::add(std::span<const mlperf::QuerySample> samples, const ingot::Tensor& results) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const mlperf::QuerySampleIndex index = samples[i].index;
    if (is_right_.contains(index)) continue;
    const ingot::Tensor row = rows(results, i, 1).to(ingot::DType::f64);
    const std::span<double> values = row.values<double>();
    const double chosen = values.size() == 1 ? values[0] : std::ranges::max_element(values) - values.begin();
    is_right_[index] = chosen == labels_[index];
  }
}

void Score::report() const {
  const auto good = std::ranges::count_if(is_right_, [](const auto& entry) { return entry.second; });
  info("accuracy={:.3f}%, good={}, total={}", 100.0 * good / is_right_.size(), good, is_right_.size());
}

}  // namespace ingot_tools::harness
