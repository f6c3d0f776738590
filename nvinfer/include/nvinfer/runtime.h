// Loading and running engines. A failure is logged, and gives false, null or Dims of rank -1.
#pragma once

#include "base.h"

namespace nvinfer1 {

enum class LayerInformationFormat : int32_t { kONELINE, kJSON };
enum class ExecutionContextAllocationStrategy : int32_t { kSTATIC, kON_PROFILE_CHANGE, kUSER_MANAGED };
enum class TempfileControlFlag : int32_t { kALLOW_IN_MEMORY_FILES, kALLOW_TEMPORARY_FILES };
enum class SerializationFlag : int32_t { kEXCLUDE_WEIGHTS, kEXCLUDE_LEAN_RUNTIME, kINCLUDE_REFIT };
enum class SeekPosition : int32_t { kSET, kCUR, kEND };
enum class EngineStat : int32_t { kTOTAL_WEIGHTS_SIZE, kSTRIPPED_WEIGHTS_SIZE };
enum class TacticSource : int32_t { kCUBLAS, kCUBLAS_LT, kCUDNN, kEDGE_MASK_CONVOLUTIONS, kJIT_CONVOLUTIONS };
using TempfileControlFlags = uint32_t;
using SerializationFlags = uint32_t;
using TacticSources = uint32_t;

class IProfiler {
 public:
  virtual ~IProfiler() = default;
  virtual void reportLayerTime(const char* layerName, float ms) = 0;
};

class IOutputAllocator : public IVersionedInterface {
 public:
  virtual void* reallocateOutput(const char*, void*, uint64_t, uint64_t) { return nullptr; }
  virtual void* reallocateOutputAsync(const char* tensorName, void* currentMemory, uint64_t size, uint64_t alignment,
                                      cudaStream_t) {
    return reallocateOutput(tensorName, currentMemory, size, alignment);
  }
  virtual void notifyShape(const char* tensorName, const Dims& dims) = 0;
};

class IStreamReader : public IVersionedInterface {
 public:
  virtual int64_t read(void* destination, int64_t nbBytes) = 0;
};

/// It is read from where it stands to its end, into host memory.
class IStreamReaderV2 : public IVersionedInterface {
 public:
  virtual int64_t read(void* destination, int64_t nbBytes, cudaStream_t stream) = 0;
  virtual bool seek(int64_t offset, SeekPosition where) = 0;
};

class IStreamWriter : public IVersionedInterface {
 public:
  virtual int64_t write(const void* data, int64_t nbBytes) = 0;
};

/// Called after each run, once its work is done, with the tensors that markDebug() named.
class IDebugListener : public IVersionedInterface {
 public:
  virtual bool processDebugTensor(const void* addr, TensorLocation location, DataType type, const Dims& shape,
                                  const char* name, cudaStream_t stream) = 0;
};

class IPlugin;

/// Never called: plugins come from the registry.
class IPluginFactory {
 public:
  virtual ~IPluginFactory() = default;
  virtual IPlugin* createPlugin(const char* layerName, const void* serialData, size_t serialLength) = 0;
};

class ISerializationConfig : public detail::Owned {
 public:
  INGOT_REMEMBERED(SerializationFlags, Flags, 0)
  bool setFlag(SerializationFlag flag) noexcept { return setFlags(getFlags() | 1U << int32_t(flag)); }
  bool clearFlag(SerializationFlag flag) noexcept { return setFlags(getFlags() & ~(1U << int32_t(flag))); }
  bool getFlag(SerializationFlag flag) const noexcept { return (getFlags() >> int32_t(flag) & 1) != 0; }
};

class IRuntimeConfig : public detail::Owned {
 public:
  INGOT_REMEMBERED(ExecutionContextAllocationStrategy, ExecutionContextAllocationStrategy, {})
};

class IExecutionContext;

class IEngineInspector : public detail::Reporting {
 public:
  virtual bool setExecutionContext(const IExecutionContext* context) noexcept = 0;
  virtual const IExecutionContext* getExecutionContext() const noexcept = 0;
  /// The text is valid until the next call.
  virtual const char* getLayerInformation(int32_t layerIndex, LayerInformationFormat format) const noexcept = 0;
  virtual const char* getEngineInformation(LayerInformationFormat format) const noexcept = 0;
};

class ICudaEngine : public detail::Reporting {
 public:
  virtual IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy strategy = {}) noexcept = 0;
  IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept {
    return createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED);
  }
  inline IExecutionContext* createExecutionContext(IRuntimeConfig* config) noexcept;
  IRuntimeConfig* createRuntimeConfig() { return new IRuntimeConfig; }
  virtual IEngineInspector* createEngineInspector() const noexcept = 0;
  virtual IHostMemory* serialize() const noexcept = 0;
  ISerializationConfig* createSerializationConfig() { return new ISerializationConfig; }
  /// Only an engine that was built with BuilderFlag::kSTRIP_PLAN, and has not been refitted, can leave out its weights.
  virtual IHostMemory* serializeWithConfig(ISerializationConfig& config) const noexcept = 0;

  virtual const char* getName() const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual bool isRefittable() const noexcept = 0;
  virtual bool hasImplicitBatchDimension() const noexcept = 0;
  virtual int32_t getMaxBatchSize() const noexcept = 0;
  ProfilingVerbosity getProfilingVerbosity() const noexcept { return ProfilingVerbosity::kDETAILED; }
  EngineCapability getEngineCapability() const noexcept { return EngineCapability::kSTANDARD; }
  HardwareCompatibilityLevel getHardwareCompatibilityLevel() const noexcept { return {}; }
  TacticSources getTacticSources() const noexcept { return ~0U; }
  int32_t getNbAuxStreams() const noexcept { return 0; }
  /// In bytes, as the network held them. -1 for an engine that no IBuilder made.
  virtual int64_t getEngineStat(EngineStat stat) const noexcept = 0;
  virtual bool isDebugTensor(const char* name) const noexcept = 0;
  /// Zero where a profile has no largest shape. A context that is given too little allocates its own.
  virtual int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept = 0;
  virtual int64_t getDeviceMemorySizeV2() const noexcept = 0;
  size_t getDeviceMemorySizeForProfile(int32_t profile) const noexcept {
    return getDeviceMemorySizeForProfileV2(profile);
  }
  size_t getDeviceMemorySize() const noexcept { return getDeviceMemorySizeV2(); }

  // ---- Weight streaming. Every weight stays on the device, so none counts against a budget.

  INGOT_REMEMBERED(int64_t, WeightStreamingBudget, 0)
  INGOT_REMEMBERED(int64_t, WeightStreamingBudgetV2, 0)
  int64_t getStreamableWeightsSize() const noexcept { return 0; }
  int64_t getMinimumWeightStreamingBudget() const noexcept { return 0; }
  int64_t getWeightStreamingAutomaticBudget() const noexcept { return 0; }
  int64_t getWeightStreamingScratchMemorySize() const noexcept { return 0; }

  // ---- By name. The inputs come first, then the outputs, each in the network's order.

  virtual int32_t getNbIOTensors() const noexcept = 0;
  virtual const char* getIOTensorName(int32_t index) const noexcept = 0;
  virtual TensorIOMode getTensorIOMode(const char* name) const noexcept = 0;
  virtual DataType getTensorDataType(const char* name) const noexcept = 0;
  virtual Dims getTensorShape(const char* name) const noexcept = 0;
  virtual Dims getProfileShape(const char* name, int32_t profileIndex, OptProfileSelector select) const noexcept = 0;
  virtual int32_t getTensorBytesPerComponent(const char* name, int32_t profileIndex = 0) const noexcept = 0;
  TensorLocation getTensorLocation(const char* name) const noexcept {
    return isShapeInferenceIO(name) ? TensorLocation::kHOST : TensorLocation::kDEVICE;
  }
  virtual TensorFormat getTensorFormat(const char* name, int32_t profileIndex = 0) const noexcept = 0;
  virtual const char* getTensorFormatDesc(const char* name, int32_t profileIndex = 0) const noexcept = 0;
  virtual int32_t getTensorVectorizedDim(const char* name, int32_t profileIndex = 0) const noexcept = 0;
  virtual int32_t getTensorComponentsPerElement(const char* name, int32_t profileIndex = 0) const noexcept = 0;
  /// Those that the profile gave a shape input. Null for any other tensor.
  virtual const int32_t* getProfileTensorValues(const char* name, int32_t profileIndex,
                                                OptProfileSelector select) const noexcept = 0;
  virtual const int64_t* getProfileTensorValuesV2(const char* name, int32_t profileIndex,
                                                  OptProfileSelector select) const noexcept = 0;
  /// The cache that a KV cache update makes this output of, or null. The two may be given one address.
  virtual const char* getAliasedInputTensor(const char* name) const noexcept = 0;

  // ---- By index. Each profile has a run of bindings of its own.

  int32_t getNbBindings() const noexcept { return getNbIOTensors() * getNbOptimizationProfiles(); }
  virtual int32_t getBindingIndex(const char* name) const noexcept = 0;
  virtual const char* getBindingName(int32_t index) const noexcept = 0;
  bool bindingIsInput(int32_t i) const noexcept { return getTensorIOMode(getBindingName(i)) == TensorIOMode::kINPUT; }
  DataType getBindingDataType(int32_t i) const noexcept { return getTensorDataType(getBindingName(i)); }
  Dims getBindingDimensions(int32_t i) const noexcept { return getTensorShape(getBindingName(i)); }
  Dims getProfileDimensions(int32_t i, int32_t profileIndex, OptProfileSelector select) const noexcept {
    return getProfileShape(getBindingName(i), profileIndex, select);
  }
  int32_t getBindingBytesPerComponent(int32_t i) const noexcept {
    return getTensorBytesPerComponent(getBindingName(i));
  }
  TensorLocation getLocation(int32_t i) const noexcept { return getTensorLocation(getBindingName(i)); }
  TensorFormat getBindingFormat(int32_t i) const noexcept { return getTensorFormat(getBindingName(i)); }
  const char* getBindingFormatDesc(int32_t i) const noexcept { return getTensorFormatDesc(getBindingName(i)); }
  int32_t getBindingVectorizedDim(int32_t i) const noexcept { return getTensorVectorizedDim(getBindingName(i)); }
  int32_t getBindingComponentsPerElement(int32_t i) const noexcept {
    return getTensorComponentsPerElement(getBindingName(i));
  }
  const int32_t* getProfileShapeValues(int32_t profileIndex, int32_t i, OptProfileSelector select) const noexcept {
    return getProfileTensorValues(getBindingName(i), profileIndex, select);
  }
  bool isShapeBinding(int32_t i) const noexcept { return isShapeInferenceIO(getBindingName(i)); }
  bool isExecutionBinding(int32_t) const noexcept { return true; }

  /// Whether a profile gave values for it, or markOutputForShapes() named it. It may be in host or device memory.
  virtual bool isShapeInferenceIO(const char* name) const noexcept = 0;
};

