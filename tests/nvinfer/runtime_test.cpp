// Engines and contexts, and the parts of the builder that are not layers.
#include <atomic>
#include "workbench.h"

namespace nvinfer1::test {
namespace {

using Runtime = Workbench;
constexpr const char* kDense = R"((float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {1, 10}> { y = MatMul(x, w) })";

TEST_F(Runtime, EachProfileHasItsOwnShapesAndBindings) {
  ASSERT_TRUE(parse(kDense));
  add_profile(Dims2(1, 2), Dims2(1, 2));
  add_profile(Dims2(2, 2), Dims2(4, 2));
  const auto engine = build();
  ASSERT_EQ(engine->getNbBindings(), 4);
  EXPECT_THAT(extents(engine->getTensorShape("y")), ElementsAre(-1, 1));
  EXPECT_THAT(extents(engine->getProfileShape("x", 1, OptProfileSelector::kMAX)), ElementsAre(4, 2));

  const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  EXPECT_FALSE(context->setInputShape("x", Dims2(3, 2)));
  EXPECT_THAT(logger.take(), HasSubstr("3"));
  ASSERT_TRUE(context->setOptimizationProfileAsync(1, nullptr));
  EXPECT_FALSE(context->allInputDimensionsSpecified());
  ASSERT_TRUE(context->setBindingDimensions(2, Dims2(3, 2)));
  EXPECT_THAT(run(*context, counting(6)), ElementsAre(21, 43, 65));

  const auto x = upload({1, 1, 2, 2, 3, 3}), y = allocate(3);
  EXPECT_TRUE(context->executeV2(std::array<void*, 4>{nullptr, nullptr, x.get(), y.get()}.data()));
  EXPECT_THAT(download(y.get(), 3), ElementsAre(11, 22, 33));
}

TEST_F(Runtime, AShapeThatTheProfileFixesNeedNotBeSet) {
  ASSERT_TRUE(parse(kDense));
  add_profile(Dims2(3, 2), Dims2(3, 2));
  const auto engine = build();
  EXPECT_THAT(extents(engine->getTensorShape("y")), ElementsAre(3, 1));
  EXPECT_THAT(run(engine, counting(6)), ElementsAre(21, 43, 65));
}

TEST_F(Runtime, AShapeThatOnlyTheCurrentProfileFixesNeedNotBeSet) {
  ASSERT_TRUE(parse(kDense));
  add_profile(Dims2(1, 2), Dims2(1, 2));
  add_profile(Dims2(2, 2), Dims2(2, 2));
  const unique_ptr<IExecutionContext> context(build()->createExecutionContext());
  EXPECT_THAT(run(*context, counting(2)), ElementsAre(21));
  context->setOptimizationProfile(1);
  EXPECT_THAT(run(*context, counting(4)), ElementsAre(21, 43));
}

TEST_F(Runtime, ACapturedGraphOutlivesAVisitToAnotherProfile) {
  if (!on_gpu()) GTEST_SKIP() << "needs a GPU";
  ASSERT_TRUE(
      parse("(float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {0, 1, 1, 0}> "
            "{ a = MatMul(x, w) b = Relu(a) y = MatMul(b, w) }"));
  add_profile(Dims2(1, 2), Dims2(1, 2));
  add_profile(Dims2(2, 2), Dims2(2, 2));
  const unique_ptr<IExecutionContext> context(build()->createExecutionContext());
  const auto stream = make_stream();
  const auto x = upload({-1, 2}), y = allocate(2);
  ASSERT_TRUE(context->executeV2(std::array{x.get(), y.get()}.data()));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t launchable = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_TRUE(context->enqueueV3(stream.get()));
  ASSERT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&launchable, graph), cudaSuccess);

  context->setOptimizationProfile(1);
  EXPECT_THAT(run(*context, counting(4)), ElementsAre(1, 2, 3, 4));
  const Floats again{3, -4};
  copy(x.get(), again.data(), sizeof(float) * again.size(), stream.get());
  EXPECT_EQ(cudaGraphLaunch(launchable, stream.get()), cudaSuccess);
  EXPECT_THAT(download(y.get(), 2, stream.get()), ElementsAre(3, 0));
  cudaGraphExecDestroy(launchable);
  cudaGraphDestroy(graph);
}

