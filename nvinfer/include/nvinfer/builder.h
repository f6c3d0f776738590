// Building an engine from a network.
#pragma once

#include "algorithms.h"
#include "network.h"
#include "runtime.h"

namespace nvinfer1 {

// TensorRT renumbers these from one release to the next, so only their names matter.
// clang-format off
enum class BuilderFlag : int32_t {
  kFP16, kINT8, kDEBUG, kGPU_FALLBACK, kREFIT, kDISABLE_TIMING_CACHE, kTF32, kSPARSE_WEIGHTS, kSAFETY_SCOPE,
  kOBEY_PRECISION_CONSTRAINTS, kPREFER_PRECISION_CONSTRAINTS, kDIRECT_IO, kREJECT_EMPTY_ALGORITHMS, kVERSION_COMPATIBLE,
  kEXCLUDE_LEAN_RUNTIME, kFP8, kERROR_ON_TIMING_CACHE_MISS, kBF16, kDISABLE_COMPILATION_CACHE, kSTRIP_PLAN,
  kREFIT_IDENTICAL, kWEIGHT_STREAMING, kINT4, kREFIT_INDIVIDUAL, kSTRICT_NANS, kMONITOR_MEMORY, kFP4,
  kEDITABLE_TIMING_CACHE, kSTRICT_TYPES, kENABLE_TACTIC_HEURISTIC, kDISTRIBUTIVE_INDEPENDENCE, kWEIGHTLESS = kSTRIP_PLAN
};
enum class MemoryPoolType : int32_t {
  kWORKSPACE, kDLA_MANAGED_SRAM, kDLA_LOCAL_DRAM, kDLA_GLOBAL_DRAM, kTACTIC_DRAM, kTACTIC_SHARED_MEMORY
};
enum class PreviewFeature : int32_t {
  kPROFILE_SHARING_0806, kALIASED_PLUGIN_IO_10_03, kRUNTIME_ACTIVATION_RESIZE_10_10, kFASTER_DYNAMIC_SHAPES_0805,
  kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805, kMULTIDEVICE_RUNTIME_10_16
};
// clang-format on
enum class RuntimePlatform : int32_t { kSAME_AS_BUILD, kWINDOWS_AMD64 };
enum class TilingOptimizationLevel : int32_t { kNONE, kFAST, kMODERATE, kFULL };
enum class DeviceType : int32_t { kGPU, kDLA };
enum class QuantizationFlag : int32_t { kCALIBRATE_BEFORE_FUSION };
enum class CalibrationAlgoType : int32_t {
  kLEGACY_CALIBRATION,
  kENTROPY_CALIBRATION,
  kENTROPY_CALIBRATION_2,
  kMINMAX_CALIBRATION
};
using BuilderFlags = uint32_t;
using QuantizationFlags = uint32_t;
INGOT_ENUM_MAX(BuilderFlag, kDISTRIBUTIVE_INDEPENDENCE)
INGOT_ENUM_MAX(MemoryPoolType, kTACTIC_SHARED_MEMORY)
INGOT_ENUM_MAX(TacticSource, kJIT_CONVOLUTIONS)

/// Unless it has a cache, it gives batches on the build's device until getBatch() returns false. They have the kOPT
/// shapes of the calibration profile, or of the first profile. An input that is to be INT8 is given as floats.
class IInt8Calibrator : public IVersionedInterface {
 public:
  virtual int32_t getBatchSize() const = 0;
  virtual bool getBatch(void* bindings[], const char* names[], int32_t nbBindings) = 0;
  virtual const void* readCalibrationCache(size_t& length) = 0;
  virtual void writeCalibrationCache(const void* ptr, size_t length) = 0;
  virtual CalibrationAlgoType getAlgorithm() = 0;
};

class IInt8EntropyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kENTROPY_CALIBRATION; }
};

class IInt8EntropyCalibrator2 : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kENTROPY_CALIBRATION_2; }
};

class IInt8MinMaxCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kMINMAX_CALIBRATION; }
};

/// Calibrates by a percentile. Its histogram cache and regression cutoff are not used.
class IInt8LegacyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kLEGACY_CALIBRATION; }
  virtual double getQuantile() const = 0;
  virtual double getRegressionCutoff() const = 0;
  virtual const void* readHistogramCache(size_t& length) = 0;
  virtual void writeHistogramCache(const void* ptr, size_t length) = 0;
};

class IProgressMonitor : public IVersionedInterface {
 public:
  virtual void phaseStart(const char* phaseName, const char* parentPhase, int32_t nbSteps) = 0;
  /// False stops the build.
  virtual bool stepComplete(const char* phaseName, int32_t step) = 0;
  virtual void phaseFinish(const char* phaseName) = 0;
};