class IExecutionContext : public detail::Reporting {
 public:
  virtual const ICudaEngine& getEngine() const noexcept = 0;
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  virtual bool setOptimizationProfile(int32_t profileIndex) noexcept = 0;
  bool setOptimizationProfileAsync(int32_t index, cudaStream_t) noexcept { return setOptimizationProfile(index); }
  virtual int32_t getOptimizationProfile() const noexcept = 0;
  /// With a profiler, a run waits for its work and takes far longer.
  virtual void setProfiler(IProfiler* profiler) noexcept = 0;
  virtual IProfiler* getProfiler() const noexcept = 0;
  virtual void setEnqueueEmitsProfile(bool emits) noexcept = 0;
  virtual bool getEnqueueEmitsProfile() const noexcept = 0;
  virtual bool reportToProfiler() const noexcept = 0;
  virtual void setDeviceMemory(void* memory) noexcept = 0;
  virtual void setDeviceMemoryV2(void* memory, int64_t size) noexcept = 0;
  virtual size_t updateDeviceMemorySizeForShapes() noexcept = 0;
  void setAuxStreams(cudaStream_t*, int32_t) noexcept {}
  bool setCommunicator(void*) noexcept { return detail::library().refuse("An engine runs on one device"); }
  INGOT_REMEMBERED(bool, DebugSync, false)
  INGOT_REMEMBERED(size_t, PersistentCacheLimit, 0)
  INGOT_REMEMBERED(ProfilingVerbosity, NvtxVerbosity, ProfilingVerbosity::kDETAILED)
  INGOT_REMEMBERED(IGpuAllocator*, TemporaryStorageAllocator, nullptr)
  INGOT_REMEMBERED(IRuntimeConfig*, RuntimeConfig, nullptr)

