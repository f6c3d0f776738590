// Ingot's stand-in for TensorRT's ONNX parser. Each node of a model becomes one layer.
#pragma once

#include <utility>

#include "NvInfer.h"

#define NV_ONNX_PARSER_MAJOR 0
#define NV_ONNX_PARSER_MINOR 1
#define NV_ONNX_PARSER_PATCH 0

/// The positions of a run of nodes, and whether Ingot can run them.
using SubGraph_t = std::pair<std::vector<size_t>, bool>;
using SubGraphCollection_t = std::vector<SubGraph_t>;

static inline int getNvOnnxParserVersion() noexcept {
  return NV_ONNX_PARSER_MAJOR * 10000 + NV_ONNX_PARSER_MINOR * 100 + NV_ONNX_PARSER_PATCH;
}

namespace nvonnxparser {

// clang-format off
enum class ErrorCode : int {
  kSUCCESS, kINTERNAL_ERROR, kMEM_ALLOC_FAILED, kMODEL_DESERIALIZE_FAILED, kINVALID_VALUE, kINVALID_GRAPH,
  kINVALID_NODE, kUNSUPPORTED_GRAPH, kUNSUPPORTED_NODE, kUNSUPPORTED_NODE_ATTR, kUNSUPPORTED_NODE_INPUT,
  kUNSUPPORTED_NODE_DATATYPE, kUNSUPPORTED_NODE_DYNAMIC, kUNSUPPORTED_NODE_SHAPE, kREFIT_FAILED
};
enum class OnnxParserFlag : int32_t {
  kNATIVE_INSTANCENORM, kENABLE_UINT8_AND_ASYMMETRIC_QUANTIZATION_DLA, kREPORT_CAPABILITY_DLA, kENABLE_PLUGIN_OVERRIDE,
  kADJUST_FOR_DLA
};
// clang-format on
using OnnxParserFlags = uint32_t;

class IParserError {
 public:
  virtual ErrorCode code() const = 0;
  virtual const char* desc() const = 0;
  /// The position of the node in the main graph, or -1.
  virtual int node() const = 0;
  virtual const char* nodeName() const = 0;
  virtual const char* nodeOperator() const = 0;
  const char* file() const { return ""; }
  const char* func() const { return ""; }
  int line() const { return 0; }
  const char* const* localFunctionStack() const { return nullptr; }
  int32_t localFunctionStackSize() const { return 0; }

 protected:
  ~IParserError() = default;
};

namespace detail {

class ModelReader : public nvinfer1::detail::Owned {
 public:
  virtual int getNbErrors() const noexcept = 0;
  virtual const IParserError* getError(int index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;
  /// Keeps a model, so that loadInitializer() can replace its weights first. Both copy what they are given.
  virtual bool loadModelProto(const void* serializedModel, size_t size, const char* modelPath = nullptr) noexcept = 0;
  virtual bool loadInitializer(const char* name, const void* data, size_t size) noexcept = 0;
};

}  // namespace detail

class IParser : public detail::ModelReader {
 public:
  /// External weights are looked for beside `modelPath`.
  virtual bool parse(const void* serializedModel, size_t size, const char* modelPath = nullptr) noexcept = 0;
  virtual bool parseFromFile(const char* onnxModelFile, int verbosity) noexcept = 0;
  virtual bool parseModelProto() noexcept = 0;
  bool parseWithWeightDescriptors(const void* model, size_t size) noexcept { return parse(model, size); }
  virtual const nvinfer1::ITensor* getLayerOutputTensor(const char* name, int64_t i) noexcept = 0;
  const char* const* getUsedVCPluginLibraries(int64_t& count) const noexcept { return count = 0, nullptr; }
  bool setBuilderConfig(const nvinfer1::IBuilderConfig*) noexcept { return true; }

  virtual bool supportsOperator(const char* opName) const noexcept = 0;
  /// Parses the model, and divides its nodes into subgraphs at those that Ingot refuses.
  virtual bool supportsModelV2(const void* serializedModel, size_t size, const char* modelPath = nullptr) noexcept = 0;
  virtual int64_t getNbSubgraphs() noexcept = 0;
  virtual bool isSubgraphSupported(int64_t index) noexcept = 0;
  virtual int64_t* getSubgraphNodes(int64_t index, int64_t& subgraphLength) noexcept = 0;
  bool supportsModel(const void* model, size_t size, SubGraphCollection_t& subgraphs, const char* path = nullptr) {
    const bool whole = supportsModelV2(model, size, path);
    for (int64_t i = 0, length = 0; i < getNbSubgraphs(); ++i) {
      const int64_t* nodes = getSubgraphNodes(i, length);
      subgraphs.emplace_back(std::vector<size_t>(nodes, nodes + length), isSubgraphSupported(i));
    }
    return whole;
  }

  INGOT_REMEMBERED(OnnxParserFlags, Flags, 1)
  void setFlag(OnnxParserFlag flag) noexcept { setFlags(getFlags() | 1U << int32_t(flag)); }
  void clearFlag(OnnxParserFlag flag) noexcept { setFlags(getFlags() & ~(1U << int32_t(flag))); }
  bool getFlag(OnnxParserFlag flag) const noexcept { return (getFlags() >> int32_t(flag) & 1) != 0; }
};

/// Refits an engine at once with all the weights of a model.
class IParserRefitter : public detail::ModelReader {
 public:
  virtual bool refitFromBytes(const void* serializedModel, size_t size, const char* modelPath = nullptr) noexcept = 0;
  virtual bool refitFromFile(const char* onnxModelFile) noexcept = 0;
  virtual bool refitModelProto() noexcept = 0;
};

static inline IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) noexcept {
  return nvinfer1::detail::library().createParser(network, logger);
}

static inline IParserRefitter* createParserRefitter(nvinfer1::IRefitter& refitter, nvinfer1::ILogger& logger) noexcept {
  return nvinfer1::detail::library().createParserRefitter(refitter, logger);
}

}  // namespace nvonnxparser

static inline void* createNvOnnxParser_INTERNAL(void* network, void* logger, int) noexcept {
  return nvonnxparser::createParser(*static_cast<nvinfer1::INetworkDefinition*>(network),
                                    *static_cast<nvinfer1::ILogger*>(logger));
}
static inline void* createNvOnnxParserRefitter_INTERNAL(void* refitter, void* logger, int32_t) noexcept {
  return nvonnxparser::createParserRefitter(*static_cast<nvinfer1::IRefitter*>(refitter),
                                            *static_cast<nvinfer1::ILogger*>(logger));
}
