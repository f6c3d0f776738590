// A Layer as each kind of ILayer, so that users can cast a layer according to its type.
#include "build/graph.h"

namespace ingot::nv {
namespace {

NetworkTensor* nth(const std::vector<NetworkTensor*>& tensors, int index) {
  return index >= 0 && index < std::ssize(tensors) ? tensors[index] : nullptr;
}

void refuse_change(const Layer& layer, std::string_view why) {
  layer.graph->refusal = fmt::format("layer '{}' {}", layer.name, why);
  report(Level::kERROR, layer.graph->refusal);
}

int most_inputs(const Layer& layer) {
  using enum LayerType;
  static const std::map<LayerType, int> with_optional_inputs{{kCONVOLUTION, 3},
                                                             {kDECONVOLUTION, 3},
                                                             {kFULLY_CONNECTED, 3},
                                                             {kQUANTIZE, 3},
                                                             {kDEQUANTIZE, 3},
                                                             {kSHUFFLE, 2},
                                                             {kRESIZE, 2},
                                                             {kTOPK, 2},
                                                             {kSLICE, 6},
                                                             {kFILL, 3},
                                                             {kNMS, 5},
                                                             {kRECURRENCE, 2},
                                                             {kLOOP_OUTPUT, 2},
                                                             {kATTENTION_OUTPUT, 5},
                                                             {kROTARY_EMBEDDING, 4},
                                                             {kDYNAMIC_QUANTIZE, 2}};
  // The later inputs of these nodes do not mean what those of their layers do.
  const bool differs = layer.node && (layer.type == kSLICE || layer.type == kRESIZE ||
                                      (layer.type == kSHUFFLE && layer.node->op_type() != "Reshape"));
  if (differs) return 1;
  const auto found = with_optional_inputs.find(layer.type);
  return found != with_optional_inputs.end() ? found->second : static_cast<int>(layer.inputs.size());
}

void replace_input(Layer& layer, int index, NetworkTensor& tensor) {
  if (index < 0 || index >= most_inputs(layer) || &tensor.graph != layer.graph) {
    return refuse_change(layer, fmt::format("cannot take '{}' as input {}", tensor.name, index));
  }
  layer.inputs.resize(std::max<std::size_t>(layer.inputs.size(), index + 1));
  layer.inputs[index] = &tensor;
  layer.graph->forget_shapes(&layer);
}

template <class Interface>
class View : public Interface, public Layer {
 public:
  ILayer& view() override { return *this; }
  LayerType getType() const noexcept override { return type; }
  void setName(const char* text) noexcept override { name = text != nullptr ? text : ""; }
  const char* getName() const noexcept override { return name.c_str(); }
  void setMetadata(const char* text) noexcept override { metadata = text != nullptr ? text : ""; }
  const char* getMetadata() const noexcept override { return metadata.c_str(); }
  INetworkDefinition& getNetwork() const noexcept override { return *graph->network; }
  int getNbInputs() const noexcept override { return static_cast<int>(inputs.size()); }
  ITensor* getInput(int index) const noexcept override { return nth(inputs, index); }
  void setInput(int index, ITensor& tensor) noexcept override {
    replace_input(*this, index, static_cast<NetworkTensor&>(tensor));
  }
  int getNbOutputs() const noexcept override { return static_cast<int>(outputs.size()); }
  ITensor* getOutput(int index) const noexcept override { return nth(outputs, index); }

  void setPrecision(DataType wanted) noexcept override { precision = wanted; }
  DataType getPrecision() const noexcept override { return precision.value_or(DataType::kFLOAT); }
  bool precisionIsSet() const noexcept override { return precision.has_value(); }
  void resetPrecision() noexcept override { precision.reset(); }
  void setOutputType(int index, DataType wanted) noexcept override {
    output_types[index] = wanted;
    graph->forget_shapes(this);
  }
  DataType getOutputType(int index) const noexcept override {
    if (output_types.contains(index)) return output_types.at(index);
    return getOutput(index) != nullptr ? getOutput(index)->getType() : DataType::kFLOAT;
  }
  bool outputTypeIsSet(int index) const noexcept override { return output_types.contains(index); }
  void resetOutputType(int index) noexcept override {
    output_types.erase(index);
    graph->forget_shapes(this);
  }