  // ---- Debug tensors. Each is on until it is turned off.

  virtual bool setDebugListener(IDebugListener* listener) noexcept = 0;
  virtual IDebugListener* getDebugListener() noexcept = 0;
  virtual bool setTensorDebugState(const char* name, bool flag) noexcept = 0;
  virtual bool setAllTensorsDebugState(bool flag) noexcept = 0;
  virtual bool getDebugState(const char* name) const noexcept = 0;
  bool getUnfusedTensorsDebugState() const noexcept { return false; }
  bool setUnfusedTensorsDebugState(bool flag) noexcept {
    return !flag || detail::library().refuse("Only the tensors that markDebug named can be watched");
  }

  // ---- By name

  virtual bool setInputShape(const char* name, const Dims& dims) noexcept = 0;
  /// A size that depends on the data is -1 until a run has found it.
  virtual Dims getTensorShape(const char* name) const noexcept = 0;
  virtual Dims getTensorStrides(const char* name) const noexcept = 0;
  virtual int64_t getMaxOutputSize(const char* name) const noexcept = 0;
  virtual bool allInputDimensionsSpecified() const noexcept = 0;
  /// Lists the inputs that have no shape yet, and the shape inputs that have no address. -1 if the shapes do not fit.
  virtual int32_t inferShapes(int32_t nbMaxNames, const char** names) noexcept = 0;
  virtual bool setTensorAddress(const char* name, void* data) noexcept = 0;
  bool setInputTensorAddress(const char* name, const void* data) noexcept {
    return setTensorAddress(name, const_cast<void*>(data));
  }
  bool setOutputTensorAddress(const char* name, void* data) noexcept { return setTensorAddress(name, data); }
  virtual void* getOutputTensorAddress(const char* name) const noexcept = 0;
  const void* getTensorAddress(const char* name) const noexcept { return getOutputTensorAddress(name); }
  virtual bool setOutputAllocator(const char* name, IOutputAllocator* allocator) noexcept = 0;
  virtual IOutputAllocator* getOutputAllocator(const char* name) const noexcept = 0;
  virtual bool setInputConsumedEvent(cudaEvent_t event) noexcept = 0;
  virtual cudaEvent_t getInputConsumedEvent() const noexcept = 0;
  virtual bool enqueueV3(cudaStream_t stream) noexcept = 0;