constexpr const char* kTwoLayers =
    "(float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {0, 1, 1, 0}> { a = MatMul(x, w) b = Relu(a) y = MatMul(b, w) "
    "}";

TEST_F(Runtime, ActivationsGoInTheMemoryThatTheProgramGives) {
  ASSERT_TRUE(parse(kTwoLayers));
  add_profile(Dims2(2, 2), Dims2(2, 2));
  const auto engine = build();
  const auto floats = static_cast<std::size_t>(engine->getDeviceMemorySizeV2()) / sizeof(float);
  ASSERT_GE(floats, 4);
  const auto memory = upload(Floats(floats + 64, -1));
  void* const aligned = static_cast<char*>(memory.get()) + -reinterpret_cast<std::uintptr_t>(memory.get()) % 256;
  const unique_ptr<IExecutionContext> context(
      engine->createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED));
  context->setDeviceMemoryV2(aligned, engine->getDeviceMemorySizeV2());
  EXPECT_EQ(run(*context, counting(4)), counting(4));
  EXPECT_NE(download(aligned, floats), Floats(floats, -1));
}

TEST_F(Runtime, AllDeviceMemoryComesFromTheProgramsAllocator) {
  if (!on_gpu()) GTEST_SKIP() << "needs a GPU";
  struct Counting : IGpuAsyncAllocator {
    void* allocateAsync(uint64_t size, uint64_t, AllocatorFlags, cudaStream_t) override {
      void* memory = nullptr;
      live += cudaMalloc(&memory, size) == cudaSuccess ? 1 : 0;
      return memory;
    }
    bool deallocateAsync(void* memory, cudaStream_t) override {
      --live;
      return cudaFree(memory) == cudaSuccess;
    }
    std::atomic<int> live = 0;
  } allocator;
  ASSERT_TRUE(parse(kTwoLayers));
  add_profile(Dims2(2, 2), Dims2(2, 2));
  const unique_ptr<IHostMemory> plan(build()->serialize());
  const unique_ptr<IRuntime> runtime(createInferRuntime(logger));
  runtime->setGpuAllocator(&allocator);
  {
    const unique_ptr<ICudaEngine> engine(runtime->deserializeCudaEngine(plan->data(), plan->size()));
    const int for_weights = allocator.live;
    EXPECT_GT(for_weights, 0);
    const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
    EXPECT_EQ(run(*context, counting(4)), counting(4));
    EXPECT_GT(allocator.live, for_weights);
  }
  EXPECT_EQ(allocator.live, 0);
}

TEST_F(Runtime, ShapeInputsAreOnTheHostAndGiveShapesBeforeARun) {
  auto* layer = network->addShuffle(out(network->addElementWise(
      input(Dims{1, {100}}), constant(Dims{1, {100}}, Floats(100, 0)), ElementWiseOperation::kSUM)));
  layer->setInput(1, *network->addInput("shape", DataType::kINT32, Dims{1, {2}}));
  std::array shape{4, -1};
  IOptimizationProfile* profile = builder->createOptimizationProfile();
  profile->setShapeValues("shape", OptProfileSelector::kOPT, shape.data(), 2);
  config->addOptimizationProfile(profile);
  const auto engine = build(&out(layer));
  ASSERT_TRUE(engine);
  EXPECT_EQ(engine->getTensorLocation("shape"), TensorLocation::kHOST);
  EXPECT_EQ(engine->getTensorLocation("x"), TensorLocation::kDEVICE);

  const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  EXPECT_EQ(context->inferShapes(0, nullptr), 1);
  context->setTensorAddress("shape", shape.data());
  ASSERT_THAT(extents(context->getTensorShape("y")), ElementsAre(4, 25));
  EXPECT_EQ(run(*context, counting(100)), counting(100));
  shape = {50, 2};
  ASSERT_THAT(extents(context->getTensorShape("y")), ElementsAre(50, 2));
  EXPECT_EQ(run(*context, counting(100)), counting(100));

  context->setInputShapeBinding(1, std::array{10, 10}.data());
  const auto x = upload(counting(100)), y = allocate(100);
  EXPECT_TRUE(context->executeV2(std::array<void*, 3>{x.get(), nullptr, y.get()}.data()));
  EXPECT_THAT(extents(context->getTensorShape("y")), ElementsAre(10, 10));
  shape = {7, 7};
  context->setTensorAddress("shape", shape.data());
  EXPECT_EQ(context->inferShapes(0, nullptr), -1);
  EXPECT_NE(logger.take(), "");
}

