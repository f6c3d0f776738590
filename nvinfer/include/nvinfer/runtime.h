// Loading and running engines. A failure is logged, and gives false, null or Dims of rank -1.
#pragma once

#include "base.h"

namespace nvinfer1 {

enum class LayerInformationFormat : int32_t { kONELINE, kJSON };
enum class ExecutionContextAllocationStrategy : int32_t { kSTATIC, kON_PROFILE_CHANGE, kUSER_MANAGED };
enum class TempfileControlFlag : int32_t { kALLOW_IN_MEMORY_FILES, kALLOW_TEMPORARY_FILES };
using TempfileControlFlags = uint32_t;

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

class IExecutionContext;

class IEngineInspector : public detail::Reporting {
 public:
  virtual bool setExecutionContext(const IExecutionContext* context) noexcept = 0;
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
  virtual IEngineInspector* createEngineInspector() const noexcept = 0;
  virtual IHostMemory* serialize() const noexcept = 0;

  virtual const char* getName() const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual bool isRefittable() const noexcept = 0;
  virtual bool hasImplicitBatchDimension() const noexcept = 0;
  virtual int32_t getMaxBatchSize() const noexcept = 0;
  ProfilingVerbosity getProfilingVerbosity() const noexcept { return ProfilingVerbosity::kDETAILED; }
  EngineCapability getEngineCapability() const noexcept { return EngineCapability::kSTANDARD; }
  int32_t getNbAuxStreams() const noexcept { return 0; }
  /// Zero where a profile has no largest shape. A context that is given too little allocates its own.
  virtual int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept = 0;
  virtual int64_t getDeviceMemorySizeV2() const noexcept = 0;
  size_t getDeviceMemorySizeForProfile(int32_t profile) const noexcept {
    return getDeviceMemorySizeForProfileV2(profile);
  }
  size_t getDeviceMemorySize() const noexcept { return getDeviceMemorySizeV2(); }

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
  TensorFormat getTensorFormat(const char*, int32_t = 0) const noexcept { return TensorFormat::kLINEAR; }
  const char* getTensorFormatDesc(const char*, int32_t = 0) const noexcept { return "Row major linear format"; }
  int32_t getTensorVectorizedDim(const char*, int32_t = 0) const noexcept { return -1; }
  int32_t getTensorComponentsPerElement(const char*, int32_t = 0) const noexcept { return 1; }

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
  TensorFormat getBindingFormat(int32_t) const noexcept { return TensorFormat::kLINEAR; }
  const char* getBindingFormatDesc(int32_t) const noexcept { return getTensorFormatDesc(""); }
  int32_t getBindingVectorizedDim(int32_t) const noexcept { return -1; }
  int32_t getBindingComponentsPerElement(int32_t) const noexcept { return 1; }
  bool isShapeBinding(int32_t i) const noexcept { return isShapeInferenceIO(getBindingName(i)); }
  bool isExecutionBinding(int32_t) const noexcept { return true; }

  /// Whether it is an input that a profile gave values for. It may be in host or device memory.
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
  void setDebugSync(bool) noexcept {}
  void setPersistentCacheLimit(size_t) noexcept {}
  void setAuxStreams(cudaStream_t*, int32_t) noexcept {}
  bool setNvtxVerbosity(ProfilingVerbosity) noexcept { return true; }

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

class IRuntime : public detail::Reporting {
 public:
  /// The bytes need no alignment, may be followed by others, and may be freed on return.
  virtual ICudaEngine* deserializeCudaEngine(const void* blob, size_t size, void* pluginFactory = nullptr) noexcept = 0;
  virtual ICudaEngine* deserializeCudaEngine(IStreamReader& reader) noexcept = 0;
  virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;
  virtual void setDLACore(int32_t core) noexcept = 0;
  int32_t getDLACore() const noexcept { return -1; }
  int32_t getNbDLACores() const noexcept { return 0; }
  IPluginRegistry& getPluginRegistry() noexcept { return *detail::library().registry(); }
  bool setMaxThreads(int32_t) noexcept { return true; }
  /// A plan holds compiled code. Unless this is set, that of a plan that another user saved is made again.
  virtual void setEngineHostCodeAllowed(bool allowed) noexcept = 0;
  virtual bool getEngineHostCodeAllowed() const noexcept = 0;
  void setTemporaryDirectory(const char*) noexcept {}
  void setTempfileControlFlags(TempfileControlFlags) noexcept {}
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
  void setWeightsValidation(bool) noexcept {}
};

static inline IRuntime* createInferRuntime(ILogger& logger) noexcept {
  return detail::library().createRuntime(logger, NV_TENSORRT_MAJOR);
}

static inline IRefitter* createInferRefitter(ICudaEngine& engine, ILogger& logger) noexcept {
  return detail::library().createRefitter(engine, logger);
}

}  // namespace nvinfer1
