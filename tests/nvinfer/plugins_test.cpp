// One operator in each generation of the plugin interface: y is x times a factor, with its last axis written twice.
#include <NvInferPlugin.h>

#include <set>

#include "workbench.h"

namespace nvinfer1::test {
namespace {

int live_plugins = 0, attachments = 0;
/// The min, opt and max of the output's dimensions, in every call of configurePlugin().
std::set<std::vector<std::int64_t>> told_ranges;

void note_ranges(const DynamicPluginTensorDesc& y) {
  told_ranges.insert({y.min.d[0], y.opt.d[0], y.max.d[0], y.min.d[1], y.opt.d[1], y.max.d[1]});
}

void try_allocator(IGpuAllocator* allocator) {
  ++attachments;
  ASSERT_NE(allocator, nullptr);
  void* memory = allocator->allocate(2 * sizeof(float), 512, 0);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory) % 512, 0);
  copy(memory, Floats{1, 2}.data(), 2 * sizeof(float), nullptr);
  EXPECT_THAT(download(memory, 2), ElementsAre(1, 2));
  EXPECT_TRUE(allocator->deallocate(memory));
}

struct Twice {
  explicit Twice(float given) : factor(given) { ++live_plugins; }
  Twice(const Twice& other) : Twice(other.factor) {}
  ~Twice() { --live_plugins; }

  // On the host, so that the tests need no CUDA compiler.
  int apply(const void* x, void* y, std::size_t count, std::size_t row, cudaStream_t stream) const {
    const Floats values = download(x, count, stream);
    Floats result;
    for (std::size_t i = 0; i < 2 * count; ++i) result.push_back(factor * values[i / (2 * row) * row + i % row]);
    copy(y, result.data(), result.size() * sizeof(float), stream);
    synchronize(stream);
    return 0;
  }

  int apply(const Dims& dims, const void* const* inputs, void* const* outputs, cudaStream_t stream) const {
    return apply(inputs[0], outputs[0], volume(dims), dims.d[dims.nbDims - 1], stream);
  }

  static DimsExprs shape(DimsExprs dims, IExprBuilder& builder) {
    const IDimensionExpr*& last = dims.d[dims.nbDims - 1];
    last = builder.operation(DimensionOperation::kPROD, *last, *builder.constant(2));
    return dims;
  }

  static bool suits(const PluginTensorDesc& tensor) {
    return tensor.type == DataType::kFLOAT && tensor.format == TensorFormat::kLINEAR;
  }

  float factor;
};

/// What the second generation's interfaces have in common. `row` is learned from configurePlugin(), and saved.
template <class Self, class Interface>
struct Version2 : Interface, Twice {
  using Twice::Twice;
  const char* getPluginType() const override { return Self::kName; }
  const char* getPluginVersion() const override { return "1"; }
  const char* getPluginNamespace() const override { return space; }
  void setPluginNamespace(const char*) override {}
  int getNbOutputs() const override { return 1; }
  DataType getOutputDataType(int, const DataType*, int) const override { return DataType::kFLOAT; }
  int initialize() override { return 0; }
  void terminate() override {}
  void attachToContext(cudnnContext*, cublasContext*, IGpuAllocator* allocator) override { try_allocator(allocator); }
  std::size_t getSerializationSize() const override { return 2 * sizeof(float); }
  void serialize(void* buffer) const override {
    std::memcpy(buffer, std::array{factor, row}.data(), 2 * sizeof(float));
  }
  void destroy() override { delete this; }
  Interface* clone() const override { return new Self(static_cast<const Self&>(*this)); }
  float row = 0;
  const char* space = "";
};