/// It lives as long as its builder or any configuration that it was added to.
class IOptimizationProfile {
 public:
  virtual bool setDimensions(const char* inputName, OptProfileSelector select, const Dims& dims) noexcept = 0;
  virtual Dims getDimensions(const char* inputName, OptProfileSelector select) const noexcept = 0;
  virtual bool isValid() const noexcept = 0;
  /// Makes the input a shape input. It may still take any values.
  virtual bool setShapeValues(const char* inputName, OptProfileSelector select, const int32_t* values,
                              int32_t nbValues) noexcept = 0;
  virtual bool setShapeValuesV2(const char* inputName, OptProfileSelector select, const int64_t* values,
                                int32_t nbValues) noexcept = 0;
  /// -1 and null until they have been set.
  virtual int32_t getNbShapeValues(const char* inputName) const noexcept = 0;
  virtual const int32_t* getShapeValues(const char* inputName, OptProfileSelector select) const noexcept = 0;
  virtual const int64_t* getShapeValuesV2(const char* inputName, OptProfileSelector select) const noexcept = 0;
  INGOT_REMEMBERED(float, ExtraMemoryTarget, 1)

 protected:
  ~IOptimizationProfile() = default;
};

struct TimingCacheKey {
  uint8_t data[16];
};

struct TimingCacheValue {
  static constexpr uint64_t kINVALID_TACTIC_HASH = UINT64_MAX;
  uint64_t tacticHash;
  float timingMSec;
};

class ITimingCache : public detail::Owned {
 public:
  virtual IHostMemory* serialize() const noexcept = 0;
  virtual bool combine(const ITimingCache& inputCache, bool ignoreMismatch) noexcept = 0;
  virtual bool reset() noexcept = 0;

  int64_t queryKeys(TimingCacheKey*, int64_t) const noexcept { return refuseEdits(), -1; }
  TimingCacheValue query(const TimingCacheKey&) const noexcept {
    return refuseEdits(), TimingCacheValue{UINT64_MAX, -1};
  }
  bool update(const TimingCacheKey&, const TimingCacheValue&) noexcept { return refuseEdits(); }

 private:
  static bool refuseEdits() {
    return detail::library().refuse("Ingot's timing cache has no keys. It is text: serialize it, and edit that");
  }
};

namespace detail {

/// Nothing depends on these.
class IdleConfig {
 public:
  INGOT_REMEMBERED(QuantizationFlags, QuantizationFlags, 0)
  INGOT_REMEMBERED(cudaStream_t, ProfileStream, nullptr)
  INGOT_REMEMBERED(ProfilingVerbosity, ProfilingVerbosity, {})
  INGOT_REMEMBERED(HardwareCompatibilityLevel, HardwareCompatibilityLevel, {})
  INGOT_REMEMBERED(EngineCapability, EngineCapability, {})
  INGOT_REMEMBERED(RuntimePlatform, RuntimePlatform, {})
  INGOT_REMEMBERED(TilingOptimizationLevel, TilingOptimizationLevel, {})
  INGOT_REMEMBERED(int64_t, L2LimitForTiling, -1)
  INGOT_REMEMBERED(int32_t, AvgTimingIterations, 1)
  INGOT_REMEMBERED(int32_t, MinTimingIterations, 1)
  INGOT_REMEMBERED(int32_t, MaxAuxStreams, -1)
  INGOT_REMEMBERED(int32_t, MaxNbTactics, -1)
  INGOT_REMEMBERED(int32_t, DLACore, -1)
  void setQuantizationFlag(QuantizationFlag) noexcept { setQuantizationFlags(1); }
  void clearQuantizationFlag(QuantizationFlag) noexcept { setQuantizationFlags(0); }
  bool getQuantizationFlag(QuantizationFlag) const noexcept { return getQuantizationFlags() != 0; }
  void setPreviewFeature(PreviewFeature feature, bool on) noexcept {
    previews_ = (previews_ & ~(1U << int32_t(feature))) | uint32_t(on) << int32_t(feature);
  }
  bool getPreviewFeature(PreviewFeature feature) const noexcept { return (previews_ >> int32_t(feature) & 1) != 0; }

 private:
  uint32_t previews_ = 0;
};

}  // namespace detail

class IBuilderConfig : public detail::Owned, public detail::IdleConfig {
 public:
  virtual void reset() noexcept = 0;
  virtual void setFlags(BuilderFlags flags) noexcept = 0;
  virtual BuilderFlags getFlags() const noexcept = 0;
  void setFlag(BuilderFlag flag) noexcept { setFlags(getFlags() | 1U << int32_t(flag)); }
  void clearFlag(BuilderFlag flag) noexcept { setFlags(getFlags() & ~(1U << int32_t(flag))); }
  bool getFlag(BuilderFlag flag) const noexcept { return (getFlags() >> int32_t(flag) & 1) != 0; }

