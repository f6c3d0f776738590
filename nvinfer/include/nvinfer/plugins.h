// The plugin interfaces of every generation, their creators, and the registry.
#pragma once

#include "base.h"

namespace nvinfer1 {

// clang-format off
enum class PluginFieldType : int32_t {
  kFLOAT16, kFLOAT32, kFLOAT64, kINT8, kINT16, kINT32, kCHAR, kDIMS, kUNKNOWN, kBF16, kINT64, kFP8, kINT4, kFP4
};
// clang-format on
enum class PluginVersion : uint8_t { kV2, kV2_EXT, kV2_IOEXT, kV2_DYNAMICEXT, kV2_DYNAMICEXT_PYTHON };
constexpr int32_t kPLUGIN_VERSION_PYTHON_BIT = 0x40;
enum class PluginCreatorVersion : int32_t { kV1, kV1_PYTHON };
enum class PluginCapabilityType : int32_t { kCORE, kBUILD, kRUNTIME };
enum class TensorRTPhase : int32_t { kBUILD, kRUNTIME };
enum class DimensionOperation : int32_t { kSUM, kPROD, kMAX, kMIN, kSUB, kEQUAL, kLESS, kFLOOR_DIV, kCEIL_DIV };

class PluginField {
 public:
  PluginField(const char* name_ = nullptr, const void* data_ = nullptr,
              PluginFieldType type_ = PluginFieldType::kUNKNOWN, int32_t length_ = 0) noexcept
      : name(name_), data(data_), type(type_), length(length_) {}

  const char* name;
  const void* data;
  PluginFieldType type;
  int32_t length;
};

struct PluginFieldCollection {
  int32_t nbFields;
  const PluginField* fields;
};

struct PluginTensorDesc {
  Dims dims;
  DataType type;
  TensorFormat format;
  float scale;
};

struct DynamicPluginTensorDesc {
  PluginTensorDesc desc;
  Dims min, max, opt;
};

class IDimensionExpr {
 public:
  virtual bool isConstant() const noexcept = 0;
  virtual Dims::Extent getConstantValue() const noexcept = 0;
  virtual bool isSizeTensor() const noexcept = 0;

 protected:
  ~IDimensionExpr() = default;
};

class IExprBuilder {
 public:
  virtual const IDimensionExpr* constant(int64_t value) noexcept = 0;
  virtual const IDimensionExpr* operation(DimensionOperation op, const IDimensionExpr& first,
                                          const IDimensionExpr& second) noexcept = 0;
  /// A size that enqueue() writes into that output, which is a scalar. Its descriptors have `upper` in its place.
  virtual const IDimensionExpr* declareSizeTensor(int32_t outputIndex, const IDimensionExpr& opt,
                                                  const IDimensionExpr& upper) noexcept = 0;