struct FixedTwice final : Version2<FixedTwice, IPluginV2IOExt> {
  static constexpr const char* kName = "FixedTwice";
  using Version2::Version2;
  Dims getOutputDimensions(int, const Dims* inputs, int) override { return Dims{1, {2 * inputs[0].d[0]}}; }
  bool supportsFormatCombination(int pos, const PluginTensorDesc* all, int, int) const override {
    return suits(all[pos]);
  }
  void configurePlugin(const PluginTensorDesc* in, int, const PluginTensorDesc*, int) override {
    row = static_cast<float>(in[0].dims.d[in[0].dims.nbDims - 1]);
  }
  std::size_t getWorkspaceSize(int) const override { return 0; }
  int enqueue(int batch, const void* const* inputs, void* const* outputs, void*, cudaStream_t stream) override {
    return apply(Dims2(batch, static_cast<int>(row)), inputs, outputs, stream);
  }
};

struct DynamicTwice final : Version2<DynamicTwice, IPluginV2DynamicExt> {
  static constexpr const char* kName = "DynamicTwice";
  using Version2::Version2;
  DimsExprs getOutputDimensions(int, const DimsExprs* inputs, int, IExprBuilder& builder) override {
    return shape(inputs[0], builder);
  }
  bool supportsFormatCombination(int pos, const PluginTensorDesc* all, int, int) override { return suits(all[pos]); }
  void configurePlugin(const DynamicPluginTensorDesc*, int, const DynamicPluginTensorDesc* out, int) override {
    note_ranges(*out);
  }
  std::size_t getWorkspaceSize(const PluginTensorDesc* in, int, const PluginTensorDesc*, int) const override {
    return volume(in[0].dims) * sizeof(float);
  }
  int enqueue(const PluginTensorDesc* in, const PluginTensorDesc*, const void* const* inputs, void* const* outputs,
              void* workspace, cudaStream_t stream) override {
    copy(workspace, inputs[0], volume(in[0].dims) * sizeof(float), stream);
    return factor == 0 ? 7 : apply(in[0].dims, &workspace, outputs, stream);
  }
};

struct ThirdTwice final : IPluginV3, IPluginV3OneCore, IPluginV3OneBuild, IPluginV3OneRuntime, Twice {
  static constexpr const char* kName = "ThirdTwice";
  using Twice::Twice;
  IPluginCapability* getCapabilityInterface(PluginCapabilityType type) override {
    if (type == PluginCapabilityType::kBUILD) return can_build ? static_cast<IPluginV3OneBuild*>(this) : nullptr;
    if (type == PluginCapabilityType::kRUNTIME) return static_cast<IPluginV3OneRuntime*>(this);
    return static_cast<IPluginV3OneCore*>(this);
  }
  IPluginV3* clone() override {
    auto* plugin = new ThirdTwice(factor);
    plugin->can_build = can_build;
    return plugin;
  }
  IPluginV3* attachToContext(IPluginResourceContext* resources) override {
    try_allocator(resources->getGpuAllocator());
    return clone();
  }
  const char* getPluginName() const override { return kName; }
  const char* getPluginVersion() const override { return "1"; }
  const char* getPluginNamespace() const override { return ""; }
  int getNbOutputs() const override { return 1; }
  int getOutputDataTypes(DataType* types, int, const DataType*, int) const override {
    *types = DataType::kFLOAT;
    return 0;
  }
  int getOutputShapes(const DimsExprs* inputs, int, const DimsExprs*, int, DimsExprs* outputs, int,
                      IExprBuilder& builder) override {
    outputs[0] = shape(inputs[0], builder);
    return 0;
  }
  bool supportsFormatCombination(int pos, const DynamicPluginTensorDesc* all, int, int) override {
    return suits(all[pos].desc);
  }
  int configurePlugin(const DynamicPluginTensorDesc*, int, const DynamicPluginTensorDesc* out, int) override {
    note_ranges(*out);
    return 0;
  }
  std::size_t getWorkspaceSize(const DynamicPluginTensorDesc* in, int, const DynamicPluginTensorDesc*,
                               int) const override {
    return volume(in[0].max) * sizeof(float);
  }
  int onShapeChange(const PluginTensorDesc* in, int, const PluginTensorDesc*, int) override {
    dims = in[0].dims;
    return 0;
  }
  int enqueue(const PluginTensorDesc*, const PluginTensorDesc*, const void* const* inputs, void* const* outputs,
              void* workspace, cudaStream_t stream) override {
    copy(workspace, inputs[0], volume(dims) * sizeof(float), stream);
    return apply(dims, &workspace, outputs, stream);
  }
  const PluginFieldCollection* getFieldsToSerialize() override { return &fields; }

