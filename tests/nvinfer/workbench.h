// What these tests share: a logger, memory on whichever device is in use, and a network to build and run.
#pragma once

#include <NvInfer.h>
#include <NvOnnxParser.h>
#include <gmock/gmock.h>
#include <ingot/ingot.h>

#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "onnx/defs/parser.h"

namespace nvinfer1::test {

using Floats = std::vector<float>;
using std::unique_ptr;
using testing::ElementsAre;
using testing::HasSubstr;

inline bool on_gpu() { return ingot::Device::best() != ingot::Device::cpu(); }

inline void copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  if (!on_gpu()) return static_cast<void>(std::memcpy(to, from, bytes));
  EXPECT_EQ(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), cudaSuccess);
}

inline void synchronize(cudaStream_t stream) {
  if (on_gpu()) cudaStreamSynchronize(stream);
}

inline std::shared_ptr<CUstream_st> make_stream() {
  cudaStream_t stream = nullptr;
  if (!on_gpu() || cudaStreamCreate(&stream) != cudaSuccess) return nullptr;
  return {stream, cudaStreamDestroy};
}

inline std::shared_ptr<void> allocate(std::size_t floats) {
  void* memory = nullptr;
  if (!on_gpu()) return {std::malloc(floats * sizeof(float)), std::free};
  EXPECT_EQ(cudaMalloc(&memory, floats * sizeof(float)), cudaSuccess);
  return {memory, cudaFree};
}

inline std::shared_ptr<void> upload(const Floats& values, cudaStream_t stream = nullptr) {
  std::shared_ptr<void> memory = allocate(values.size());
  copy(memory.get(), values.data(), values.size() * sizeof(float), stream);
  return memory;
}

inline Floats download(const void* memory, std::size_t count, cudaStream_t stream = nullptr) {
  Floats values(count);
  copy(values.data(), memory, count * sizeof(float), stream);
  synchronize(stream);
  return values;
}

inline std::vector<std::int64_t> extents(const Dims& dims) { return {dims.d, dims.d + std::max(dims.nbDims, 0)}; }

inline std::size_t volume(const Dims& dims) {
  return std::accumulate(dims.d, dims.d + std::max(dims.nbDims, 0), std::size_t{1}, std::multiplies());
}

/// 1, 2, 3 and so on.
inline Floats counting(std::size_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 1.0F);
  return values;
}

inline auto is_near(const Floats& expected) { return testing::Pointwise(testing::FloatNear(1e-3F), expected); }

/// A model from a graph in ONNX's text syntax.
inline std::string onnx_bytes(const std::string& graph) {
  onnx::ModelProto model;
  const std::string text = R"(<ir_version: 10, opset_import: ["" : 21, "custom" : 1]> g )" + graph;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return model.SerializeAsString();
}

struct Logger : ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kERROR) errors.append(message).append("\n");
    if (severity == Severity::kWARNING) warnings.append(message).append("\n");
  }
  std::string take() { return std::exchange(errors, ""); }
  std::string errors, warnings;
};

/// A test fails if it leaves an error in the logger.
class Workbench : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(logger.errors, ""); }

  Weights weights(Floats values) {
    const Floats& kept = kept_.emplace_back(std::move(values));
    return {DataType::kFLOAT, kept.data(), std::ssize(kept)};
  }

  ITensor& input(const Dims& dims) { return *network->addInput("x", DataType::kFLOAT, dims); }
  ITensor& constant(const Dims& dims, Floats values) {
    return out(network->addConstant(dims, weights(std::move(values))));
  }
  static ITensor& out(ILayer* layer, int index = 0) { return *layer->getOutput(index); }

  ITensor& integers(const Dims& dims, std::vector<std::int32_t> values) {
    const auto& kept = kept_integers_.emplace_back(std::move(values));
    return out(network->addConstant(dims, {DataType::kINT32, kept.data(), std::ssize(kept)}));
  }

  bool parse(const std::string& graph) {
    const std::string bytes = onnx_bytes(graph);
    parser.reset(nvonnxparser::createParser(*network, logger));
    return parser->parse(bytes.data(), bytes.size());
  }

  void add_profile(const Dims& least, const Dims& most) {
    IOptimizationProfile* profile = builder->createOptimizationProfile();
    profile->setDimensions("x", OptProfileSelector::kMIN, least);
    profile->setDimensions("x", OptProfileSelector::kOPT, most);
    profile->setDimensions("x", OptProfileSelector::kMAX, most);
    config->addOptimizationProfile(profile);
  }

  /// Goes through a saved plan. `output`, if given, becomes "y".
  unique_ptr<ICudaEngine> build(ITensor* output = nullptr) {
    if (output != nullptr) {
      output->setName("y");
      network->markOutput(*output);
    }
    config->setBuilderOptimizationLevel(0);
    config->clearFlag(BuilderFlag::kTF32);
    const unique_ptr<IHostMemory> plan(builder->buildSerializedNetwork(*network, *config));
    if (!plan) return nullptr;
    return unique_ptr<ICudaEngine>(
        unique_ptr<IRuntime>(createInferRuntime(logger))->deserializeCudaEngine(plan->data(), plan->size()));
  }

  static Floats run(IExecutionContext& context, const Floats& x) {
    const std::size_t count = volume(context.getTensorShape("y"));
    const std::shared_ptr<void> in = upload(x), result = allocate(count);
    context.setInputTensorAddress("x", in.get());
    context.setTensorAddress("y", result.get());
    return context.enqueueV3(nullptr) ? download(result.get(), count) : Floats();
  }

  static Floats run(const unique_ptr<ICudaEngine>& engine, const Floats& x) {
    return engine ? run(*unique_ptr<IExecutionContext>(engine->createExecutionContext()), x) : Floats();
  }

  Logger logger;
  unique_ptr<IBuilder> builder{createInferBuilder(logger)};
  unique_ptr<INetworkDefinition> network{builder->createNetworkV2(1)};
  unique_ptr<IBuilderConfig> config{builder->createBuilderConfig()};
  unique_ptr<nvonnxparser::IParser> parser;

 private:
  std::deque<Floats> kept_;
  std::deque<std::vector<std::int32_t>> kept_integers_;
};

}  // namespace nvinfer1::test