TEST_F(Runtime, StrangersPlansAreTrustedOnlyOnRequest) {
  const unique_ptr<IRuntime> runtime(createInferRuntime(logger));
  EXPECT_FALSE(runtime->getEngineHostCodeAllowed());
  runtime->setEngineHostCodeAllowed(true);
  EXPECT_TRUE(runtime->getEngineHostCodeAllowed());
}

TEST_F(Runtime, AnInputMayAlsoBeAnOutput) {
  ASSERT_TRUE(parse("(float[2] x) => (float[2] x, float[2] y) { y = Neg(x) }"));
  const unique_ptr<IExecutionContext> context(build()->createExecutionContext());
  const auto x = upload({1, 2}), same = allocate(2), y = allocate(2);
  ASSERT_TRUE(context->executeV2(std::array{x.get(), same.get(), y.get()}.data()));
  EXPECT_THAT(download(same.get(), 2), ElementsAre(1, 2));
  EXPECT_THAT(download(y.get(), 2), ElementsAre(-1, -2));
}

TEST_F(Runtime, MistakesAreLoggedAndNotThrown) {
  ASSERT_TRUE(parse(kDense));
  const auto engine = build();
  const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  EXPECT_FALSE(context->setTensorAddress("image", nullptr));
  EXPECT_THAT(logger.take(), testing::AllOf(HasSubstr("'image'"), HasSubstr("'x'")));
  EXPECT_FALSE(context->enqueueV3(nullptr));
  EXPECT_THAT(logger.take(), HasSubstr("'x'"));
  const std::string plan = "ftrt and the rest of a plan";
  EXPECT_EQ(unique_ptr<IRuntime>(createInferRuntime(logger))->deserializeCudaEngine(plan.data(), plan.size()), nullptr);
  EXPECT_THAT(logger.take(), testing::AllOf(HasSubstr("TensorRT plan"), HasSubstr("ONNX")));
}

TEST_F(Runtime, TheParserListsWhatItCannotRun) {
  EXPECT_FALSE(parse("(float[2] x) => (float[2] y) { y = custom.Mystery(x) }"));
  ASSERT_GE(parser->getNbErrors(), 1);
  EXPECT_THAT(parser->getError(0)->desc(), HasSubstr("Mystery"));
  EXPECT_THAT(logger.take(), HasSubstr("Mystery"));
}

TEST_F(Runtime, AnAllocatorReceivesAnOutputThatDependsOnData) {
  struct Allocator : IOutputAllocator {
    void* reallocateOutput(const char*, void*, uint64_t size, uint64_t) override {
      EXPECT_GT(size, 0);
      return (memory = allocate(size / sizeof(float) + 1)).get();
    }
    void notifyShape(const char*, const Dims& dims) override { shape = extents(dims); }
    std::shared_ptr<void> memory;
    std::vector<std::int64_t> shape;
  } allocator;
  ASSERT_TRUE(parse("(float[4] x) => (float[K] y) <float z = {0}> { keep = Greater(x, z) y = Compress(x, keep) }"));
  const unique_ptr<IExecutionContext> context(build()->createExecutionContext());
  const auto x = upload({-1, 5, 0, 7});
  context->setTensorAddress("x", x.get());
  context->setOutputAllocator("y", &allocator);
  EXPECT_GE(context->getMaxOutputSize("y"), 16);
  ASSERT_TRUE(context->enqueueV3(nullptr));
  ASSERT_THAT(allocator.shape, ElementsAre(2));
  EXPECT_THAT(download(allocator.memory.get(), 2), ElementsAre(5, 7));

  const auto none = upload({0, 0, 0, 0});
  context->setTensorAddress("x", none.get());
  ASSERT_TRUE(context->enqueueV3(nullptr));
  EXPECT_THAT(allocator.shape, ElementsAre(0));
}

