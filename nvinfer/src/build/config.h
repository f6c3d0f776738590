// What a user sets before a build.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/facts.h"

namespace ingot::nv {

struct OptimizationProfile final : IOptimizationProfile, std::enable_shared_from_this<OptimizationProfile> {
  bool setDimensions(const char* input, OptProfileSelector select, const Dims& dims) noexcept override;
  Dims getDimensions(const char* input, OptProfileSelector select) const noexcept override;
  bool isValid() const noexcept override;
  bool setShapeValues(const char* input, OptProfileSelector select, const int* given, int count) noexcept override;
  bool setShapeValuesV2(const char* input, OptProfileSelector select, const std::int64_t* given,
                        int count) noexcept override;
  int getNbShapeValues(const char* input) const noexcept override;
  const int* getShapeValues(const char* input, OptProfileSelector select) const noexcept override;
  const std::int64_t* getShapeValuesV2(const char* input, OptProfileSelector select) const noexcept override;

  Profile ranges;
  ProfileValues values;
};

struct TimingCache final : ITimingCache {
  IHostMemory* serialize() const noexcept override;
  bool combine(const ITimingCache& other, bool ignore_mismatch) noexcept override;
  bool reset() noexcept override { return contents->clear(), true; }

  /// As in Ingot's own file. Copies share it, so a build adds to the user's cache, whether or not that still exists.
  std::shared_ptr<std::string> contents = std::make_shared<std::string>();
};

struct ConfigValues {
  BuilderFlags flags = 1U << static_cast<int>(BuilderFlag::kTF32);
  std::vector<std::shared_ptr<const OptimizationProfile>> profiles;
  std::map<MemoryPoolType, std::size_t> limits;
  int level = 3;
  TacticSources sources = ~0U;
  std::optional<TimingCache> cache;
  IProgressMonitor* monitor = nullptr;
  IInt8Calibrator* calibrator = nullptr;
  std::shared_ptr<const OptimizationProfile> calibration_profile;
  DeviceType device_type = DeviceType::kGPU;
  std::map<const ILayer*, DeviceType> layer_devices;
  IAlgorithmSelector* selector = nullptr;
  std::vector<std::string> plugin_libraries;
};

struct Config final : IBuilderConfig, ConfigValues {
  void reset() noexcept override {
    static_cast<ConfigValues&>(*this) = {};
    static_cast<IdleConfig&>(*this) = {};
  }
  void setFlags(BuilderFlags given) noexcept override { flags = given; }
  BuilderFlags getFlags() const noexcept override { return flags; }
  int addOptimizationProfile(const IOptimizationProfile* profile) noexcept override;
  int getNbOptimizationProfiles() const noexcept override { return static_cast<int>(profiles.size()); }
  void setMemoryPoolLimit(MemoryPoolType pool, std::size_t bytes) noexcept override { limits[pool] = bytes; }
  std::size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept override {
    return limits.contains(pool) ? limits.at(pool) : SIZE_MAX;
  }
  void setBuilderOptimizationLevel(int given) noexcept override { level = given; }
  int getBuilderOptimizationLevel() const noexcept override { return level; }
  bool setTacticSources(TacticSources given) noexcept override { return sources = given, true; }
  TacticSources getTacticSources() const noexcept override { return sources; }
  ITimingCache* createTimingCache(const void* blob, std::size_t size) const noexcept override;
  bool setTimingCache(const ITimingCache& given, bool /*ignore_mismatch*/) noexcept override {
    return cache = static_cast<const TimingCache&>(given), true;
  }
  const ITimingCache* getTimingCache() const noexcept override { return cache ? &*cache : nullptr; }
  void setProgressMonitor(IProgressMonitor* given) noexcept override { monitor = given; }
  IProgressMonitor* getProgressMonitor() const noexcept override { return monitor; }
  void setInt8Calibrator(IInt8Calibrator* given) noexcept override { calibrator = given; }
  IInt8Calibrator* getInt8Calibrator() const noexcept override { return calibrator; }
  bool setCalibrationProfile(const IOptimizationProfile* profile) noexcept override;
  const IOptimizationProfile* getCalibrationProfile() noexcept override { return calibration_profile.get(); }
  void setDefaultDeviceType(DeviceType given) noexcept override { device_type = given; }
  DeviceType getDefaultDeviceType() const noexcept override { return device_type; }
  void setDeviceType(const ILayer* layer, DeviceType given) noexcept override { layer_devices[layer] = given; }
  DeviceType getDeviceType(const ILayer* layer) const noexcept override {
    return isDeviceTypeSet(layer) ? layer_devices.at(layer) : device_type;
  }
  bool isDeviceTypeSet(const ILayer* layer) const noexcept override { return layer_devices.contains(layer); }
  void resetDeviceType(const ILayer* layer) noexcept override { layer_devices.erase(layer); }
  void setAlgorithmSelector(IAlgorithmSelector* given) noexcept override { selector = given; }
  IAlgorithmSelector* getAlgorithmSelector() const noexcept override { return selector; }
  void setPluginsToSerialize(const char* const* paths, int count) noexcept override;
  const char* getPluginToSerialize(int index) const noexcept override {
    return index >= 0 && index < getNbPluginsToSerialize() ? plugin_libraries[index].c_str() : nullptr;
  }
  int getNbPluginsToSerialize() const noexcept override { return static_cast<int>(plugin_libraries.size()); }

  /// Throws, with the reason, for a setting that Ingot cannot follow.
  void check() const;
};

}  // namespace ingot::nv
