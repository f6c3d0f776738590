// Ingot's stand-in for TensorRT's ONNX parser. Each node of a model becomes one layer.
#pragma once

#include "NvInfer.h"

#define NV_ONNX_PARSER_MAJOR 0
#define NV_ONNX_PARSER_MINOR 1
#define NV_ONNX_PARSER_PATCH 0

namespace nvonnxparser {

// clang-format off
enum class ErrorCode : int {
  kSUCCESS, kINTERNAL_ERROR, kMEM_ALLOC_FAILED, kMODEL_DESERIALIZE_FAILED, kINVALID_VALUE, kINVALID_GRAPH,
  kINVALID_NODE, kUNSUPPORTED_GRAPH, kUNSUPPORTED_NODE
};
// clang-format on
enum class OnnxParserFlag : int32_t { kNATIVE_INSTANCENORM };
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

 protected:
  ~IParserError() = default;
};

class IParser : public nvinfer1::detail::Owned {
 public:
  /// External weights are looked for beside `modelPath`.
  virtual bool parse(const void* serializedModel, size_t size, const char* modelPath = nullptr) noexcept = 0;
  virtual bool parseFromFile(const char* onnxModelFile, int verbosity) noexcept = 0;
  virtual int getNbErrors() const noexcept = 0;
  virtual const IParserError* getError(int index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;
  void setFlags(OnnxParserFlags) noexcept {}
  void setFlag(OnnxParserFlag) noexcept {}
  void clearFlag(OnnxParserFlag) noexcept {}
};

/// Refits an engine at once with all the weights of a model.
class IParserRefitter : public nvinfer1::detail::Owned {
 public:
  virtual bool refitFromBytes(const void* serializedModel, size_t size, const char* modelPath = nullptr) noexcept = 0;
  virtual bool refitFromFile(const char* onnxModelFile) noexcept = 0;
};

static inline IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) noexcept {
  return nvinfer1::detail::library().createParser(network, logger);
}

static inline IParserRefitter* createParserRefitter(nvinfer1::IRefitter& refitter, nvinfer1::ILogger& logger) noexcept {
  return nvinfer1::detail::library().createParserRefitter(refitter, logger);
}

}  // namespace nvonnxparser
