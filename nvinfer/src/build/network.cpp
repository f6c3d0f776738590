#include "build/network.h"

#include <set>

#include "build/scopes.h"
#include "plugin/bridge.h"

namespace ingot::nv {
namespace {

using Settings = nvinfer1::detail::LayerSettings;
using Operands = std::vector<ITensor*>;

template <class Enum>
int code(Enum value) {
  return static_cast<int>(value);
}

Dims repeated(const Dims& like, Dims::Extent value) {
  Dims dims{like.nbDims, {}};
  std::ranges::fill(dims.d, value);
  return dims;
}

Settings window_settings(const Dims& size, Settings settings) {
  settings.size = size;
  settings.stride = settings.dilation = repeated(size, 1);
  settings.prePadding = settings.postPadding = repeated(size, 0);
  return settings;
}

class Network final : public Reports<INetworkDefinition> {
 public:
  Network(IBuilder& builder, NetworkDefinitionCreationFlags flags, int major, std::shared_ptr<const int> max_batch)
      : builder_(builder), flags_(flags), may_be_implicit_(major < 11 && flags == 0), max_batch_(std::move(max_batch)) {
    graph_->network = this;
    graph_->has_implicit_batch = major < 10 && (flags & 1) == 0;
  }

  // A program written for version 8 may be compiled against 10, where no flag asks for an implicit batch. Calling
  // setMaxBatchSize, or giving a window an image without a batch, shows that it wants one.
  const std::shared_ptr<Graph>& graph(bool wants_implicit_batch = false) const {
    if (may_be_implicit_ && !graph_->has_implicit_batch && !graph_->parsed &&
        (wants_implicit_batch || *max_batch_ > 0)) {
      graph_->has_implicit_batch = true;
      graph_->forget_shapes();
    }
    return graph_;
  }

  void setName(const char* name) noexcept override { graph_->name = name != nullptr ? name : ""; }
  const char* getName() const noexcept override { return graph_->name.c_str(); }
  NetworkDefinitionCreationFlags getFlags() const noexcept override { return flags_; }
  bool hasImplicitBatchDimension() const noexcept override { return graph()->has_implicit_batch; }
  IBuilder& getBuilder() const noexcept override { return builder_; }

  ITensor* addInput(const char* name, DataType type, const Dims& dimensions) noexcept override {
    return guarded("addInput", [&] {
      const TensorInfo info{text_of(name), dtype_of(type), extents_of(dimensions)};
      NetworkTensor& input = graph()->add_tensor(graph_->fresh_key());
      input.name = name;
      input.declared = info;
      return graph_->inputs.emplace_back(&input);
    });
  }
  void markOutput(ITensor& tensor) noexcept override {
    guarded("markOutput", [&] {
      if (!tensor.isNetworkOutput()) graph_->outputs.push_back(graph_->own(&tensor));
    });
  }
  void unmarkOutput(ITensor& tensor) noexcept override { std::erase(graph_->outputs, &tensor); }
  bool markOutputForShapes(ITensor& tensor) noexcept override {
    markOutput(tensor);
    return guarded("markOutputForShapes", [&] { graph_->own(&tensor)->is_shape_output = true; });
  }
  void removeTensor(ITensor& tensor) noexcept override {
    guarded("removeTensor", [&] {
      for (const auto& layer : graph_->layers) {
        if (std::ranges::count(layer->inputs, &tensor) > 0)
          fail("layer '{}' reads '{}'", layer->name, tensor.getName());
      }
      std::erase(graph_->inputs, &tensor);
    });
  }
  bool markDebug(ITensor& tensor) noexcept override {
    return guarded("markDebug", [&] { graph_->own(&tensor)->is_debug = true; });
  }
  bool unmarkDebug(ITensor& tensor) noexcept override {
    return guarded("unmarkDebug", [&] { graph_->own(&tensor)->is_debug = false; });
  }
  bool isDebugTensor(const ITensor& tensor) const noexcept override {
    return guarded("isDebugTensor", [&] { return graph_->own(&tensor)->is_debug; });
  }
  int getNbInputs() const noexcept override { return static_cast<int>(graph_->inputs.size()); }
  ITensor* getInput(int index) const noexcept override {
    return has(index, getNbInputs()) ? graph_->inputs[index] : nullptr;
  }
  int getNbOutputs() const noexcept override { return static_cast<int>(graph_->outputs.size()); }
  ITensor* getOutput(int index) const noexcept override {
    return has(index, getNbOutputs()) ? graph_->outputs[index] : nullptr;
  }
  int getNbLayers() const noexcept override { return static_cast<int>(graph_->layers.size()); }
  ILayer* getLayer(int index) const noexcept override {
    return has(index, getNbLayers()) ? &graph_->layers[index]->view() : nullptr;
  }
  bool setWeightsName(Weights weights, const char* name) noexcept override {
    return guarded("setWeightsName", [&] {
      for (const auto& [key, taken] : graph_->weights_names) {
        if (name != nullptr && taken == name && key != key_of(weights)) fail("other weights are named '{}'", name);
      }
      graph_->weights_names.erase(key_of(weights));
      if (name != nullptr) graph_->weights_names[key_of(weights)] = name;
    });
  }
  bool markWeightsRefittable(const char* name) noexcept override {
    return guarded("markWeightsRefittable", [&] { refittable_.insert(text_of(name)); });
  }
  bool unmarkWeightsRefittable(const char* name) noexcept override {
    return name != nullptr && refittable_.erase(name) > 0;
  }
  bool areWeightsMarkedRefittable(const char* name) const noexcept override {
    return name != nullptr && refittable_.contains(name);
  }

