#include "build/config.h"

#include <algorithm>

namespace ingot::nv {
namespace {

Extents ShapeRange::* selected(OptProfileSelector select) {
  return select == OptProfileSelector::kMIN   ? &ShapeRange::min
         : select == OptProfileSelector::kOPT ? &ShapeRange::opt
                                              : &ShapeRange::max;
}

}  // namespace

bool OptimizationProfile::setDimensions(const char* input, OptProfileSelector select, const Dims& dims) noexcept {
  return guarded("setDimensions", [&] { ranges[text_of(input)].*selected(select) = extents_of(dims); });
}

Dims OptimizationProfile::getDimensions(const char* input, OptProfileSelector select) const noexcept {
  return input != nullptr && ranges.contains(input) ? dims_of(ranges.at(input).*selected(select)) : Dims{-1, {}};
}

bool OptimizationProfile::isValid() const noexcept {
  return std::ranges::all_of(ranges, [](const auto& entry) {
    const auto& [min, opt, max] = entry.second;
    return std::ranges::equal(min, opt, std::less_equal()) && std::ranges::equal(opt, max, std::less_equal());
  });
}

IHostMemory* TimingCache::serialize() const noexcept {
  const std::span bytes = std::as_bytes(std::span(*contents));
  return guarded("serialize", [&] { return new HostMemory({bytes.begin(), bytes.end()}); });
}

bool TimingCache::combine(const ITimingCache& other, bool /*ignore_mismatch*/) noexcept {
  return guarded("combine", [&] { *contents += *static_cast<const TimingCache&>(other).contents; });
}

int Config::addOptimizationProfile(const IOptimizationProfile* profile) noexcept {
  const bool added = guarded("addOptimizationProfile", [&] {
    if (profile == nullptr || !profile->isValid())
      fail("each input of a profile needs kMIN <= kOPT <= kMAX, of one rank");
    profiles.push_back(static_cast<const OptimizationProfile*>(profile)->shared_from_this());
  });
  return added ? getNbOptimizationProfiles() - 1 : -1;
}

bool Config::setCalibrationProfile(const IOptimizationProfile* profile) noexcept {
  return guarded("setCalibrationProfile", [&] {
    calibration_profile =
        profile != nullptr ? static_cast<const OptimizationProfile*>(profile)->shared_from_this() : nullptr;
  });
}

ITimingCache* Config::createTimingCache(const void* blob, std::size_t size) const noexcept {
  return guarded("createTimingCache", [&] {
    const std::string_view given(static_cast<const char*>(blob), blob != nullptr ? size : 0);
    auto created = std::make_unique<TimingCache>();
    if (given.starts_with("ingot timing cache"))
      *created->contents = given;
    else if (!given.empty())
      report(Level::kWARNING, "The timing cache is not Ingot's, so a new one is started");
    return created.release();
  });
}

}  // namespace ingot::nv