 protected:
  ~IExprBuilder() = default;
};

class DimsExprs {
 public:
  int32_t nbDims;
  const IDimensionExpr* d[Dims::MAX_DIMS];
};

// ---- Version 2. Before IPluginV2DynamicExt, dimensions leave out the batch.

// The later generations hide the earlier ones' functions on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverloaded-virtual"

class IPluginV2 {
 public:
  virtual PluginVersion generation() const { return PluginVersion::kV2; }
  virtual int32_t getTensorRTVersion() const { return NV_TENSORRT_VERSION; }
  virtual const char* getPluginType() const = 0;
  virtual const char* getPluginVersion() const = 0;
  virtual int32_t getNbOutputs() const = 0;
  virtual Dims getOutputDimensions(int32_t index, const Dims* inputs, int32_t nbInputDims) = 0;
  virtual bool supportsFormat(DataType type, PluginFormat format) const = 0;
  virtual void configureWithFormat(const Dims* inputDims, int32_t nbInputs, const Dims* outputDims, int32_t nbOutputs,
                                   DataType type, PluginFormat format, int32_t maxBatchSize) = 0;
  virtual int32_t initialize() = 0;
  virtual void terminate() = 0;
  virtual size_t getWorkspaceSize(int32_t maxBatchSize) const = 0;
  virtual int32_t enqueue(int32_t batchSize, const void* const* inputs, void* const* outputs, void* workspace,
                          cudaStream_t stream) = 0;
  virtual size_t getSerializationSize() const = 0;
  virtual void serialize(void* buffer) const = 0;
  virtual void destroy() = 0;
  virtual IPluginV2* clone() const = 0;
  virtual void setPluginNamespace(const char* pluginNamespace) = 0;
  virtual const char* getPluginNamespace() const = 0;
  virtual ~IPluginV2() = default;
};

class IPluginV2Ext : public IPluginV2 {
 public:
  ~IPluginV2Ext() override = default;
  PluginVersion generation() const override { return PluginVersion::kV2_EXT; }
  virtual DataType getOutputDataType(int32_t index, const DataType* inputTypes, int32_t nbInputs) const = 0;
  virtual bool isOutputBroadcastAcrossBatch(int32_t, const bool*, int32_t) const { return false; }
  virtual bool canBroadcastInputAcrossBatch(int32_t) const { return false; }
  virtual void configurePlugin(const Dims* inputDims, int32_t nbInputs, const Dims* outputDims, int32_t nbOutputs,
                               const DataType* inputTypes, const DataType* outputTypes, const bool* inputIsBroadcast,
                               const bool* outputIsBroadcast, PluginFormat floatFormat, int32_t maxBatchSize) = 0;
  /// The two handles are null. The allocator gives memory on the engine's device, which lasts as long as the plugin.
  virtual void attachToContext(cudnnContext*, cublasContext*, IGpuAllocator*) {}
  virtual void detachFromContext() {}
  IPluginV2Ext* clone() const override = 0;

 protected:
  void configureWithFormat(const Dims*, int32_t, const Dims*, int32_t, DataType, PluginFormat, int32_t) override {}
};

namespace detail {

/// What the two generations that take descriptors no longer implement.
class DescribedPlugin : public IPluginV2Ext {
 protected:
  bool supportsFormat(DataType, PluginFormat) const override { return false; }
  void configurePlugin(const Dims*, int32_t, const Dims*, int32_t, const DataType*, const DataType*, const bool*,
                       const bool*, PluginFormat, int32_t) override {}
};

}  // namespace detail

class IPluginV2IOExt : public detail::DescribedPlugin {
 public:
  PluginVersion generation() const override { return PluginVersion::kV2_IOEXT; }
  virtual void configurePlugin(const PluginTensorDesc* in, int32_t nbInput, const PluginTensorDesc* out,
                               int32_t nbOutput) = 0;
  virtual bool supportsFormatCombination(int32_t pos, const PluginTensorDesc* inOut, int32_t nbInputs,
                                         int32_t nbOutputs) const = 0;
};

class IPluginV2DynamicExt : public detail::DescribedPlugin {
 public:
  enum : int32_t { kFORMAT_COMBINATION_LIMIT = 100 };

  PluginVersion generation() const override { return PluginVersion::kV2_DYNAMICEXT; }
  IPluginV2DynamicExt* clone() const override = 0;
  virtual DimsExprs getOutputDimensions(int32_t outputIndex, const DimsExprs* inputs, int32_t nbInputs,
                                        IExprBuilder& exprBuilder) = 0;
  virtual bool supportsFormatCombination(int32_t pos, const PluginTensorDesc* inOut, int32_t nbInputs,
                                         int32_t nbOutputs) = 0;
  virtual void configurePlugin(const DynamicPluginTensorDesc* in, int32_t nbInputs, const DynamicPluginTensorDesc* out,
                               int32_t nbOutputs) = 0;
  virtual size_t getWorkspaceSize(const PluginTensorDesc* inputs, int32_t nbInputs, const PluginTensorDesc* outputs,
                                  int32_t nbOutputs) const = 0;
  virtual int32_t enqueue(const PluginTensorDesc* inputDesc, const PluginTensorDesc* outputDesc,
                          const void* const* inputs, void* const* outputs, void* workspace, cudaStream_t stream) = 0;

