#include "build/config.h"

#include <algorithm>

namespace ingot::nv {
namespace {

Extents ShapeRange::* selected(OptProfileSelector select) {
  return select == OptProfileSelector::kMIN   ? &ShapeRange::min
         : select == OptProfileSelector::kOPT ? &ShapeRange::opt
                                              : &ShapeRange::max;
}

template <class Integer>
void keep_values(ProfileValues& all, const char* input, OptProfileSelector select, const Integer* given, int count) {
  if (count < 0 || (given == nullptr && count > 0)) fail("there are no {} values", count);
  ShapeValues& values = all[text_of(input)];
  values.wide.at(static_cast<int>(select)).assign(given, given + count);
  values.narrow.at(static_cast<int>(select)).assign(given, given + count);
}

}  // namespace

bool OptimizationProfile::setDimensions(const char* input, OptProfileSelector select, const Dims& dims) noexcept {
  return guarded("setDimensions", [&] { ranges[text_of(input)].*selected(select) = extents_of(dims); });
}

Dims OptimizationProfile::getDimensions(const char* input, OptProfileSelector select) const noexcept {
  return input != nullptr && ranges.contains(input) ? dims_of(ranges.at(input).*selected(select)) : Dims{-1, {}};
}

bool OptimizationProfile::setShapeValues(const char* input, OptProfileSelector select, const int* given,
                                         int count) noexcept {
  return guarded("setShapeValues", [&] { keep_values(values, input, select, given, count); });
}

bool OptimizationProfile::setShapeValuesV2(const char* input, OptProfileSelector select, const std::int64_t* given,
                                           int count) noexcept {
  return guarded("setShapeValuesV2", [&] { keep_values(values, input, select, given, count); });
}

int OptimizationProfile::getNbShapeValues(const char* input) const noexcept {
  if (input == nullptr || !values.contains(input)) return -1;
  return static_cast<int>(std::ranges::max(values.at(input).wide, {}, &Extents::size).size());
}

const int* OptimizationProfile::getShapeValues(const char* input, OptProfileSelector select) const noexcept {
  return getNbShapeValues(input) < 0 ? nullptr : values.at(input).narrow[static_cast<int>(select)].data();
}

const std::int64_t* OptimizationProfile::getShapeValuesV2(const char* input, OptProfileSelector select) const noexcept {
  return getNbShapeValues(input) < 0 ? nullptr : values.at(input).wide[static_cast<int>(select)].data();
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

void Config::setPluginsToSerialize(const char* const* paths, int count) noexcept {
  guarded("setPluginsToSerialize", [&] {
    plugin_libraries.clear();
    for (int i = 0; paths != nullptr && i < count; ++i) plugin_libraries.push_back(text_of(paths[i]));
  });
}

void Config::check() const {
  const bool wants_dla = device_type == DeviceType::kDLA || std::ranges::any_of(layer_devices, [](const auto& entry) {
                           return entry.second == DeviceType::kDLA;
                         });
  if (wants_dla && !getFlag(BuilderFlag::kGPU_FALLBACK))
    fail("Ingot has no DLA back end. Set BuilderFlag::kGPU_FALLBACK, or DeviceType::kGPU");
  if (selector != nullptr)
    fail("an algorithm selector cannot choose among Ingot's kernels. For builds that repeat, use a timing cache");
  if (!plugin_libraries.empty())
    fail("an engine holds no libraries. Load '{}' before the engine instead", plugin_libraries[0]);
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
