#include "onnx/import.h"

#include <algorithm>
#include <set>

#include "onnx/ops/common.h"
#include "onnx/rule/element_types.h"
#include "onnx/rule/limits.h"
#include "onnx/translator.h"

namespace ingot {
namespace {

using namespace importer;  // NOLINT(google-build-using-namespace)

struct DeclaredInput {
  TensorInfo info;
  std::vector<std::string> dimension_names;
};

DeclaredInput declare(const onnx::ValueInfoProto& input) {
  if (!input.type().has_tensor_type()) unsupported("only tensors can be inputs, not sequences, maps or optionals");
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  DeclaredInput declared{{input.name(), element_type(type.elem_type())}};
  if (!type.has_shape()) unsupported("it has no shape: declare one, with names for the dynamic dimensions");
  if (type.shape().dim_size() > kMaxRank) unsupported("its rank is over the limit of {}", kMaxRank);
  for (const auto& dimension : type.shape().dim()) {
    declared.info.shape.push_back(dimension.has_dim_value() ? std::max<std::int64_t>(dimension.dim_value(), -1) : -1);
    declared.dimension_names.push_back(dimension.dim_param());
  }
  return declared;
}

std::vector<DeclaredInput> declared_inputs(const onnx::GraphProto& graph) {
  std::set<std::string_view> initialisers, names;
  for (const auto& weights : graph.initializer()) initialisers.insert(weights.name());
  for (const auto& weights : graph.sparse_initializer()) initialisers.insert(weights.values().name());
  std::vector<DeclaredInput> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (initialisers.contains(input.name())) continue;
    try {
      if (!names.insert(input.name()).second) invalid("it is declared twice");
      inputs.push_back(declare(input));
    } catch (const Error& error) {
      fail(error.code(), "input '{}': {}", input.name(), error.what());
    }
  }
  return inputs;
}

/// The dimension names that promise equal sizes. Exporters also use a name just to say "dynamic", as in an image of
/// [batch, 3, size, size] that need not be square, so a name counts only where it ties one input to another.
std::set<std::string> shared_names(const std::vector<DeclaredInput>& inputs) {
  std::set<std::string> seen, shared;
  for (const DeclaredInput& input : inputs) {
    for (const std::string& name : input.dimension_names) {
      if (seen.contains(name)) shared.insert(name);
    }
    seen.insert(input.dimension_names.begin(), input.dimension_names.end());
  }
  for (const char* placeholder : {"", "?", "*", "-1", "None", "none", "unk", "unknown", "dynamic"}) {
    shared.erase(placeholder);
  }
  return shared;
}

DType io_type(const std::map<std::string, DType>& io_types, const std::string& name, DType declared) {
  const DType wanted = io_types.contains(name) ? io_types.at(name) : declared;
  return wanted == DType::i8 && is_float(declared) ? declared : wanted;
}

/// Of the QuantizeLinear that reads an input, or of the DequantizeLinear that writes an output.
std::optional<QuantisationInfo::Codes> own_codes(const onnx::GraphProto& graph, ValueId port, Region& region,
                                                 const std::map<std::string, ValueId>& tensors) {
  const auto value_of = [&](const std::string& name) { return Value{&region.builder(), tensors.at(name)}; };
  const auto source_of = [](Value value) {
    while (is<op::Reshape, op::Transpose>(value.node().op)) value = value.input(0);
    return value;
  };
  const auto number_in = [&](const std::string& name) -> std::optional<double> {
    const std::optional<Tensor> tensor = region.constant(value_of(name));
    return tensor && tensor->count() == 1 ? std::optional(tensor->to(DType::f64).values<double>()[0]) : std::nullopt;
  };
  for (const onnx::NodeProto& node : graph.node()) {
    const bool quantises = node.op_type() == "QuantizeLinear";
    if ((!quantises && node.op_type() != "DequantizeLinear") || !tensors.contains(node.output(0))) continue;
    const Value from = value_of(node.input(0)), to = value_of(node.output(0));
    if (source_of(quantises ? from : to) != source_of({&region.builder(), port})) continue;
    const DType dtype = (quantises ? to : from).dtype();
    const auto scale = number_in(node.input(1));
    const auto zero = node.input_size() > 2 && !node.input(2).empty() ? number_in(node.input(2)) : 0;
    if (!scale || !zero || (dtype != DType::i8 && dtype != DType::u8)) continue;
    return QuantisationInfo::Codes{*scale, static_cast<int>(*zero) - (dtype == DType::u8 ? 128 : 0)};
  }
  return std::nullopt;
}

std::vector<std::pair<std::string, Value>> add_inputs(Region& region, const std::vector<DeclaredInput>& inputs,
                                                      const std::map<std::string, DType>& io_types) {
  std::map<std::string, Expr> symbols;
  for (const std::string& name : shared_names(inputs)) symbols[name] = region.new_symbol();
  std::vector<std::pair<std::string, Value>> values;
  for (const auto& [info, names] : inputs) {
    Shape shape = to_shape(info.shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == -1) shape[axis] = symbols.contains(names[axis]) ? symbols[names[axis]] : region.new_symbol();
    }
    const Value input = region.builder().input(info.name, {io_type(io_types, info.name, info.dtype), shape});
    values.emplace_back(info.name, cast(input, info.dtype));
  }
  return values;
}