 protected:
  Dims getOutputDimensions(int32_t, const Dims*, int32_t) override { return Dims{-1, {}}; }
  size_t getWorkspaceSize(int32_t) const override { return 0; }
  int32_t enqueue(int32_t, const void* const*, void* const*, void*, cudaStream_t) override { return 1; }
};

#pragma GCC diagnostic pop

// ---- Version 3

class IPluginCapability : public IVersionedInterface {};

class IPluginResourceContext {
 public:
  virtual ~IPluginResourceContext() = default;
  virtual IGpuAllocator* getGpuAllocator() const noexcept = 0;
  virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
};

class IPluginV3 : public IVersionedInterface {
 public:
  virtual IPluginCapability* getCapabilityInterface(PluginCapabilityType type) = 0;
  virtual IPluginV3* clone() = 0;
};

class IPluginV3OneCore : public IPluginCapability {
 public:
  virtual const char* getPluginName() const = 0;
  virtual const char* getPluginVersion() const = 0;
  virtual const char* getPluginNamespace() const = 0;
};

class IPluginV3OneBuild : public IPluginCapability {
 public:
  virtual int32_t getNbOutputs() const = 0;
  virtual int32_t getOutputDataTypes(DataType* outputTypes, int32_t nbOutputs, const DataType* inputTypes,
                                     int32_t nbInputs) const = 0;
  virtual int32_t getOutputShapes(const DimsExprs* inputs, int32_t nbInputs, const DimsExprs* shapeInputs,
                                  int32_t nbShapeInputs, DimsExprs* outputs, int32_t nbOutputs,
                                  IExprBuilder& exprBuilder) = 0;
  virtual bool supportsFormatCombination(int32_t pos, const DynamicPluginTensorDesc* inOut, int32_t nbInputs,
                                         int32_t nbOutputs) = 0;
  virtual int32_t configurePlugin(const DynamicPluginTensorDesc* in, int32_t nbInputs,
                                  const DynamicPluginTensorDesc* out, int32_t nbOutputs) = 0;
  virtual size_t getWorkspaceSize(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc*,
                                  int32_t) const {
    return 0;
  }
  /// The build times each at the kOPT shapes, on inputs of zeros.
  virtual int32_t getNbTactics() { return 0; }
  virtual int32_t getValidTactics(int32_t*, int32_t) { return 0; }
  virtual const char* getTimingCacheID() { return nullptr; }
  enum : int32_t { kDEFAULT_FORMAT_COMBINATION_LIMIT = 100 };
  virtual int32_t getFormatCombinationLimit() { return kDEFAULT_FORMAT_COMBINATION_LIMIT; }
  virtual const char* getMetadataString() { return nullptr; }
};

class IPluginV3OneBuildV2 : public IPluginV3OneBuild {
 public:
  /// enqueue() is then given one address for both, which holds the input.
  virtual int32_t getAliasedInput(int32_t) { return -1; }
  InterfaceInfo getInterfaceInfo() const override { return {"PLUGIN_V3ONE_BUILD", 2, 0}; }
};

class IPluginV3OneRuntime : public IPluginCapability {
 public:
  virtual int32_t setTactic(int32_t) { return 0; }
  virtual int32_t onShapeChange(const PluginTensorDesc* in, int32_t nbInputs, const PluginTensorDesc* out,
                                int32_t nbOutputs) = 0;
  virtual int32_t enqueue(const PluginTensorDesc* inputDesc, const PluginTensorDesc* outputDesc,
                          const void* const* inputs, void* const* outputs, void* workspace, cudaStream_t stream) = 0;
  virtual IPluginV3* attachToContext(IPluginResourceContext* context) = 0;
  virtual const PluginFieldCollection* getFieldsToSerialize() = 0;
};

// ---- Creators

class IPluginCreatorInterface : public IVersionedInterface {
 public:
  ~IPluginCreatorInterface() override { detail::library().forget(this); }
  virtual int32_t getTensorRTVersion() const { return NV_TENSORRT_VERSION; }
  virtual bool makesVersion3() const = 0;
  virtual const char* getPluginName() const = 0;
  virtual const char* getPluginVersion() const = 0;
  virtual const char* getPluginNamespace() const = 0;
  virtual const PluginFieldCollection* getFieldNames() = 0;
};

class IPluginCreator : public IPluginCreatorInterface {
 public:
  InterfaceInfo getInterfaceInfo() const override { return {"PLUGIN CREATOR_V1", 1, 0}; }
  bool makesVersion3() const final { return false; }
  virtual IPluginV2* createPlugin(const char* name, const PluginFieldCollection* fc) = 0;
  virtual IPluginV2* deserializePlugin(const char* name, const void* serialData, size_t serialLength) = 0;
  virtual void setPluginNamespace(const char* pluginNamespace) = 0;
};

class IPluginCreatorV3One : public IPluginCreatorInterface {
 public:
  InterfaceInfo getInterfaceInfo() const override { return {"PLUGIN CREATOR_V3ONE", 1, 0}; }
  bool makesVersion3() const final { return true; }
  virtual IPluginV3* createPlugin(const char* name, const PluginFieldCollection* fc, TensorRTPhase phase) = 0;
};

class IPluginResource : public IVersionedInterface {
 public:
  virtual int32_t release() = 0;
  virtual IPluginResource* clone() = 0;
};

/// There is one, for the whole process.
class IPluginRegistry {
 public:
  using PluginLibraryHandle = void*;