  IConvolutionLayer* addConvolutionNd(ITensor& x, std::int64_t maps, const Dims& size, Weights kernel,
                                      Weights bias) noexcept override {
    return add_window<IConvolutionLayer>(kCONVOLUTION, x, size, {.count = maps, .kernel = kernel, .bias = bias});
  }
  IDeconvolutionLayer* addDeconvolutionNd(ITensor& x, std::int64_t maps, const Dims& size, Weights kernel,
                                          Weights bias) noexcept override {
    return add_window<IDeconvolutionLayer>(kDECONVOLUTION, x, size, {.count = maps, .kernel = kernel, .bias = bias});
  }
  IPoolingLayer* addPoolingNd(ITensor& x, PoolingType type, const Dims& size) noexcept override {
    return add_window<IPoolingLayer>(kPOOLING, x, size, {.operation = code(type), .flag = true});
  }
  IPaddingLayer* addPaddingNd(ITensor& x, const Dims& pre, const Dims& post) noexcept override {
    return add<IPaddingLayer>(kPADDING, {&x}, {.prePadding = pre, .postPadding = post});
  }
  IFullyConnectedLayer* addFullyConnected(ITensor& x, int outputs, Weights kernel, Weights bias) noexcept override {
    return add<IFullyConnectedLayer>(kFULLY_CONNECTED, {&x}, {.count = outputs, .kernel = kernel, .bias = bias});
  }
  IMatrixMultiplyLayer* addMatrixMultiply(ITensor& a, MatrixOperation op_a, ITensor& b,
                                          MatrixOperation op_b) noexcept override {
    return add<IMatrixMultiplyLayer>(kMATRIX_MULTIPLY, {&a, &b}, {code(op_a), code(op_b)});
  }
  IEinsumLayer* addEinsum(ITensor* const* inputs, int count, const char* equation) noexcept override {
    auto* layer = add<IEinsumLayer>(kEINSUM, list(inputs, count));
    if (layer != nullptr) layer->setEquation(equation);
    return layer;
  }
  IScaleLayer* addScaleNd(ITensor& x, ScaleMode mode, Weights shift, Weights scale, Weights power,
                          int axis) noexcept override {
    return add<IScaleLayer>(kSCALE, {&x},
                            {.operation = code(mode), .axis = axis, .kernel = scale, .bias = shift, .power = power});
  }
  IScaleLayer* addScale(ITensor& x, ScaleMode mode, Weights shift, Weights scale, Weights power) noexcept override {
    return addScaleNd(x, mode, shift, scale, power, Layer::kDefaultAxis);
  }
  IActivationLayer* addActivation(ITensor& x, ActivationType type) noexcept override {
    using enum ActivationType;
    // Those of the ONNX operators with the same names.
    static const std::map<ActivationType, std::pair<float, float>> defaults{
        {kLEAKY_RELU, {0.01F, 0}},     {kELU, {1, 0}},         {kSELU, {1.67326319F, 1.05070102F}}, {kSOFTPLUS, {1, 1}},
        {kHARD_SIGMOID, {0.2F, 0.5F}}, {kSCALED_TANH, {1, 1}}, {kTHRESHOLDED_RELU, {1, 0}}};
    const auto [alpha, beta] = defaults.contains(type) ? defaults.at(type) : std::pair<float, float>();
    return add<IActivationLayer>(kACTIVATION, {&x}, {.operation = code(type), .alpha = alpha, .beta = beta});
  }
  IParametricReLULayer* addParametricReLU(ITensor& x, ITensor& slopes) noexcept override {
    return add<IParametricReLULayer>(kPARAMETRIC_RELU, {&x, &slopes});
  }
  IUnaryLayer* addUnary(ITensor& x, UnaryOperation op) noexcept override {
    return add<IUnaryLayer>(kUNARY, {&x}, {code(op)});
  }
  IElementWiseLayer* addElementWise(ITensor& a, ITensor& b, ElementWiseOperation op) noexcept override {
    return add<IElementWiseLayer>(kELEMENTWISE, {&a, &b}, {code(op)});
  }
  ISelectLayer* addSelect(ITensor& condition, ITensor& a, ITensor& b) noexcept override {
    return add<ISelectLayer>(kSELECT, {&condition, &a, &b});
  }
  ISoftMaxLayer* addSoftMax(ITensor& x) noexcept override {
    return add<ISoftMaxLayer>(kSOFTMAX, {&x}, {.axis = Layer::kDefaultAxis});
  }
  ILRNLayer* addLRN(ITensor& x, std::int64_t window, float alpha, float beta, float k) noexcept override {
    return add<ILRNLayer>(kLRN, {&x}, {.count = window, .alpha = alpha, .beta = beta, .k = k});
  }
  INormalizationLayer* addNormalization(ITensor& x, ITensor& scale, ITensor& bias,
                                        std::uint32_t axes) noexcept override {
    return add<INormalizationLayer>(kNORMALIZATION, {&x, &scale, &bias}, {.axes = axes, .alpha = 1e-5F});
  }
  IReduceLayer* addReduce(ITensor& x, ReduceOperation op, std::uint32_t axes, bool keep) noexcept override {
    return add<IReduceLayer>(kREDUCE, {&x}, {.operation = code(op), .axes = axes, .flag = keep});
  }
  ITopKLayer* addTopK(ITensor& x, TopKOperation op, int k, std::uint32_t axes) noexcept override {
    return add<ITopKLayer>(kTOPK, {&x}, {.operation = code(op), .axes = axes, .count = k, .type = DataType::kINT32}, 2);
  }
  IConstantLayer* addConstant(const Dims& dimensions, Weights weights) noexcept override {
    return add<IConstantLayer>(kCONSTANT, {}, {.kernel = weights, .size = dimensions});
  }
  IIdentityLayer* addIdentity(ITensor& x) noexcept override { return add<IIdentityLayer>(kIDENTITY, {&x}); }
  ICastLayer* addCast(ITensor& x, DataType to) noexcept override { return add<ICastLayer>(kCAST, {&x}, {.type = to}); }
  IQuantizeLayer* addQuantize(ITensor& x, ITensor& scale, DataType to) noexcept override {
    return add<IQuantizeLayer>(kQUANTIZE, {&x, &scale}, {.type = to});
  }
  IDequantizeLayer* addDequantize(ITensor& x, ITensor& scale, DataType to) noexcept override {
    return add<IDequantizeLayer>(kDEQUANTIZE, {&x, &scale}, {.type = to});
  }
  IShapeLayer* addShape(ITensor& x) noexcept override { return add<IShapeLayer>(kSHAPE, {&x}); }
  IConcatenationLayer* addConcatenation(ITensor* const* inputs, int count) noexcept override {
    return add<IConcatenationLayer>(kCONCATENATION, list(inputs, count), {.axis = Layer::kDefaultAxis});
  }
  IShuffleLayer* addShuffle(ITensor& x) noexcept override { return add<IShuffleLayer>(kSHUFFLE, {&x}, {.flag = true}); }
  ISqueezeLayer* addSqueeze(ITensor& x, ITensor& axes) noexcept override {
    return add<ISqueezeLayer>(kSQUEEZE, {&x, &axes});
  }
  IUnsqueezeLayer* addUnsqueeze(ITensor& x, ITensor& axes) noexcept override {
    return add<IUnsqueezeLayer>(kUNSQUEEZE, {&x, &axes});
  }
  ISliceLayer* addSlice(ITensor& x, const Dims& start, const Dims& size, const Dims& stride) noexcept override {
    return add<ISliceLayer>(kSLICE, {&x}, {.size = size, .start = start, .stride = stride});
  }
  IGatherLayer* addGather(ITensor& data, ITensor& indices, int axis) noexcept override {
    return add<IGatherLayer>(kGATHER, {&data, &indices}, {.axis = axis});
  }
  IGatherLayer* addGatherV2(ITensor& data, ITensor& indices, GatherMode mode) noexcept override {
    return add<IGatherLayer>(kGATHER, {&data, &indices}, {code(mode)});
  }
  IScatterLayer* addScatter(ITensor& data, ITensor& indices, ITensor& updates, ScatterMode mode) noexcept override {
    return add<IScatterLayer>(kSCATTER, {&data, &indices, &updates}, {code(mode)});
  }
  IOneHotLayer* addOneHot(ITensor& indices, ITensor& values, ITensor& depth, int axis) noexcept override {
    return add<IOneHotLayer>(kONE_HOT, {&indices, &values, &depth}, {.axis = axis});
  }
  INonZeroLayer* addNonZero(ITensor& x, DataType indices) noexcept override {
    return add<INonZeroLayer>(kNON_ZERO, {&x}, {.type = indices});
  }
  IResizeLayer* addResize(ITensor& x) noexcept override { return add<IResizeLayer>(kRESIZE, {&x}, {.alpha = -0.75F}); }
  IGridSampleLayer* addGridSample(ITensor& x, ITensor& grid) noexcept override {
    return add<IGridSampleLayer>(kGRID_SAMPLE, {&x, &grid},
                                 {code(InterpolationMode::kLINEAR), code(SampleMode::kFILL)});
  }
  IRaggedSoftMaxLayer* addRaggedSoftMax(ITensor& x, ITensor& bounds) noexcept override {
    return add<IRaggedSoftMaxLayer>(kRAGGED_SOFTMAX, {&x, &bounds});
  }
  IReverseSequenceLayer* addReverseSequence(ITensor& x, ITensor& lengths) noexcept override {
    return add<IReverseSequenceLayer>(kREVERSE_SEQUENCE, {&x, &lengths}, {.axis = 1});
  }
  ICumulativeLayer* addCumulative(ITensor& x, ITensor& axis, CumulativeOperation /*op*/, bool exclusive,
                                  bool reverse) noexcept override {
    return add<ICumulativeLayer>(kCUMULATIVE, {&x, &axis}, {.flag = exclusive, .secondFlag = reverse});
  }
  IFillLayer* addFill(const Dims& dimensions, FillOperation op, DataType type) noexcept override {
    return add<IFillLayer>(kFILL, {}, {.operation = code(op), .type = type, .size = dimensions});
  }
  INMSLayer* addNMS(ITensor& boxes, ITensor& scores, ITensor& most, DataType indices) noexcept override {
    constexpr int kBoxLimit = 5000;
    return add<INMSLayer>(kNMS, {&boxes, &scores, &most}, {.count = kBoxLimit, .type = indices}, 2);
  }
  IAssertionLayer* addAssertion(ITensor& condition, const char* message) noexcept override {
    auto* layer = add<IAssertionLayer>(kASSERTION, {&condition}, {}, 0);
    if (layer != nullptr) layer->setMessage(message);
    return layer;
  }
  ILoop* addLoop() noexcept override {
    return guarded("addLoop", [&] { return add_loop(*graph()); });
  }
  IIfConditional* addIfConditional() noexcept override {
    return guarded("addIfConditional", [&] { return add_conditional(*graph()); });
  }
  INormalizationLayer* addNormalizationV2(ITensor& x, ITensor& scale, ITensor& bias,
                                          std::uint32_t axes) noexcept override {
    return add<INormalizationLayer>(kNORMALIZATION, {&x, &scale, &bias}, {.axes = axes, .alpha = 1e-5F, .flag = true});
  }
  IAttention* addAttention(ITensor& q, ITensor& k, ITensor& v, AttentionNormalizationOp op,
                           bool causal) noexcept override {
    return add<IAttention>(kATTENTION_OUTPUT, {&q, &k, &v}, {.operation = code(op), .flag = causal});
  }
  IRotaryEmbeddingLayer* addRotaryEmbedding(ITensor& x, ITensor& cos, ITensor& sin, bool interleaved,
                                            int width) noexcept override {
    return add<IRotaryEmbeddingLayer>(kROTARY_EMBEDDING, {&x, &cos, &sin}, {.count = width, .flag = interleaved});
  }
  IKVCacheUpdateLayer* addKVCacheUpdate(ITensor& cache, ITensor& update, ITensor& starts,
                                        KVCacheMode /*mode*/) noexcept override {
    return add<IKVCacheUpdateLayer>(kKVCACHE_UPDATE, {&cache, &update, &starts});
  }
  IDynamicQuantizeLayer* addDynamicQuantize(ITensor& x, int axis, int block, DataType codes,
                                            DataType scales) noexcept override {
    return add<IDynamicQuantizeLayer>(kDYNAMIC_QUANTIZE, {&x},
                                      {.operation = code(scales), .axis = axis, .count = block, .type = codes}, 2);
  }
  IMoELayer* addMoE(ITensor& x, ITensor& experts, ITensor& scores) noexcept override {
    return add<IMoELayer>(kMOE, {&x, &experts, &scores});
  }
  IDistCollectiveLayer* addDistCollective(ITensor& x, CollectiveOperation /*op*/, ReduceOperation /*reduction*/,
                                          std::int64_t /*root*/, std::int64_t* /*groups*/,
                                          std::int64_t /*count*/) noexcept override {
    return add<IDistCollectiveLayer>(kDIST_COLLECTIVE, {&x});
  }
  IPluginV2Layer* addPluginV2(ITensor* const* inputs, int count, IPluginV2& plugin) noexcept override {
    return guarded("addPluginV2",
                   [&] { return add_plugin<IPluginV2Layer>(kPLUGIN_V2, list(inputs, count), adapt(plugin.clone())); });
  }
  IPluginV3Layer* addPluginV3(ITensor* const* inputs, int count, ITensor* const* shapes, int shape_count,
                              IPluginV3& plugin) noexcept override {
    return guarded("addPluginV3", [&] {
      Operands operands = count > 0 ? list(inputs, count) : Operands();
      if (shape_count > 0) std::ranges::copy(list(shapes, shape_count), std::back_inserter(operands));
      return add_plugin<IPluginV3Layer>(kPLUGIN_V3, operands, adapt(plugin.clone()), {.count = shape_count});
    });
  }