  // ---- By index

  bool setBindingDimensions(int32_t i, const Dims& dims) noexcept {
    return setInputShape(getEngine().getBindingName(i), dims);
  }
  Dims getBindingDimensions(int32_t i) const noexcept { return getTensorShape(getEngine().getBindingName(i)); }
  Dims getStrides(int32_t i) const noexcept { return getTensorStrides(getEngine().getBindingName(i)); }
  virtual bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept = 0;
  virtual bool executeV2(void* const* bindings) noexcept = 0;
  /// `batchSize` counts only for an engine with an implicit batch.
  virtual bool enqueue(int32_t batchSize, void* const* bindings, cudaStream_t stream,
                       cudaEvent_t* inputConsumed) noexcept = 0;
  virtual bool execute(int32_t batchSize, void* const* bindings) noexcept = 0;
  /// The values are copied, and take the place of that binding's address.
  virtual bool setInputShapeBinding(int32_t i, const int32_t* data) noexcept = 0;
  virtual bool allInputShapesSpecified() const noexcept = 0;
};

inline IExecutionContext* ICudaEngine::createExecutionContext(IRuntimeConfig* config) noexcept {
  IExecutionContext* context = createExecutionContext();
  if (context != nullptr) context->setRuntimeConfig(config);
  return context;
}