void check_io_names(const onnx::GraphProto& graph, const std::map<std::string, DType>& io_types) {
  for (const auto& [name, dtype] : io_types) {
    if (std::ranges::count(graph.input(), name, &onnx::ValueInfoProto::name) > 0 ||
        std::ranges::count(graph.output(), name, &onnx::ValueInfoProto::name) > 0) {
      continue;
    }
    fail(ErrorCode::invalid_argument, "'{}' is to be {}, but is no input or output of the model", name, name_of(dtype));
  }
}

}  // namespace

Imported import_onnx(const Onnx& onnx, const ImportOptions& options) {
  onnx::ModelProto model = read_model(onnx);
  check_io_names(model.graph(), options.io_types);
  Region region;
  auto named = add_inputs(region, declared_inputs(model.graph()), options.io_types);
  for (const auto& [name, weights] : options.weights) named.emplace_back(name, region.builder().constant(weights));
  Translator translator(model, onnx.file, options.on_node);
  translator.profile_sizes = {region.builder().graph(), options.profiles};
  const Items outputs = translator.translate(region, named);
  if (outputs.empty()) invalid("the model has no outputs");
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const std::string& name = model.graph().output(i).name();
    const auto* value = std::get_if<Value>(&outputs[i]);
    if (!value) unsupported("output '{}': only tensors can be outputs, not sequences or optionals", name);
    region.builder().set_origins({});
    region.builder().output(name, cast(*value, io_type(options.io_types, name, value->dtype())));
  }
  Imported imported{.tensors = std::move(translator.tensors), .quantises_itself = translator.found_quantisation};
  const Graph& graph = region.builder().graph();
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const auto& [name, value] : *ports) {
      if (!options.io_types.contains(name) || options.io_types.at(name) == graph.type(value).dtype) continue;
      imported.coded_ports[name] = own_codes(model.graph(), value, region, imported.tensors);
    }
  }
  imported.graph = region.finish();
  for (const auto& entry : model.metadata_props()) imported.metadata[entry.key()] = entry.value();
  return imported;
}

std::vector<TensorInfo> read_onnx_inputs(const Onnx& onnx) {
  std::vector<TensorInfo> inputs;
  for (DeclaredInput& input : declared_inputs(read_model(onnx).graph())) inputs.push_back(std::move(input.info));
  return inputs;
}

SplitModel split_onnx(const Onnx& onnx) {
  onnx::ModelProto model = read_model(onnx);
  onnx::GraphProto& graph = *model.mutable_graph();
  TensorReader reader(onnx.file);
  SplitModel split;
  for (onnx::TensorProto& weights : *graph.mutable_initializer()) split.weights[weights.name()] = reader.take(weights);
  graph.clear_initializer();
  google::protobuf::erase_if(*graph.mutable_input(),
                             [&](const auto& input) { return split.weights.contains(input.name()); });
  split.skeleton = model.SerializeAsString();
  return split;
}

}  // namespace ingot