 private:
  using enum LayerType;

  static bool has(int index, int count) { return index >= 0 && index < count; }
  static Operands list(ITensor* const* inputs, int count) {
    return inputs != nullptr && count > 0 ? Operands(inputs, inputs + count) : Operands{nullptr};
  }

  template <class Interface>
  Interface* add(LayerType type, const Operands& operands, const Settings& settings = {}, int results = 1) {
    return guarded("adding a layer",
                   [&] { return static_cast<Interface*>(&graph()->add(type, operands, settings, results).view()); });
  }

  template <class Interface>
  Interface* add_window(LayerType type, ITensor& x, const Dims& size, const Settings& settings) {
    if (may_be_implicit_ && !graph()->has_implicit_batch) graph(x.getDimensions().nbDims == size.nbDims + 1);
    return add<Interface>(type, {&x}, window_settings(size, settings));
  }

  template <class Interface>
  Interface* add_plugin(LayerType type, const Operands& operands, const std::shared_ptr<Adapter>& plugin,
                        const Settings& settings = {}) {
    auto* layer = add<Interface>(type, operands, settings, plugin->output_count());
    if (layer != nullptr) {
      graph_->layers.back()->plugin = plugin;
      graph_->layers.back()->ticket = ticket_for(plugin);
    }
    return layer;
  }

  IBuilder& builder_;
  std::set<std::string> refittable_;
  NetworkDefinitionCreationFlags flags_;
  bool may_be_implicit_;
  std::shared_ptr<const int> max_batch_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
};

}  // namespace

INetworkDefinition* make_network(IBuilder& builder, NetworkDefinitionCreationFlags flags, int major,
                                 std::shared_ptr<const int> max_batch) {
  return new Network(builder, flags, major, std::move(max_batch));
}

std::shared_ptr<Graph> graph_of(const INetworkDefinition& network) {
  return static_cast<const Network&>(network).graph();
}

}  // namespace ingot::nv