TEST_F(Runtime, TheProfilerAndTheInspectorNameTheLayers) {
  struct Profiler : IProfiler {
    void reportLayerTime(const char* name, float) override { names += name; }
    std::string names;
  } profiler;
  auto* layer = network->addUnary(input(Dims2(1, 2)), UnaryOperation::kNEG);
  layer->setName("flip");
  const auto engine = build(&out(layer));
  const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  context->setProfiler(&profiler);
  EXPECT_THAT(run(*context, {1, 2}), ElementsAre(-1, -2));
  EXPECT_THAT(profiler.names, HasSubstr("flip"));
  profiler.names.clear();
  EXPECT_TRUE(context->reportToProfiler());
  EXPECT_EQ(profiler.names, "");
  const unique_ptr<IEngineInspector> inspector(engine->createEngineInspector());
  EXPECT_THAT(inspector->getLayerInformation(0, LayerInformationFormat::kJSON), HasSubstr("flip"));
  EXPECT_THAT(inspector->getEngineInformation(LayerInformationFormat::kJSON), HasSubstr("\"Bindings\""));
}

TEST_F(Runtime, SparseWeightsAreFoundWhenAskedFor) {
  auto* layer = network->addConvolutionNd(input(Dims4(1, 8, 1, 1)), 2, DimsHW(1, 1),
                                          weights({1, 0, 2, 0, 0, 0, 3, 4, 0, 5, 0, 0, 6, 7, 0, 0}), weights({0, 0}));
  config->setFlag(BuilderFlag::kSPARSE_WEIGHTS);
  const auto engine = build(&out(layer));
  const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  EXPECT_THAT(run(*context, {1, 1, 1, 1, 1, 1, 1, 1}), ElementsAre(10, 18));
  const unique_ptr<IEngineInspector> inspector(engine->createEngineInspector());
  EXPECT_THAT(inspector->getEngineInformation(LayerInformationFormat::kJSON), HasSubstr("\"HasSparseWeights\": 1"));
}

TEST_F(Runtime, RefittingReachesContextsThatExist) {
  auto* layer = network->addConvolutionNd(input(Dims4(1, 1, 1, 2)), 1, DimsHW(1, 1), weights({2}), weights({1}));
  layer->setName("conv");
  config->setFlag(BuilderFlag::kREFIT);
  const auto engine = build(&out(layer));
  const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  EXPECT_THAT(run(*context, {1, 2}), ElementsAre(3, 5));
  const unique_ptr<IRefitter> refitter(createInferRefitter(*engine, logger));
  EXPECT_EQ(refitter->getAll(0, nullptr, nullptr), 2);
  EXPECT_TRUE(refitter->setWeights("conv", WeightsRole::kKERNEL, weights({10})));
  EXPECT_TRUE(refitter->refitCudaEngine());
  EXPECT_THAT(run(*context, {1, 2}), ElementsAre(11, 21));
}