 private:
  const nvinfer1::detail::LayerSettings& settings() const noexcept override {
    guarded("a layer's axis", [&] { resolved(); });
    return values;
  }
  nvinfer1::detail::LayerSettings& edit() noexcept override {
    if (node) refuse_change(*this, "came from an ONNX model, so its settings cannot be changed. Change the model");
    graph->forget_shapes(this);
    return values;
  }
  const char* text() const noexcept override { return words.c_str(); }
  void setText(const char* text) noexcept override {
    edit();
    words = text != nullptr ? text : "";
  }
};

template <class Interface>
struct LoopView final : View<Interface> {
  ILoop* getLoop() const noexcept override { return dynamic_cast<ILoop*>(this->scope); }
};

template <class Interface>
struct ConditionalView final : View<Interface> {
  IIfConditional* getConditional() const noexcept override { return dynamic_cast<IIfConditional*>(this->scope); }
};

template <class Interface>
class ViewWithOptionalInputs final : public View<Interface> {
  void dropInput(int index) noexcept override {
    std::vector<NetworkTensor*>& given = this->inputs;
    if (this->node || index >= std::ssize(given)) return;
    given[index] = nullptr;
    while (!given.empty() && given.back() == nullptr) given.pop_back();
  }
};

struct PluginV2View final : View<IPluginV2Layer> {
  IPluginV2& getPlugin() noexcept override { return plugin_v2(*plugin); }
};

struct PluginV3View final : View<IPluginV3Layer> {
  IPluginV3& getPlugin() noexcept override { return plugin_v3(*plugin); }
};

Layer* new_layer(LayerType type) {
  // clang-format off
  switch (type) {
    case LayerType::kACTIVATION: return new View<IActivationLayer>;
    case LayerType::kASSERTION: return new View<IAssertionLayer>;
    case LayerType::kATTENTION_OUTPUT: return new View<IAttention>;
    case LayerType::kCAST: return new View<ICastLayer>;
    case LayerType::kCONCATENATION: return new View<IConcatenationLayer>;
    case LayerType::kCONDITION: return new ConditionalView<IConditionLayer>;
    case LayerType::kCONDITIONAL_INPUT: return new ConditionalView<IIfConditionalInputLayer>;
    case LayerType::kCONDITIONAL_OUTPUT: return new ConditionalView<IIfConditionalOutputLayer>;
    case LayerType::kCONSTANT: return new View<IConstantLayer>;
    case LayerType::kCONVOLUTION: return new View<IConvolutionLayer>;
    case LayerType::kCUMULATIVE: return new View<ICumulativeLayer>;
    case LayerType::kDECONVOLUTION: return new View<IDeconvolutionLayer>;
    case LayerType::kDEQUANTIZE: return new View<IDequantizeLayer>;
    case LayerType::kDIST_COLLECTIVE: return new View<IDistCollectiveLayer>;
    case LayerType::kDYNAMIC_QUANTIZE: return new View<IDynamicQuantizeLayer>;
    case LayerType::kEINSUM: return new View<IEinsumLayer>;
    case LayerType::kELEMENTWISE: return new View<IElementWiseLayer>;
    case LayerType::kFILL: return new ViewWithOptionalInputs<IFillLayer>;
    case LayerType::kFULLY_CONNECTED: return new View<IFullyConnectedLayer>;
    case LayerType::kGATHER: return new View<IGatherLayer>;
    case LayerType::kGRID_SAMPLE: return new View<IGridSampleLayer>;
    case LayerType::kIDENTITY: return new View<IIdentityLayer>;
    case LayerType::kITERATOR: return new LoopView<IIteratorLayer>;
    case LayerType::kKVCACHE_UPDATE: return new View<IKVCacheUpdateLayer>;
    case LayerType::kLOOP_OUTPUT: return new LoopView<ILoopOutputLayer>;
    case LayerType::kLRN: return new View<ILRNLayer>;
    case LayerType::kMATRIX_MULTIPLY: return new View<IMatrixMultiplyLayer>;
    case LayerType::kMOE: return new View<IMoELayer>;
    case LayerType::kNMS: return new View<INMSLayer>;
    case LayerType::kNON_ZERO: return new View<INonZeroLayer>;
    case LayerType::kNORMALIZATION: return new View<INormalizationLayer>;
    case LayerType::kONE_HOT: return new View<IOneHotLayer>;
    case LayerType::kPADDING: return new View<IPaddingLayer>;
    case LayerType::kPARAMETRIC_RELU: return new View<IParametricReLULayer>;
    case LayerType::kPLUGIN_V2: return new PluginV2View;
    case LayerType::kPLUGIN_V3: return new PluginV3View;
    case LayerType::kPOOLING: return new View<IPoolingLayer>;
    case LayerType::kQUANTIZE: return new View<IQuantizeLayer>;
    case LayerType::kRAGGED_SOFTMAX: return new View<IRaggedSoftMaxLayer>;
    case LayerType::kRECURRENCE: return new LoopView<IRecurrenceLayer>;
    case LayerType::kREDUCE: return new View<IReduceLayer>;
    case LayerType::kRESIZE: return new View<IResizeLayer>;
    case LayerType::kREVERSE_SEQUENCE: return new View<IReverseSequenceLayer>;
    case LayerType::kROTARY_EMBEDDING: return new View<IRotaryEmbeddingLayer>;
    case LayerType::kSCALE: return new View<IScaleLayer>;
    case LayerType::kSCATTER: return new View<IScatterLayer>;
    case LayerType::kSELECT: return new View<ISelectLayer>;
    case LayerType::kSHAPE: return new View<IShapeLayer>;
    case LayerType::kSHUFFLE: return new ViewWithOptionalInputs<IShuffleLayer>;
    case LayerType::kSLICE: return new ViewWithOptionalInputs<ISliceLayer>;
    case LayerType::kSOFTMAX: return new View<ISoftMaxLayer>;
    case LayerType::kSQUEEZE: return new View<ISqueezeLayer>;
    case LayerType::kTOPK: return new ViewWithOptionalInputs<ITopKLayer>;
    case LayerType::kTRIP_LIMIT: return new LoopView<ITripLimitLayer>;
    case LayerType::kUNARY: return new View<IUnaryLayer>;
    case LayerType::kUNSQUEEZE: return new View<IUnsqueezeLayer>;
    default: return new View<ILayer>;
  }
  // clang-format on
}

}  // namespace

Layer& Graph::add_layer(LayerType type, std::vector<NetworkTensor*> operands) {
  Layer& layer = *layers.emplace_back(std::unique_ptr<Layer>(new_layer(type)));
  layer.graph = this;
  layer.type = type;
  layer.name = fmt::format("(Unnamed Layer {})", layers.size() - 1);
  layer.inputs = std::move(operands);
  return layer;
}

}  // namespace ingot::nv
