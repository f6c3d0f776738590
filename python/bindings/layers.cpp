// Tensors, layers, loops and conditionals.
#include <nanobind/stl/variant.h>

#include "plugins.h"

namespace ingot::python {
namespace {

/// A layer does not copy its weights, so its network keeps them.
template <class Layer>
void add_weights(Class<Layer, ILayer>& type, const char* name, auto get, auto set) {
  type.def_prop_rw(
      name, [get](Layer& layer) { return get(layer); },
      [set](Layer& layer, nb::handle given) {
        const nb::object weights = python_value("weights_of")(given);
        Class<INetworkDefinition>::store_of(layer.getNetwork())[nb::str("_weights {}").format(weights.attr("ptr"))] =
            weights;
        without_gil([&, native = nb::cast<Weights>(weights)] { set(layer, native); });
      });
}

template <class Layer>
Class<Layer, ILayer>& with_window(Class<Layer, ILayer>& type) {
  return type.property("pre_padding", INGOT_BOTH(PrePadding))
      .property("post_padding", INGOT_BOTH(PostPadding))
      .property("padding_mode", INGOT_BOTH(PaddingMode))
      .property("stride_nd", INGOT_BOTH(StrideNd))
      .property("padding_nd", INGOT_BOTH(PaddingNd));
}

template <class Layer>
void define_filter(nb::module_& module, const char* name) {
  Class<Layer, ILayer> type(module, name);
  with_window(type)
      .property("num_output_maps", INGOT_BOTH(NbOutputMaps))
      .property("num_groups", INGOT_BOTH(NbGroups))
      .property("kernel_size_nd", INGOT_BOTH(KernelSizeNd))
      .property("dilation_nd", INGOT_BOTH(DilationNd));
  add_weights(type, "kernel", INGOT_BOTH(KernelWeights));
  add_weights(type, "bias", INGOT_BOTH(BiasWeights));
}

void define_tensor(nb::module_& module) {
  using Range = std::optional<std::pair<float, float>>;
  Class<ITensor>(module, "ITensor")
      .property("name", INGOT_BOTH(Name))
      .property("shape", INGOT_BOTH(Dimensions))
      .property("dtype", INGOT_BOTH(Type))
      .property("location", INGOT_BOTH(Location))
      .property("allowed_formats", INGOT_BOTH(AllowedFormats))
      .property("broadcast_across_batch", INGOT_BOTH(BroadcastAcrossBatch))

      .property("is_network_input", &ITensor::isNetworkInput)
      .property("is_network_output", &ITensor::isNetworkOutput)
      .property("is_shape_tensor", &ITensor::isShapeTensor)
      .property("is_execution_tensor", &ITensor::isExecutionTensor)
      .property(
          "dynamic_range",
          [](ITensor& x) {
            return x.dynamicRangeIsSet() ? Range({x.getDynamicRangeMin(), x.getDynamicRangeMax()}) : Range();
          },
          [](ITensor& x, Range range) {
            range ? void(x.setDynamicRange(range->first, range->second)) : x.resetDynamicRange();
          })
      .method("set_dynamic_range", &ITensor::setDynamicRange, "min"_a, "max"_a)
      .method("reset_dynamic_range", &ITensor::resetDynamicRange)
      .method("set_dimension_name", &ITensor::setDimensionName, "index"_a, "name"_a)
      .method("get_dimension_name", &ITensor::getDimensionName, "index"_a);
}

void define_base(nb::module_& module) {
  Class<ILayer>(module, "ILayer")
      .property("name", INGOT_BOTH(Name))
      .property("metadata", INGOT_BOTH(Metadata))
      .property("precision", INGOT_BOTH(Precision))
      .property("num_ranks", INGOT_BOTH(NbRanks))
      .property("type", INGOT_GET(Type))
      .property("num_inputs", INGOT_GET(NbInputs))
      .property("num_outputs", INGOT_GET(NbOutputs))

      .property("precision_is_set", &ILayer::precisionIsSet)
      .method("get_input", &ILayer::getInput, "index"_a)
      .method("set_input", &ILayer::setInput, "index"_a, "tensor"_a)
      .method("get_output", &ILayer::getOutput, "index"_a)
      .method("reset_precision", &ILayer::resetPrecision)
      .method("set_output_type", &ILayer::setOutputType, "index"_a, "dtype"_a)
      .method("get_output_type", &ILayer::getOutputType, "index"_a)
      .method("output_type_is_set", &ILayer::outputTypeIsSet, "index"_a)
      .method("reset_output_type", &ILayer::resetOutputType, "index"_a);
}

void define_layers_with_weights(nb::module_& module) {
  define_filter<IConvolutionLayer>(module, "IConvolutionLayer");
  define_filter<IDeconvolutionLayer>(module, "IDeconvolutionLayer");
  Class<IConstantLayer, ILayer> constant(module, "IConstantLayer");
  add_weights(constant.property("shape", INGOT_BOTH(Dimensions)), "weights", INGOT_BOTH(Weights));
  Class<IScaleLayer, ILayer> scale(module, "IScaleLayer");
  scale.property("mode", INGOT_BOTH(Mode)).property("channel_axis", INGOT_BOTH(ChannelAxis));
  add_weights(scale, "shift", INGOT_BOTH(Shift));
  add_weights(scale, "scale", INGOT_BOTH(Scale));
  add_weights(scale, "power", INGOT_BOTH(Power));
}

void define_plain_layers(nb::module_& module) {
  Class<IActivationLayer, ILayer>(module, "IActivationLayer")
      .property("type", INGOT_BOTH(ActivationType))
      .property("alpha", INGOT_BOTH(Alpha))
      .property("beta", INGOT_BOTH(Beta));
  Class<IAssertionLayer, ILayer>(module, "IAssertionLayer").property("message", INGOT_BOTH(Message));
  Class<ICastLayer, ILayer>(module, "ICastLayer").property("to_type", INGOT_BOTH(ToType));
  Class<IConcatenationLayer, ILayer>(module, "IConcatenationLayer").property("axis", INGOT_BOTH(Axis));
  Class<ICumulativeLayer, ILayer>(module, "ICumulativeLayer")
      .property("op", INGOT_BOTH(Operation))
      .property("exclusive", INGOT_BOTH(Exclusive))
      .property("reverse", INGOT_BOTH(Reverse));
  Class<IDequantizeLayer, ILayer>(module, "IDequantizeLayer")
      .property("axis", INGOT_BOTH(Axis))
      .property("to_type", INGOT_BOTH(ToType))
      .property("block_shape", INGOT_BOTH(BlockShape));
  Class<IDynamicQuantizeLayer, ILayer>(module, "IDynamicQuantizeLayer")
      .property("axis", INGOT_BOTH(Axis))
      .property("to_type", INGOT_BOTH(ToType))
      .property("scale_type", INGOT_BOTH(ScaleType))
      .property("block_size", INGOT_BOTH(BlockSize));
  Class<IEinsumLayer, ILayer>(module, "IEinsumLayer").property("equation", INGOT_BOTH(Equation));
  Class<IElementWiseLayer, ILayer>(module, "IElementWiseLayer").property("op", INGOT_BOTH(Operation));
  Class<IGatherLayer, ILayer>(module, "IGatherLayer")
      .property("axis", INGOT_BOTH(GatherAxis))
      .property("mode", INGOT_BOTH(Mode))
      .property("num_elementwise_dims", INGOT_BOTH(NbElementWiseDims));
  Class<IGridSampleLayer, ILayer>(module, "IGridSampleLayer")
      .property("interpolation_mode", INGOT_BOTH(InterpolationMode))
      .property("align_corners", INGOT_BOTH(AlignCorners))
      .property("sample_mode", INGOT_BOTH(SampleMode));
  define_bare<IIdentityLayer, ILayer>(module, "IIdentityLayer");
  Class<IKVCacheUpdateLayer, ILayer>(module, "IKVCacheUpdateLayer").property("cache_mode", INGOT_BOTH(CacheMode));
  Class<ILRNLayer, ILayer>(module, "ILRNLayer")
      .property("window_size", INGOT_BOTH(WindowSize))
      .property("alpha", INGOT_BOTH(Alpha))
      .property("beta", INGOT_BOTH(Beta))
      .property("k", INGOT_BOTH(K));
  Class<INMSLayer, ILayer>(module, "INMSLayer")
      .property("bounding_box_format", INGOT_BOTH(BoundingBoxFormat))
      .property("topk_box_limit", INGOT_BOTH(TopKBoxLimit))
      .property("indices_type", INGOT_BOTH(IndicesType));
  Class<INonZeroLayer, ILayer>(module, "INonZeroLayer").property("indices_type", INGOT_BOTH(IndicesType));
  Class<INormalizationLayer, ILayer>(module, "INormalizationLayer")
      .property("epsilon", INGOT_BOTH(Epsilon))
      .property("axes", INGOT_BOTH(Axes))
      .property("num_groups", INGOT_BOTH(NbGroups))
      .property("compute_precision", INGOT_BOTH(ComputePrecision));
  Class<IOneHotLayer, ILayer>(module, "IOneHotLayer").property("axis", INGOT_BOTH(Axis));
  Class<IPaddingLayer, ILayer>(module, "IPaddingLayer")
      .property("pre_padding_nd", INGOT_BOTH(PrePaddingNd))
      .property("post_padding_nd", INGOT_BOTH(PostPaddingNd));
  define_bare<IParametricReLULayer, ILayer>(module, "IParametricReLULayer");
  Class<IQuantizeLayer, ILayer>(module, "IQuantizeLayer")
      .property("axis", INGOT_BOTH(Axis))
      .property("to_type", INGOT_BOTH(ToType))
      .property("block_shape", INGOT_BOTH(BlockShape));
  define_bare<IRaggedSoftMaxLayer, ILayer>(module, "IRaggedSoftMaxLayer");
  Class<IReduceLayer, ILayer>(module, "IReduceLayer")
      .property("op", INGOT_BOTH(Operation))
      .property("axes", INGOT_BOTH(ReduceAxes))
      .property("keep_dims", INGOT_BOTH(KeepDimensions));
  Class<IReverseSequenceLayer, ILayer>(module, "IReverseSequenceLayer")
      .property("batch_axis", INGOT_BOTH(BatchAxis))
      .property("sequence_axis", INGOT_BOTH(SequenceAxis));
  Class<IRotaryEmbeddingLayer, ILayer>(module, "IRotaryEmbeddingLayer")
      .property("interleaved", INGOT_BOTH(Interleaved))
      .property("rotary_embedding_dim", INGOT_BOTH(RotaryEmbeddingDim));
  Class<IScatterLayer, ILayer>(module, "IScatterLayer")
      .property("axis", INGOT_BOTH(Axis))
      .property("mode", INGOT_BOTH(Mode));
  define_bare<ISelectLayer, ILayer>(module, "ISelectLayer");
  define_bare<IShapeLayer, ILayer>(module, "IShapeLayer");
  Class<IShuffleLayer, ILayer>(module, "IShuffleLayer")
      .property("first_transpose", INGOT_BOTH(FirstTranspose))
      .property("reshape_dims", INGOT_BOTH(ReshapeDimensions))
      .property("second_transpose", INGOT_BOTH(SecondTranspose))
      .property("zero_is_placeholder", INGOT_BOTH(ZeroIsPlaceholder));
  Class<ISliceLayer, ILayer>(module, "ISliceLayer")
      .property("start", INGOT_BOTH(Start))
      .property("shape", INGOT_BOTH(Size))
      .property("stride", INGOT_BOTH(Stride))
      .property("mode", INGOT_BOTH(Mode))
      .property("axes", INGOT_BOTH(Axes));
  Class<ISoftMaxLayer, ILayer>(module, "ISoftMaxLayer").property("axes", INGOT_BOTH(Axes));
  define_bare<ISqueezeLayer, ILayer>(module, "ISqueezeLayer");
  Class<ITopKLayer, ILayer>(module, "ITopKLayer")
      .property("op", INGOT_BOTH(Operation))
      .property("k", INGOT_BOTH(K))
      .property("axes", INGOT_BOTH(ReduceAxes))
      .property("indices_type", INGOT_BOTH(IndicesType));
  Class<IUnaryLayer, ILayer>(module, "IUnaryLayer").property("op", INGOT_BOTH(Operation));
  define_bare<IUnsqueezeLayer, ILayer>(module, "IUnsqueezeLayer");
}

std::vector<float> scales_of(IResizeLayer& layer) {
  std::vector<float> scales(std::max(layer.getScales(0, nullptr), 0));
  layer.getScales(static_cast<int>(scales.size()), scales.data());
  return scales;
}

/// An integer is kept as one only in a fill of INT64, since a double holds every other.
using FillNumber = std::variant<std::int64_t, double>;

void set_fill(IFillLayer& fill, FillNumber number, auto set_integer, auto set_real) {
  const auto as = [&]<class T>(T) { return std::visit([](auto given) { return static_cast<T>(given); }, number); };
  fill.getToType() == DataType::kINT64 ? (fill.*set_integer)(as(std::int64_t{})) : (fill.*set_real)(as(0.0));
}

void define_special_layers(nb::module_& module) {
  Class<IPoolingLayer, ILayer> pooling(module, "IPoolingLayer");
  with_window(pooling)
      .property("type", INGOT_BOTH(PoolingType))
      .property("window_size_nd", INGOT_BOTH(WindowSizeNd))
      .property("blend_factor", INGOT_BOTH(BlendFactor))
      .property("average_count_excludes_padding", INGOT_BOTH(AverageCountExcludesPadding));
  Class<IResizeLayer, ILayer>(module, "IResizeLayer")
      .property("shape", INGOT_BOTH(OutputDimensions))
      .property("resize_mode", INGOT_BOTH(ResizeMode))
      .property("coordinate_transformation", INGOT_BOTH(CoordinateTransformation))
      .property("selector_for_single_pixel", INGOT_BOTH(SelectorForSinglePixel))
      .property("nearest_rounding", INGOT_BOTH(NearestRounding))
      .property("exclude_outside", INGOT_BOTH(ExcludeOutside))
      .property("cubic_coeff", INGOT_BOTH(CubicCoeff))

      .property("scales", scales_of, [](IResizeLayer& layer, const std::vector<float>& scales) {
        layer.setScales(scales.data(), static_cast<int>(scales.size()));
      });
  Class<IMatrixMultiplyLayer, ILayer> product(module, "IMatrixMultiplyLayer");
  for (const int side : {0, 1}) {
    product.property(
        side == 0 ? "op0" : "op1", [side](auto& layer) { return layer.getOperation(side); },
        [side](auto& layer, MatrixOperation op) { layer.setOperation(side, op); });
  }
  Class<IFillLayer, ILayer>(module, "IFillLayer")
      .property("shape", INGOT_BOTH(Dimensions))
      .property("operation", INGOT_BOTH(Operation))
      .property("to_type", INGOT_BOTH(ToType))

      .property(
          "alpha",
          [](IFillLayer& fill) { return fill.isAlphaBetaInt64() ? FillNumber(fill.getAlphaInt64()) : fill.getAlpha(); },
          [](IFillLayer& fill, FillNumber alpha) {
            set_fill(fill, alpha, &IFillLayer::setAlphaInt64, &IFillLayer::setAlpha);
          })
      .property(
          "beta",
          [](IFillLayer& fill) { return fill.isAlphaBetaInt64() ? FillNumber(fill.getBetaInt64()) : fill.getBeta(); },
          [](IFillLayer& fill, FillNumber beta) {
            set_fill(fill, beta, &IFillLayer::setBetaInt64, &IFillLayer::setBeta);
          })
      .method("is_alpha_beta_int64", &IFillLayer::isAlphaBetaInt64);
  Class<IAttention, ILayer>(module, "IAttention")
      .property("norm_op", INGOT_BOTH(NormalizationOperation))
      .property("causal", INGOT_BOTH(Causal))
      .property("decomposable", INGOT_BOTH(Decomposable))
      .property("normalization_quantize_to_type", INGOT_BOTH(NormalizationQuantizeToType))

      .property("mask", INGOT_GET(Mask), [](IAttention& layer, ITensor* mask) { layer.setMask(*mask); })
      .property("normalization_quantize_scale", INGOT_GET(NormalizationQuantizeScale),
                [](IAttention& layer, ITensor* scale) { layer.setNormalizationQuantizeScale(*scale); });
  Class<IPluginV2Layer, ILayer>(module, "IPluginV2Layer").def_prop_ro("plugin", [](IPluginV2Layer& layer) {
    return object_of(&layer.getPlugin());
  });
  Class<IPluginV3Layer, ILayer>(module, "IPluginV3Layer").def_prop_ro("plugin", [](IPluginV3Layer& layer) {
    return object_of(&layer.getPlugin());
  });
}

void define_control_flow(nb::module_& module) {
  Class<ILoopBoundaryLayer, ILayer>(module, "ILoopBoundaryLayer").property("loop", INGOT_GET(Loop));
  define_bare<IRecurrenceLayer, ILoopBoundaryLayer>(module, "IRecurrenceLayer");
  Class<ITripLimitLayer, ILoopBoundaryLayer>(module, "ITripLimitLayer").property("kind", INGOT_GET(TripLimit));
  Class<IIteratorLayer, ILoopBoundaryLayer>(module, "IIteratorLayer")
      .property("axis", INGOT_BOTH(Axis))
      .property("reverse", INGOT_BOTH(Reverse));
  Class<ILoopOutputLayer, ILoopBoundaryLayer>(module, "ILoopOutputLayer")
      .property("axis", INGOT_BOTH(Axis))
      .property("kind", INGOT_GET(LoopOutput));
  Class<IIfConditionalBoundaryLayer, ILayer>(module, "IIfConditionalBoundaryLayer")
      .property("conditional", INGOT_GET(Conditional));
  define_bare<IConditionLayer, IIfConditionalBoundaryLayer>(module, "IConditionLayer");
  define_bare<IIfConditionalInputLayer, IIfConditionalBoundaryLayer>(module, "IIfConditionalInputLayer");
  define_bare<IIfConditionalOutputLayer, IIfConditionalBoundaryLayer>(module, "IIfConditionalOutputLayer");
  Class<ILoop>(module, "ILoop")
      .property("name", INGOT_BOTH(Name))
      .method("add_recurrence", &ILoop::addRecurrence, "initial_value"_a)
      .method("add_trip_limit", &ILoop::addTripLimit, "tensor"_a, "kind"_a)
      .method("add_iterator", &ILoop::addIterator, "tensor"_a, "axis"_a = 0, "reverse"_a = false)
      .method("add_loop_output", &ILoop::addLoopOutput, "tensor"_a, "kind"_a, "axis"_a = 0);
  Class<IIfConditional>(module, "IIfConditional")
      .property("name", INGOT_BOTH(Name))
      .method("set_condition", &IIfConditional::setCondition, "condition"_a)
      .method("add_input", &IIfConditional::addInput, "input"_a)
      .method("add_output", &IIfConditional::addOutput, "true_subgraph_output"_a, "false_subgraph_output"_a);
}

}  // namespace

void define_layers(nb::module_& module) {
  define_tensor(module);
  define_base(module);
  define_layers_with_weights(module);
  define_plain_layers(module);
  define_special_layers(module);
  define_control_flow(module);
}

}  // namespace ingot::python