TEST_F(Runtime, EachRefitReadsTheWeightsAfresh) {
  ASSERT_TRUE(parse("(float[2] x) => (float[2] y) <float[2] w = {3, 4}> { y = Mul(x, w) }"));
  config->setFlag(BuilderFlag::kREFIT);
  const auto engine = build();
  const unique_ptr<IRefitter> refitter(createInferRefitter(*engine, logger));
  Floats values{5, 6};
  refitter->setNamedWeights("w", {DataType::kFLOAT, values.data(), 2});
  EXPECT_TRUE(refitter->refitCudaEngine());
  values[0] = 7;
  EXPECT_TRUE(refitter->refitCudaEngine());
  EXPECT_THAT(run(engine, {1, 1}), ElementsAre(7, 6));

  const auto stream = make_stream();
  const auto memory = upload({0, 0});
  refitter->setNamedWeights("w", {DataType::kFLOAT, memory.get(), 2}, TensorLocation::kDEVICE);
  values = {8, 9};
  copy(memory.get(), values.data(), sizeof(float) * values.size(), stream.get());
  EXPECT_TRUE(refitter->refitCudaEngineAsync(stream.get()));
  EXPECT_THAT(run(engine, {1, 1}), ElementsAre(8, 9));

  EXPECT_TRUE(refitter->unsetNamedWeights("w"));
  copy(memory.get(), Floats{0, 0}.data(), sizeof(float) * values.size(), nullptr);
  EXPECT_TRUE(refitter->refitCudaEngine());
  EXPECT_THAT(run(engine, {1, 1}), ElementsAre(8, 9));
}

TEST_F(Runtime, NamedWeightsAreRefittedInEveryLayerThatUsesThem) {
  const Weights shared = weights({2});
  ILayer* first = network->addConvolutionNd(input(Dims4(1, 1, 1, 1)), 1, DimsHW(1, 1), shared, {});
  ILayer* second = network->addScale(out(first), ScaleMode::kUNIFORM, {}, shared, {});
  network->setWeightsName(shared, "tied");
  config->setFlag(BuilderFlag::kREFIT);
  const auto engine = build(&out(second));
  const unique_ptr<IRefitter> refitter(createInferRefitter(*engine, logger));
  refitter->setNamedWeights("tied", weights({3}));
  EXPECT_TRUE(refitter->refitCudaEngine());
  EXPECT_THAT(run(engine, {1}), ElementsAre(9));
}

TEST_F(Runtime, AStrippedPlanIsRefittedFromItsModel) {
  ASSERT_TRUE(parse("(float[2] x) => (float[2] y) <float[2] w = {3, 4}> { y = Mul(x, w) }"));
  config->setFlag(BuilderFlag::kSTRIP_PLAN);
  const auto engine = build();
  const unique_ptr<IRefitter> refitter(createInferRefitter(*engine, logger));
  EXPECT_EQ(refitter->getMissingWeights(0, nullptr), 1);
  refitter->setNamedWeights("w", weights({0, 0}));
  const std::string model = onnx_bytes("(float[2] x) => (float[2] y) <float[2] w = {5, 6}> { y = Mul(x, w) }");
  EXPECT_TRUE(unique_ptr<nvonnxparser::IParserRefitter>(nvonnxparser::createParserRefitter(*refitter, logger))
                  ->refitFromBytes(model.data(), model.size()));
  EXPECT_TRUE(refitter->refitCudaEngine());
  EXPECT_THAT(run(engine, {1, 2}), ElementsAre(5, 12));
}

TEST_F(Runtime, ATimingCacheSurvivesBeingSaved) {
  network->markOutput(
      out(network->addConvolutionNd(input(Dims4(1, 16, 8, 8)), 16, DimsHW(3, 3), weights(Floats(2304, 1)), {})));
  const unique_ptr<ITimingCache> cache(config->createTimingCache(nullptr, 0));
  const std::size_t empty = unique_ptr<IHostMemory>(cache->serialize())->size();
  config->setTimingCache(*cache, false);
  ASSERT_NE(unique_ptr<IHostMemory>(builder->buildSerializedNetwork(*network, *config)), nullptr);
  const unique_ptr<IHostMemory> saved(config->getTimingCache()->serialize());
  EXPECT_GT(saved->size(), empty);
  const unique_ptr<ITimingCache> loaded(config->createTimingCache(saved->data(), saved->size()));
  EXPECT_EQ(unique_ptr<IHostMemory>(loaded->serialize())->size(), saved->size());
}

}  // namespace
}  // namespace nvinfer1::test
