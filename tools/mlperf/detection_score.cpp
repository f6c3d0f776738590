#include <algorithm>
#include <bitset>
#include <functional>
#include <map>

#include "common/values.h"
#include "scenes.h"
#include "score.h"

namespace ingot_tools::harness {
namespace {

constexpr int kOverlaps = 10, kRecalls = 101;  // From 0.5 to 0.95, and from 0 to 1.
constexpr std::size_t kMostOfAClass = 100;     // In one image.

/// A row of objects.npy.
struct Object {
  float sample;
  Box box;
  float is_crowd, label;
};

/// What a detection is at each overlap. One that matches a crowd is neither right nor wrong.
struct Verdict {
  float score, sample;
  std::bitset<kOverlaps> is_right, is_wrong;
};

double area_of(const Box& box) {
  return std::max<double>(box.bottom - box.top, 0) * std::max<double>(box.right - box.left, 0);
}

double overlap_of(const Box& found, const Object& object) {
  const Box& box = object.box;
  const double shared = area_of({std::max(found.top, box.top), std::max(found.left, box.left),
                                 std::min(found.bottom, box.bottom), std::min(found.right, box.right)});
  return shared == 0 ? 0 : shared / (area_of(found) + (object.is_crowd != 0 ? 0 : area_of(box) - shared));
}

/// For one class in one image. Each detection, the best first, takes the free object that it overlaps most.
std::vector<Verdict> judge(std::vector<Detection> detections, std::span<const Object> objects) {
  std::ranges::stable_sort(detections, std::greater(), &Detection::score);
  detections.resize(std::min(detections.size(), kMostOfAClass));
  std::vector<std::bitset<kOverlaps>> is_taken(objects.size());
  std::vector<Verdict> verdicts;
  for (const Detection& detection : detections) {
    Verdict& verdict = verdicts.emplace_back(detection.score, detection.sample);
    for (int level = 0; level < kOverlaps; ++level) {
      double most = 0.5 + 0.05 * level;
      std::optional<std::size_t> match;
      bool is_in_crowd = false;
      for (std::size_t i = 0; i < objects.size(); ++i) {
        const double overlap = overlap_of(detection.box, objects[i]);
        if (overlap < most || is_taken[i][level]) continue;
        is_in_crowd |= objects[i].is_crowd != 0;
        if (objects[i].is_crowd != 0) continue;
        most = overlap;
        match = i;
      }
      if (match) is_taken[*match][level] = true;
      verdict.is_right[level] = match.has_value();
      verdict.is_wrong[level] = !match && !is_in_crowd;
    }
  }
  return verdicts;
}

/// The mean, over the recalls, of the best precision at that recall or more. The verdicts come best first.
double average_precision(std::span<const Verdict> verdicts, int level, int objects) {
  std::vector<double> precisions;  // As each object is found.
  double wrong = 0;
  for (const Verdict& verdict : verdicts) {
    wrong += verdict.is_wrong[level] ? 1 : 0;
    const double right = precisions.size() + 1;
    if (verdict.is_right[level]) precisions.push_back(right / (right + wrong));
  }
  double sum = 0, best = 0;
  for (int recall = kRecalls - 1; recall >= 0; --recall) {
    for (; !precisions.empty() && static_cast<double>(precisions.size()) / objects >= recall * 0.01;
         precisions.pop_back())
      best = std::max(best, precisions.back());
    sum += best;
  }
  return sum / kRecalls;
}

class DetectionScore final : public Score {
 public:
  explicit DetectionScore(const std::filesystem::path& file) {
    const ingot::Tensor table = ingot::Tensor::load(file);
    if (table.dtype() != ingot::DType::f32 || !fits(table.shape(), {-1, sizeof(Object) / sizeof(float)}))
      fail("{} must have seven FP32 numbers for each object. ingot-mlperf-prepare writes it", file.string());
    for (const Object& object : records<Object>(table)) objects_[object.sample][object.label].push_back(object);
  }

  std::string summary() const override {
    double sum = 0;
    int present = 0;
    for (auto [label, tally] : classes_) {
      if (tally.objects == 0) continue;
      std::ranges::stable_sort(tally.verdicts, {},
                               [](const Verdict& each) { return std::pair(-each.score, each.sample); });
      for (int level = 0; level < kOverlaps; ++level) sum += average_precision(tally.verdicts, level, tally.objects);
      ++present;
    }
    return fmt::format("mAP={:.3f}%, classes={}", 100 * sum / kOverlaps / std::max(present, 1), present);
  }

 private:
  struct Tally {
    int objects = 0;
    std::vector<Verdict> verdicts;
  };

  void count(mlperf::QuerySampleIndex sample, const ingot::Tensor& response) override {
    std::map<int, std::vector<Object>>& objects = objects_[sample];
    for (const auto& [label, each] : objects) classes_[label].objects += std::ranges::count(each, 0, &Object::is_crowd);
    std::map<int, std::vector<Detection>> found;
    for (const Detection& detection : records<Detection>(response)) found[detection.label].push_back(detection);
    for (const auto& [label, each] : found)
      std::ranges::copy(judge(each, objects[label]), std::back_inserter(classes_[label].verdicts));
  }

  std::map<mlperf::QuerySampleIndex, std::map<int, std::vector<Object>>> objects_;  // By sample and class.
  std::map<int, Tally> classes_;
};

}  // namespace

std::unique_ptr<Score> detection_score(const SampleMap& /*map*/, const std::filesystem::path& truth) {
  return truth.empty() ? nullptr : std::make_unique<DetectionScore>(truth / "objects.npy");
}

}  // namespace ingot_tools::harness