  virtual int32_t addOptimizationProfile(const IOptimizationProfile* profile) noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual void setMemoryPoolLimit(MemoryPoolType pool, size_t poolSize) noexcept = 0;
  virtual size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept = 0;
  void setMaxWorkspaceSize(size_t bytes) noexcept { setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, bytes); }
  size_t getMaxWorkspaceSize() const noexcept { return getMemoryPoolLimit(MemoryPoolType::kWORKSPACE); }
  virtual void setBuilderOptimizationLevel(int32_t level) noexcept = 0;
  virtual int32_t getBuilderOptimizationLevel() const noexcept = 0;
  virtual bool setTacticSources(TacticSources sources) noexcept = 0;
  virtual TacticSources getTacticSources() const noexcept = 0;
  virtual ITimingCache* createTimingCache(const void* blob, size_t size) const noexcept = 0;
  virtual bool setTimingCache(const ITimingCache& cache, bool ignoreMismatch) noexcept = 0;
  virtual const ITimingCache* getTimingCache() const noexcept = 0;
  virtual void setProgressMonitor(IProgressMonitor* monitor) noexcept = 0;
  virtual IProgressMonitor* getProgressMonitor() const noexcept = 0;
  virtual void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept = 0;
  virtual IInt8Calibrator* getInt8Calibrator() const noexcept = 0;
  virtual bool setCalibrationProfile(const IOptimizationProfile* profile) noexcept = 0;
  virtual const IOptimizationProfile* getCalibrationProfile() noexcept = 0;
  /// The build fails for DeviceType::kDLA, unless BuilderFlag::kGPU_FALLBACK is set.
  virtual void setDefaultDeviceType(DeviceType type) noexcept = 0;
  virtual DeviceType getDefaultDeviceType() const noexcept = 0;
  virtual void setDeviceType(const ILayer* layer, DeviceType type) noexcept = 0;
  virtual DeviceType getDeviceType(const ILayer* layer) const noexcept = 0;
  virtual bool isDeviceTypeSet(const ILayer* layer) const noexcept = 0;
  virtual void resetDeviceType(const ILayer* layer) noexcept = 0;
  bool canRunOnDLA(const ILayer*) const noexcept { return false; }

  // The build fails if either of these is set.
  virtual void setAlgorithmSelector(IAlgorithmSelector* selector) noexcept = 0;
  virtual IAlgorithmSelector* getAlgorithmSelector() const noexcept = 0;
  virtual void setPluginsToSerialize(const char* const* paths, int32_t nbPaths) noexcept = 0;
  virtual const char* getPluginToSerialize(int32_t index) const noexcept = 0;
  virtual int32_t getNbPluginsToSerialize() const noexcept = 0;

  bool setRemoteAutoTuningConfig(const char*) noexcept {
    return detail::library().refuse("Ingot tunes on the device that builds. Its engines load on any other");
  }
  const char* getRemoteAutoTuningConfig() const noexcept { return ""; }
};

class IBuilder : public detail::Reporting {
 public:
  virtual INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept = 0;
  virtual IBuilderConfig* createBuilderConfig() noexcept = 0;
  virtual IOptimizationProfile* createOptimizationProfile() noexcept = 0;
  /// Also gives an implicit batch to this builder's networks that lack kEXPLICIT_BATCH.
  virtual void setMaxBatchSize(int32_t batchSize) noexcept = 0;
  virtual int32_t getMaxBatchSize() const noexcept = 0;
  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
  IHostMemory* buildSerializedNetwork(INetworkDefinition&, IBuilderConfig&, IHostMemory*& kernelText) noexcept {
    detail::library().refuse("Kernel text is for the safety runtime. INGOT_DUMP_KERNELS=DIR writes Ingot's kernels");
    return kernelText = nullptr;
  }
  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
  virtual bool isNetworkSupported(const INetworkDefinition& network, const IBuilderConfig& config) const noexcept = 0;
  virtual bool buildSerializedNetworkToStream(INetworkDefinition& network, IBuilderConfig& config,
                                              IStreamWriter& writer) noexcept = 0;
  virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;
  void reset() noexcept { setMaxBatchSize(0), setGpuAllocator(nullptr); }

  IPluginRegistry& getPluginRegistry() noexcept { return *detail::library().registry(); }
  bool platformHasFastFp16() const noexcept { return true; }
  bool platformHasTf32() const noexcept { return true; }
  bool platformHasFastInt8() const noexcept { return true; }
  int32_t getNbDLACores() const noexcept { return 0; }
  int32_t getMaxDLABatchSize() const noexcept { return 0; }
};

static inline bool setInternalLibraryPath(const char*) noexcept { return true; }

static inline IBuilder* createInferBuilder(ILogger& logger) noexcept {
  return detail::library().createBuilder(logger, NV_TENSORRT_MAJOR);
}

}  // namespace nvinfer1

static inline void* createInferBuilder_INTERNAL(void* logger, int32_t) noexcept {
  return nvinfer1::createInferBuilder(*static_cast<nvinfer1::ILogger*>(logger));
}