class IRuntime : public detail::Reporting {
 public:
  /// The bytes need no alignment, may be followed by others, and may be freed on return.
  virtual ICudaEngine* deserializeCudaEngine(const void* blob, size_t size, void* pluginFactory = nullptr) noexcept = 0;
  virtual ICudaEngine* deserializeCudaEngine(IStreamReader& reader) noexcept = 0;
  virtual ICudaEngine* deserializeCudaEngine(IStreamReaderV2& reader) noexcept = 0;
  /// This release loads the engines of all earlier ones, so the result is another runtime of its own.
  virtual IRuntime* loadRuntime(const char* path) noexcept = 0;
  virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;
  virtual void setDLACore(int32_t core) noexcept = 0;
  int32_t getDLACore() const noexcept { return -1; }
  int32_t getNbDLACores() const noexcept { return 0; }
  IPluginRegistry& getPluginRegistry() noexcept { return *detail::library().registry(); }
  /// A plan holds compiled code. Unless this is set, that of a plan that another user saved is made again.
  virtual void setEngineHostCodeAllowed(bool allowed) noexcept = 0;
  virtual bool getEngineHostCodeAllowed() const noexcept = 0;
  void setTemporaryDirectory(const char*) noexcept {}
  const char* getTemporaryDirectory() const noexcept { return nullptr; }
  INGOT_REMEMBERED(TempfileControlFlags, TempfileControlFlags, 0b11)
};

/// The weights of a layer are named "<layer> KERNEL", "<layer> BIAS" and so on; those of an ONNX model keep their
/// names.
class IRefitter : public detail::Reporting {
 public:
  /// The weights are not copied. Every refit reads them afresh, until they are unset.
  virtual bool setNamedWeights(const char* name, Weights weights,
                               TensorLocation location = TensorLocation::kHOST) noexcept = 0;
  virtual bool setWeights(const char* layerName, WeightsRole role, Weights weights) noexcept = 0;
  virtual Weights getWeightsPrototype(const char* name) const noexcept = 0;
  /// These fill in at most `size` entries, and return how many there are.
  virtual int32_t getAllWeights(int32_t size, const char** names) noexcept = 0;
  virtual int32_t getMissingWeights(int32_t size, const char** names) noexcept = 0;
  virtual int32_t getAll(int32_t size, const char** layerNames, WeightsRole* roles) noexcept = 0;
  virtual int32_t getMissing(int32_t size, const char** layerNames, WeightsRole* roles) noexcept = 0;
  /// The engine's contexts use the new weights from their next run on.
  virtual bool refitCudaEngine() noexcept = 0;
  /// Reads the weights once the stream's earlier work is done, which it waits for.
  virtual bool refitCudaEngineAsync(cudaStream_t stream) noexcept = 0;
  virtual Weights getNamedWeights(const char* name) const noexcept = 0;
  virtual TensorLocation getWeightsLocation(const char* name) const noexcept = 0;
  virtual bool unsetNamedWeights(const char* name) noexcept = 0;
  INGOT_REMEMBERED(bool, WeightsValidation, true)

  int32_t getTensorsWithDynamicRange(int32_t, const char**) const noexcept { return 0; }
  bool setDynamicRange(const char*, float, float) noexcept { return refuseRanges(); }
  float getDynamicRangeMin(const char*) const noexcept { return refuseRanges(), 0; }
  float getDynamicRangeMax(const char*) const noexcept { return refuseRanges(), 0; }

 private:
  static bool refuseRanges() { return detail::library().refuse("A refit keeps the dynamic ranges. Build again"); }
};

static inline IRuntime* createInferRuntime(ILogger& logger) noexcept {
  return detail::library().createRuntime(logger, NV_TENSORRT_MAJOR);
}

static inline IRefitter* createInferRefitter(ICudaEngine& engine, ILogger& logger) noexcept {
  return detail::library().createRefitter(engine, logger);
}

}  // namespace nvinfer1

// libnvinfer.so does not export these, so that a binary compiled against NVIDIA's headers fails to link, not to run.
static inline void* createInferRuntime_INTERNAL(void* logger, int32_t) noexcept {
  return nvinfer1::createInferRuntime(*static_cast<nvinfer1::ILogger*>(logger));
}
static inline void* createInferRefitter_INTERNAL(void* engine, void* logger, int32_t) noexcept {
  return nvinfer1::createInferRefitter(*static_cast<nvinfer1::ICudaEngine*>(engine),
                                       *static_cast<nvinfer1::ILogger*>(logger));
}