  virtual bool registerCreator(IPluginCreatorInterface& creator, const char* pluginNamespace) noexcept = 0;
  virtual bool deregisterCreator(const IPluginCreatorInterface& creator) noexcept = 0;
  virtual IPluginCreatorInterface* getCreator(const char* name, const char* version,
                                              const char* pluginNamespace = "") noexcept = 0;
  virtual IPluginCreatorInterface* const* getAllCreators(int32_t* numCreators) noexcept = 0;
  virtual IPluginCreator* const* getPluginCreatorList(int32_t* numCreators) noexcept = 0;
  /// The library stays loaded for the rest of the process.
  virtual PluginLibraryHandle loadLibrary(const char* pluginPath) noexcept = 0;
  void deregisterLibrary(PluginLibraryHandle) noexcept {}
  /// The first caller's resource is cloned. The clone is released when as many have released it as acquired it.
  virtual IPluginResource* acquirePluginResource(const char* key, IPluginResource* resource) noexcept = 0;
  virtual int32_t releasePluginResource(const char* key) noexcept = 0;
  virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
  virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
  void setParentSearchEnabled(bool) noexcept {}
  bool isParentSearchEnabled() const noexcept { return true; }
  IPluginCreatorInterface* const* getAllCreatorsRecursive(int32_t* count) noexcept { return getAllCreators(count); }

  IPluginCreator* getPluginCreator(const char* name, const char* version, const char* pluginNamespace = "") noexcept {
    IPluginCreatorInterface* creator = getCreator(name, version, pluginNamespace);
    return creator != nullptr && !creator->makesVersion3() ? static_cast<IPluginCreator*>(creator) : nullptr;
  }

 protected:
  ~IPluginRegistry() = default;
};

template <class Creator>
class PluginRegistrar {
 public:
  PluginRegistrar() { detail::library().registry()->registerCreator(instance_, ""); }

 private:
  Creator instance_{};
};

static inline IPluginRegistry* getBuilderPluginRegistry(EngineCapability) noexcept {
  return detail::library().registry();
}

namespace safe {
class IPluginRegistry;
}  // namespace safe

static inline safe::IPluginRegistry* getBuilderSafePluginRegistry(EngineCapability) noexcept {
  detail::library().refuse("Ingot has no safety runtime, and so no registry for it. Use getBuilderPluginRegistry");
  return nullptr;
}

namespace plugin {}  // namespace plugin

}  // namespace nvinfer1

static inline nvinfer1::IPluginRegistry* getPluginRegistry() noexcept { return nvinfer1::detail::library().registry(); }

#define REGISTER_TENSORRT_PLUGIN(name) \
  static nvinfer1::PluginRegistrar<name> pluginRegistrar##name {}
