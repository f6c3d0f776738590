// Networks, and the ONNX parser.
#include <nanobind/stl/filesystem.h>

#include "plugins.h"

namespace ingot::python {
namespace {

using Network = INetworkDefinition;
using Tensors = std::vector<ITensor*>;
using Path = std::optional<std::filesystem::path>;

int count(const Tensors& tensors) { return static_cast<int>(tensors.size()); }
const char* text_or_null(const Path& path) { return path ? path->c_str() : nullptr; }

void add_structure(Class<Network>& type) {
  type.property("name", INGOT_BOTH(Name))
      .property("flags", INGOT_GET(Flags))
      .property("builder", INGOT_GET(Builder))
      .property("num_layers", INGOT_GET(NbLayers))
      .property("num_inputs", INGOT_GET(NbInputs))
      .property("num_outputs", INGOT_GET(NbOutputs))

      .property("has_implicit_batch_dimension", &Network::hasImplicitBatchDimension)
      .method("__len__", &Network::getNbLayers)
      .method("__getitem__",
              [](Network& self, int index) { return self.getLayer(checked_index(index, self.getNbLayers())); })
      .method("get_flag", &Network::getFlag, "flag"_a)
      .method("get_layer", &Network::getLayer, "index"_a)
      .method("get_input", &Network::getInput, "index"_a)
      .method("get_output", &Network::getOutput, "index"_a)
      .method("add_input", &Network::addInput, "name"_a, "dtype"_a, "shape"_a)
      .method("mark_output", &Network::markOutput, "tensor"_a)
      .method("unmark_output", &Network::unmarkOutput, "tensor"_a)
      .method("mark_output_for_shapes", &Network::markOutputForShapes, "tensor"_a)
      .method("unmark_output_for_shapes", &Network::unmarkOutputForShapes, "tensor"_a)
      .method("remove_tensor", &Network::removeTensor, "tensor"_a)
      .method("mark_debug", &Network::markDebug, "tensor"_a)
      .method("unmark_debug", &Network::unmarkDebug, "tensor"_a)
      .method("is_debug_tensor", &Network::isDebugTensor, "tensor"_a)
      .method("mark_unfused_tensors_as_debug_tensors", &Network::markUnfusedTensorsAsDebugTensors)
      .method("unmark_unfused_tensors_as_debug_tensors", &Network::unmarkUnfusedTensorsAsDebugTensors)
      .method("set_weights_name", &Network::setWeightsName, "weights"_a, "name"_a)
      .method("mark_weights_refittable", &Network::markWeightsRefittable, "name"_a)
      .method("unmark_weights_refittable", &Network::unmarkWeightsRefittable, "name"_a)
      .method("are_weights_marked_refittable", &Network::areWeightsMarkedRefittable, "name"_a);
}

void add_layers_with_weights(Class<Network>& type) {
  type.method("add_constant", &Network::addConstant, "shape"_a, "weights"_a, nb::keep_alive<1, 3>())
      .method("add_convolution_nd", &Network::addConvolutionNd, "input"_a, "num_output_maps"_a, "kernel_shape"_a,
              "kernel"_a, "bias"_a = nb::none(), nb::keep_alive<1, 5>(), nb::keep_alive<1, 6>())
      .method("add_deconvolution_nd", &Network::addDeconvolutionNd, "input"_a, "num_output_maps"_a, "kernel_shape"_a,
              "kernel"_a, "bias"_a = nb::none(), nb::keep_alive<1, 5>(), nb::keep_alive<1, 6>())
      .method("add_scale", &Network::addScale, "input"_a, "mode"_a, "shift"_a = nb::none(), "scale"_a = nb::none(),
              "power"_a = nb::none(), nb::keep_alive<1, 4>(), nb::keep_alive<1, 5>(), nb::keep_alive<1, 6>())
      .method("add_scale_nd", &Network::addScaleNd, "input"_a, "mode"_a, "shift"_a = nb::none(), "scale"_a = nb::none(),
              "power"_a = nb::none(), "channel_axis"_a = 1, nb::keep_alive<1, 4>(), nb::keep_alive<1, 5>(),
              nb::keep_alive<1, 6>());
}

void add_plain_layers(Class<Network>& type) {
  type.method("add_activation", &Network::addActivation, "input"_a, "type"_a)
      .method("add_assertion", &Network::addAssertion, "condition"_a, "message"_a)
      .method("add_attention", &Network::addAttention, "query"_a, "key"_a, "value"_a, "norm_op"_a, "causal"_a)
      .method("add_cast", &Network::addCast, "input"_a, "to_type"_a)
      .method("add_cumulative", &Network::addCumulative, "input"_a, "axis"_a, "op"_a, "exclusive"_a, "reverse"_a)
      .method("add_dequantize", &Network::addDequantize, "input"_a, "scale"_a, "output_type"_a = DataType::kFLOAT)
      .method("add_dynamic_quantize", &Network::addDynamicQuantize, "input"_a, "axis"_a, "block_size"_a,
              "output_type"_a, "scale_type"_a)
      .method("add_elementwise", &Network::addElementWise, "input1"_a, "input2"_a, "op"_a)
      .method("add_fill", &Network::addFill, "shape"_a, "op"_a, "output_type"_a = DataType::kFLOAT)
      .method("add_gather", &Network::addGather, "input"_a, "indices"_a, "axis"_a)
      .method("add_gather_v2", &Network::addGatherV2, "input"_a, "indices"_a, "mode"_a)
      .method("add_grid_sample", &Network::addGridSample, "input"_a, "grid"_a)
      .method("add_identity", &Network::addIdentity, "input"_a)
      .method("add_if_conditional", &Network::addIfConditional)
      .method("add_kv_cache_update", &Network::addKVCacheUpdate, "cache"_a, "update"_a, "write_indices"_a,
              "cache_mode"_a)
      .method("add_loop", &Network::addLoop)
      .method("add_lrn", &Network::addLRN, "input"_a, "window"_a, "alpha"_a, "beta"_a, "k"_a)
      .method("add_matrix_multiply", &Network::addMatrixMultiply, "input0"_a, "op0"_a, "input1"_a, "op1"_a)
      .method("add_nms", &Network::addNMS, "boxes"_a, "scores"_a, "max_output_boxes_per_class"_a,
              "indices_type"_a = DataType::kINT32)
      .method("add_non_zero", &Network::addNonZero, "input"_a, "indices_type"_a = DataType::kINT32)
      .method("add_normalization", &Network::addNormalization, "input"_a, "scale"_a, "bias"_a, "axesMask"_a)
      .method("add_normalization_v2", &Network::addNormalizationV2, "input"_a, "scale"_a, "bias"_a, "axesMask"_a)
      .method("add_one_hot", &Network::addOneHot, "indices"_a, "values"_a, "depth"_a, "axis"_a)
      .method("add_padding_nd", &Network::addPaddingNd, "input"_a, "pre_padding"_a, "post_padding"_a)
      .method("add_parametric_relu", &Network::addParametricReLU, "input"_a, "slopes"_a)
      .method("add_pooling_nd", &Network::addPoolingNd, "input"_a, "type"_a, "window_size"_a)
      .method("add_quantize", &Network::addQuantize, "input"_a, "scale"_a, "output_type"_a = DataType::kINT8)
      .method("add_ragged_softmax", &Network::addRaggedSoftMax, "input"_a, "bounds"_a)
      .method("add_reduce", &Network::addReduce, "input"_a, "op"_a, "axes"_a, "keep_dims"_a)
      .method("add_resize", &Network::addResize, "input"_a)
      .method("add_reverse_sequence", &Network::addReverseSequence, "input"_a, "sequence_lens"_a)
      .method("add_rotary_embedding", &Network::addRotaryEmbedding, "input"_a, "cos_cache"_a, "sin_cache"_a,
              "interleaved"_a, "rotary_embedding_dim"_a)
      .method("add_scatter", &Network::addScatter, "data"_a, "indices"_a, "updates"_a, "mode"_a)
      .method("add_select", &Network::addSelect, "condition"_a, "then_input"_a, "else_input"_a)
      .method("add_shape", &Network::addShape, "input"_a)
      .method("add_shuffle", &Network::addShuffle, "input"_a)
      .method("add_slice", &Network::addSlice, "input"_a, "start"_a, "shape"_a, "stride"_a)
      .method("add_softmax", &Network::addSoftMax, "input"_a)
      .method("add_squeeze", &Network::addSqueeze, "input"_a, "axes"_a)
      .method("add_unary", &Network::addUnary, "input"_a, "op"_a)
      .method("add_unsqueeze", &Network::addUnsqueeze, "input"_a, "axes"_a)
      .method("add_topk", nb::overload_cast<ITensor&, TopKOperation, int, std::uint32_t, DataType>(&Network::addTopK),
              "input"_a, "op"_a, "k"_a, "axes"_a, "indices_type"_a = DataType::kINT32);
}

void add_layers_of_lists(Class<Network>& type) {
  const auto concatenation = [](Network& self, const Tensors& x) { return self.addConcatenation(x.data(), count(x)); };
  const auto einsum = [](Network& self, const Tensors& x, const char* equation) {
    return self.addEinsum(x.data(), count(x), equation);
  };
  const auto plugin_v2 = [](Network& self, const Tensors& x, nb::handle plugin) {
    return without_gil([&, native = plugin_v2_of(plugin)] { return self.addPluginV2(x.data(), count(x), *native); });
  };
  const auto plugin_v3 = [](Network& self, const Tensors& x, const Tensors& shapes, nb::handle plugin) {
    return without_gil([&, native = plugin_v3_of(plugin)] {
      return self.addPluginV3(x.data(), count(x), shapes.data(), count(shapes), *native);
    });
  };
  // What an operator of tensorrt.plugin gives is a function for the arguments of add_plugin_v3.
  const auto plugin = [plugin_v3](Network& self, const nb::object& call, bool aot) {
    const nb::object arguments = nb::isinstance<nb::callable>(call) ? call(aot) : call;
    return plugin_v3(self, nb::cast<Tensors>(arguments[0]), nb::cast<Tensors>(arguments[1]), arguments[2]);
  };
  type.method("add_concatenation", concatenation, "inputs"_a)
      .method("add_einsum", einsum, "inputs"_a, "equation"_a)
      .with_gil("add_plugin", plugin, "func"_a, "aot"_a = false)
      .with_gil("add_plugin_v2", plugin_v2, "inputs"_a, "plugin"_a)
      .with_gil("add_plugin_v3", plugin_v3, "inputs"_a, "shape_inputs"_a, "plugin"_a);
}

/// A copy, since the parser's own go when it clears them.
struct ParserError {
  nvonnxparser::ErrorCode code;
  std::string description, node_name, node_operator;
  int node;
};

void define_parser_error(nb::module_& module) {
  const auto describe = [](const ParserError& error) { return error.description; };
  nb::class_<ParserError>(module, "ParserError")
      .def("__str__", describe)
      .def("__repr__", describe)
      .def("desc", describe)
      .def("code", [](const ParserError& error) { return error.code; })
      .def("node", [](const ParserError& error) { return error.node; })
      .def("node_name", [](const ParserError& error) { return error.node_name; })
      .def("node_operator", [](const ParserError& error) { return error.node_operator; })
      .def("file", [](const ParserError& /*error*/) { return ""; })
      .def("func", [](const ParserError& /*error*/) { return ""; })
      .def("line", [](const ParserError& /*error*/) { return 0; })
      .def("local_function_stack", [](const ParserError& /*error*/) { return std::vector<std::string>(); })
      .def("local_function_stack_size", [](const ParserError& /*error*/) { return 0; });
}

/// Binds a function of (bytes, size, path).
template <class Reader>
void add_reading(Class<Reader>& type, const char* name, auto function) {
  const auto read = [function](Reader& self, Bytes model, const Path& path) {
    return (self.*function)(model.data(), model.size(), text_or_null(path));
  };
  type.method(name, read, "model"_a, "path"_a = nb::none());
}

template <class Reader>
Class<Reader>& as_model_reader(Class<Reader>& type) {
  const auto error = [](Reader& self, int index) {
    const nvonnxparser::IParserError* found = self.getError(checked_index(index, self.getNbErrors()));
    return ParserError{found->code(), found->desc(), found->nodeName(), found->nodeOperator(), found->node()};
  };
  const auto initializer = [](Reader& self, const char* name, Address data, std::size_t size) {
    return self.loadInitializer(name, data, size);
  };
  add_reading(type, "load_model_proto", &Reader::loadModelProto);
  return type.property("num_errors", INGOT_GET(NbErrors))
      .method("get_error", error, "index"_a)
      .method("clear_errors", &Reader::clearErrors)
      .method("load_initializer", initializer, "name"_a, "data"_a, "size"_a)
      .usable_in_with();
}

void define_parser(nb::module_& module) {
  using nvonnxparser::IParser;
  const auto make = [](Network& network, nb::handle logger) {
    return constructed(
        [&network, &native = logger_for(logger)] { return nvonnxparser::createParser(network, native); });
  };
  const auto subgraph = [](IParser& self, int index) {
    std::int64_t length = 0;
    const std::int64_t* nodes = self.getSubgraphNodes(index, length);
    return std::vector(nodes, nodes + length);
  };
  const auto supports = [](IParser& self, Bytes model, const Path& path) {
    SubGraphCollection_t subgraphs;
    const bool is_whole = self.supportsModel(model.data(), model.size(), subgraphs, text_or_null(path));
    return std::pair(is_whole, subgraphs);
  };
  Class<IParser> parser(module, "OnnxParser");
  parser.def(nb::new_(make), "network"_a, "logger"_a, nb::keep_alive<0, 2>());
  add_reading(parser, "parse", &IParser::parse);
  add_reading(parser, "parse_with_weight_descriptors", &IParser::parse);
  add_reading(parser, "supports_model_v2", &IParser::supportsModelV2);
  as_model_reader(parser)
      .property("flags", INGOT_BOTH(Flags))
      .property("num_subgraphs", INGOT_GET(NbSubgraphs))
      .method(
          "parse_from_file", [](IParser& self, const Path& file) { return self.parseFromFile(text_or_null(file), 0); },
          "model"_a)
      .method("supports_model", supports, "model"_a, "path"_a = nb::none())
      .method("get_subgraph_nodes", subgraph, "index"_a)
      .method("get_used_vc_plugin_libraries", [](IParser& /*self*/) { return std::vector<std::string>(); })
      .method("parse_model_proto", &IParser::parseModelProto)
      .method("supports_operator", &IParser::supportsOperator, "op_name"_a)
      .method("is_subgraph_supported", &IParser::isSubgraphSupported, "index"_a)
      .method("get_layer_output_tensor", &IParser::getLayerOutputTensor, "name"_a, "i"_a)
      .method("set_builder_config", &IParser::setBuilderConfig, "builder_config"_a)
      .method("set_flag", &IParser::setFlag, "flag"_a)
      .method("clear_flag", &IParser::clearFlag, "flag"_a)
      .method("get_flag", &IParser::getFlag, "flag"_a);
}

void define_parser_refitter(nb::module_& module) {
  using nvonnxparser::IParserRefitter;
  const auto make = [](IRefitter& refitter, nb::handle logger) {
    return constructed(
        [&refitter, &native = logger_for(logger)] { return nvonnxparser::createParserRefitter(refitter, native); });
  };
  Class<IParserRefitter> type(module, "OnnxParserRefitter");
  type.def(nb::new_(make), "refitter"_a, "logger"_a);
  add_reading(type, "refit_from_bytes", &IParserRefitter::refitFromBytes);
  as_model_reader(type)
      .method(
          "refit_from_file",
          [](IParserRefitter& self, const Path& file) { return self.refitFromFile(text_or_null(file)); }, "model"_a)
      .method("refit_model_proto", &IParserRefitter::refitModelProto);
}

}  // namespace

void define_network(nb::module_& module) {
  Class<Network> type = reporting(Class<Network>(module, "INetworkDefinition", nb::dynamic_attr()));
  add_structure(type);
  add_layers_with_weights(type);
  add_plain_layers(type);
  add_layers_of_lists(type);
  define_parser_error(module);
  define_parser(module);
  define_parser_refitter(module);
  module.def("get_nv_onnx_parser_version", getNvOnnxParserVersion);
}

}  // namespace ingot::python
