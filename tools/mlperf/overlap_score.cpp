#include <algorithm>

#include "common/values.h"
#include "sample_files.h"
#include "score.h"

namespace ingot_tools::harness {
namespace {

constexpr std::uint8_t kKidney = 1, kTumour = 2;

double dice_of(std::span<const std::uint8_t> given, std::span<const std::uint8_t> right, std::uint8_t label) {
  constexpr double kSmoothing = 1e-6;  // So that a class that is rightly absent scores 1.
  std::int64_t shared = 0;
  for (std::size_t i = 0; i < given.size(); ++i) shared += given[i] == label && right[i] == label ? 1 : 0;
  return (2.0 * shared + kSmoothing) /
         (std::ranges::count(given, label) + std::ranges::count(right, label) + kSmoothing);
}

class OverlapScore final : public Score {
 public:
  OverlapScore(const SampleMap& map, std::filesystem::path truth) : names_(map.names), truth_(std::move(truth)) {
    require_sample_files(truth_, names_, "--truth_path");
  }

  std::string summary() const override {
    return fmt::format("DICE={:.5f}, kidney={:.5f}, tumour={:.5f}, cases={}", (kidney_ + tumour_) / 2 / cases_,
                       kidney_ / cases_, tumour_ / cases_, cases_);
  }

 private:
  void count(mlperf::QuerySampleIndex sample, const ingot::Tensor& response) override {
    const std::filesystem::path file = sample_file(truth_, names_[sample]);
    const ingot::Tensor right = ingot::Tensor::load(file);
    if (right.dtype() != ingot::DType::u8 || right.shape() != response.shape()) {
      fail("{} is {} {}, but its sample's classes are {} {}. ingot-mlperf-prepare writes both", file.string(),
           name_of(right.dtype()), shape_text(right.shape()), name_of(response.dtype()), shape_text(response.shape()));
    }
    kidney_ += dice_of(response.values<std::uint8_t>(), right.values<std::uint8_t>(), kKidney);
    tumour_ += dice_of(response.values<std::uint8_t>(), right.values<std::uint8_t>(), kTumour);
    ++cases_;
  }

  const std::vector<std::string>& names_;
  std::filesystem::path truth_;
  double kidney_ = 0, tumour_ = 0;
  int cases_ = 0;
};

}  // namespace

std::unique_ptr<Score> overlap_score(const SampleMap& map, const std::filesystem::path& truth) {
  return truth.empty() ? nullptr : std::make_unique<OverlapScore>(map, truth);
}

}  // namespace ingot_tools::harness