  bool can_build = true;
  Dims dims{};
  PluginField field{"factor", &factor, PluginFieldType::kFLOAT32, 1};
  PluginFieldCollection fields{1, &field};
};

template <class Plugin, class Interface>
struct Creator : Interface {
  const char* getPluginName() const override { return Plugin::kName; }
  const char* getPluginVersion() const override { return "1"; }
  const char* getPluginNamespace() const override { return ""; }
  const PluginFieldCollection* getFieldNames() override { return &fields; }
  static Plugin* make(const PluginFieldCollection* given) {
    return new Plugin(*static_cast<const float*>(given->fields[0].data));
  }

  PluginField field{"factor", nullptr, PluginFieldType::kFLOAT32, 1};
  PluginFieldCollection fields{1, &field};
};

template <class Plugin>
struct Creator2 : Creator<Plugin, IPluginCreator> {
  void setPluginNamespace(const char*) override {}
  IPluginV2* createPlugin(const char*, const PluginFieldCollection* given) override { return this->make(given); }
  IPluginV2* deserializePlugin(const char*, const void* data, std::size_t size) override {
    std::array<float, 2> saved{};
    std::memcpy(saved.data(), data, size);
    auto* plugin = new Plugin(saved[0]);
    plugin->row = saved[1];
    return plugin;
  }
};

struct ThirdCreator : Creator<ThirdTwice, IPluginCreatorV3One> {
  IPluginV3* createPlugin(const char*, const PluginFieldCollection* given, TensorRTPhase phase) override {
    ThirdTwice* plugin = make(given);
    plugin->can_build = phase == TensorRTPhase::kBUILD;
    return plugin;
  }
};

using FixedCreator = Creator2<FixedTwice>;
using DynamicCreator = Creator2<DynamicTwice>;
REGISTER_TENSORRT_PLUGIN(FixedCreator);
REGISTER_TENSORRT_PLUGIN(DynamicCreator);
REGISTER_TENSORRT_PLUGIN(ThirdCreator);

class Plugins : public Workbench, public testing::WithParamInterface<std::string> {
 protected:
  void TearDown() override {
    Workbench::TearDown();
    parser.reset();
    network.reset();
    EXPECT_EQ(live_plugins, 0);
  }
};
INSTANTIATE_TEST_SUITE_P(All, Plugins, testing::Values(FixedTwice::kName, DynamicTwice::kName, ThirdTwice::kName));

TEST_P(Plugins, AreFoundFromOnnxAndRunAtAnyBatchInFp16) {
  ASSERT_TRUE(parse("(float[N, 2] x) => (float[N, 4] y) { a = Neg(x) b = custom." + GetParam() +
                    "<factor = 3.0>(a) y = Abs(b) }"));
  add_profile(Dims2(1, 2), Dims2(8, 2));
  config->setFlag(BuilderFlag::kFP16);
  const auto engine = build();
  ASSERT_NE(engine, nullptr);
  const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  for (int round = 0; round < 3; ++round) {
    context->setInputShape("x", Dims2(2, 2));
    EXPECT_THAT(run(*context, {1, 2, 3, 4}), ElementsAre(3, 6, 3, 6, 9, 12, 9, 12));
    context->setInputShape("x", Dims2(1, 2));
    EXPECT_THAT(run(*context, {5, 1}), ElementsAre(15, 3, 15, 3));
  }
}

