// The rarer ways into TensorRT's headers.
#include <NvOnnxConfig.h>

#include <type_traits>

#include "workbench.h"

namespace nvinfer1::test {
namespace {

static_assert(TRT_MAJOR_ENTERPRISE == NV_TENSORRT_MAJOR && NV_TENSORRT_LWS_MAJOR == 0);
static_assert(std::is_same_v<v_1_0::IPluginCreator, IPluginCreator>);
static_assert(std::is_same_v<v_2_0::IPluginV3OneBuild, IPluginV3OneBuildV2>);

using EntryPoints = Workbench;

TEST_F(EntryPoints, AnOnnxConfigKeepsItsOwnCopies) {
  const unique_ptr<nvonnxparser::IOnnxConfig> settings(nvonnxparser::createONNXConfig());
  std::string name = "model.onnx";
  settings->setModelFileName(name.c_str());
  name = "other.onnx";
  settings->addVerbosity();
  EXPECT_STREQ(settings->getModelFileName(), "model.onnx");
  EXPECT_EQ(settings->getVerbosityLevel(), static_cast<int>(ILogger::Severity::kINFO));
  EXPECT_EQ(settings->getModelDtype(), DataType::kFLOAT);
}

TEST_F(EntryPoints, TheInternalFactoriesBuildAndRun) {
  ILogger* const log = &logger;
  const unique_ptr<IBuilder> own(static_cast<IBuilder*>(createInferBuilder_INTERNAL(log, NV_TENSORRT_VERSION)));
  parser.reset(static_cast<nvonnxparser::IParser*>(createNvOnnxParser_INTERNAL(network.get(), log, 0)));
  const std::string model = onnx_bytes("(float[2] x) => (float[2] y) { y = Neg(x) }");
  ASSERT_TRUE(parser->parse(model.data(), model.size()));
  const unique_ptr<IHostMemory> plan(own->buildSerializedNetwork(*network, *config));
  const unique_ptr<IRuntime> runtime(static_cast<IRuntime*>(createInferRuntime_INTERNAL(log, NV_TENSORRT_VERSION)));
  EXPECT_THAT(run(unique_ptr<ICudaEngine>(runtime->deserializeCudaEngine(plan->data(), plan->size())), {1, -2}),
              ElementsAre(-1, 2));
}

TEST_F(EntryPoints, ThoseOfTheSafetyRuntimeGiveTheReason) {
  EXPECT_EQ(getBuilderSafePluginRegistry(EngineCapability::kSAFETY), nullptr);
  EXPECT_THAT(logger.take(), HasSubstr("Use getBuilderPluginRegistry"));
  IHostMemory* text = nullptr;
  EXPECT_EQ(builder->buildSerializedNetwork(*network, *config, text), nullptr);
  EXPECT_THAT(logger.take(), HasSubstr("INGOT_DUMP_KERNELS"));
}

}  // namespace
}  // namespace nvinfer1::test
