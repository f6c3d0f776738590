// For programs that can parse Caffe models beside ONNX ones. They compile, and parsing fails with the reason.
#pragma once

#include "NvInfer.h"

namespace nvcaffeparser1 {

class IBlobNameToTensor : public nvinfer1::detail::Owned {
 public:
  virtual nvinfer1::ITensor* find(const char* name) const = 0;
};

class IBinaryProtoBlob : public nvinfer1::detail::Owned {
 public:
  virtual const void* getData() = 0;
  virtual nvinfer1::Dims4 getDimensions() = 0;
  virtual nvinfer1::DataType getDataType() = 0;
};

class IPluginFactoryV2 {
 public:
  virtual ~IPluginFactoryV2() = default;
  virtual bool isPluginV2(const char* layerName) = 0;
  virtual nvinfer1::IPluginV2* createPlugin(const char* layerName, const nvinfer1::Weights* weights, int32_t nbWeights,
                                            const char* libNamespace = "") = 0;
};

class ICaffeParser : public nvinfer1::detail::Owned {
 public:
  const IBlobNameToTensor* parse(const char*, const char*, nvinfer1::INetworkDefinition&, nvinfer1::DataType) noexcept {
    return refuse();
  }
  const IBlobNameToTensor* parseBuffers(const void*, size_t, const void*, size_t, nvinfer1::INetworkDefinition&,
                                        nvinfer1::DataType) noexcept {
    return refuse();
  }
  IBinaryProtoBlob* parseBinaryProto(const char*) noexcept { return refuse(); }
  void setPluginFactoryV2(IPluginFactoryV2*) noexcept {}
  void setPluginNamespace(const char*) noexcept {}
  void setProtobufBufferSize(size_t) noexcept {}

 private:
  static std::nullptr_t refuse() {
    nvinfer1::detail::library().refuse("Ingot cannot read Caffe models. Convert the model to ONNX");
    return nullptr;
  }
};

static inline ICaffeParser* createCaffeParser() { return new ICaffeParser; }
static inline void shutdownProtobufLibrary() noexcept {}

}  // namespace nvcaffeparser1