TEST_P(Plugins, AreToldTheProfilesBoundsAndKeptForEachProfile) {
  told_ranges.clear();
  attachments = 0;
  ASSERT_TRUE(parse("(float[N, 2] x) => (float[M, 4] y) { a = Concat<axis = 0>(x, x) y = custom." + GetParam() +
                    "<factor = 1.0>(a) }"));
  add_profile(Dims2(1, 2), Dims2(3, 2));
  add_profile(Dims2(1, 2), Dims2(8, 2));
  const unique_ptr<IExecutionContext> context(build()->createExecutionContext());
  for (const int profile : {0, 1, 0}) {
    context->setOptimizationProfile(profile);
    context->setInputShape("x", Dims2(1, 2));
    EXPECT_THAT(run(*context, {1, 2}), ElementsAre(1, 2, 1, 2, 1, 2, 1, 2));
  }
  EXPECT_EQ(attachments, 2);
  if (GetParam() != FixedTwice::kName) {
    EXPECT_THAT(told_ranges, ElementsAre(ElementsAre(2, 6, 16, 4, 4, 4)));
  }
}

TEST_F(Plugins, ALayerIsRestoredByTheCreatorOfItsOwnNamespace) {
  struct Stranger : DynamicCreator {
    IPluginV2* deserializePlugin(const char*, const void*, std::size_t) override { return new DynamicTwice(-1); }
  } stranger;
  getPluginRegistry()->registerCreator(stranger, "other");
  ITensor* x = &input(Dims2(1, 1));
  DynamicTwice plugin(2);
  plugin.space = "other";
  EXPECT_THAT(run(build(&out(network->addPluginV2(&x, 1, plugin))), {1}), ElementsAre(-1, -1));
}

TEST_P(Plugins, MayBeAddedAsLayers) {
  ITensor* x = &input(Dims2(1, 2));
  FixedTwice fixed(2);
  DynamicTwice dynamic(2);
  ThirdTwice third(2);
  ILayer* layer = GetParam() == ThirdTwice::kName ? static_cast<ILayer*>(network->addPluginV3(&x, 1, nullptr, 0, third))
                  : GetParam() == FixedTwice::kName ? network->addPluginV2(&x, 1, fixed)
                                                    : network->addPluginV2(&x, 1, dynamic);
  EXPECT_THAT(extents(out(layer).getDimensions()), ElementsAre(1, 4));
  EXPECT_THAT(run(build(&out(layer)), {1, 2}), ElementsAre(2, 4, 2, 4));
}

TEST_F(Plugins, AFailureIsReportedByName) {
  ASSERT_TRUE(parse("(float[1, 2] x) => (float[1, 4] y) { y = custom.DynamicTwice<factor = 0.0>(x) }"));
  EXPECT_THAT(run(build(), {1, 2}), testing::IsEmpty());
  EXPECT_THAT(logger.take(), testing::AllOf(HasSubstr("DynamicTwice"), HasSubstr("7")));
}

TEST_F(Plugins, EfficientNmsComesFromTheRegistry) {
  initLibNvInferPlugins(&logger, "");
  const float score = 0.3F, overlap = 0.5F;
  const int most = 3;
  const std::array fields{PluginField("score_threshold", &score, PluginFieldType::kFLOAT32, 1),
                          PluginField("iou_threshold", &overlap, PluginFieldType::kFLOAT32, 1),
                          PluginField("max_output_boxes", &most, PluginFieldType::kINT32, 1)};
  const PluginFieldCollection collection{3, fields.data()};
  IPluginV2* plugin = getPluginRegistry()->getPluginCreator("EfficientNMS_TRT", "1")->createPlugin("nms", &collection);
  ITensor& boxes = constant(Dims3(1, 4, 4), {0, 0, 4, 4, 0, 0, 4, 5, 9, 9, 10, 10, 20, 20, 30, 30});
  ILayer* layer = network->addPluginV2(std::array{&boxes, &input(Dims3(1, 4, 1))}.data(), 2, *plugin);
  plugin->destroy();
  EXPECT_THAT(run(build(&out(layer, 1)), {0.8, 0.9, 0.4, 0.2}), ElementsAre(0, 0, 4, 5, 9, 9, 10, 10, 0, 0, 0, 0));
}

}  // namespace
}  // namespace nvinfer1::test
