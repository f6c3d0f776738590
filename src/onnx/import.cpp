#include "onnx/import.h"

#include <algorithm>

#include "onnx/ports.h"
#include "onnx/rule/common.h"
#include "onnx/translator.h"
#include "plugin/registry.h"

namespace ingot {
namespace {

using namespace importer;  // NOLINT(google-build-using-namespace)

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
  NamedItems named = add_inputs(region, model.graph(), options);
  for (const auto& [name, weights] : onnx.weights) named.emplace_back(name, region.builder().constant(weights));
  Translator translator(model, onnx.file, options.on_node);
  translator.profile_sizes = {region.builder().graph(), options.profiles};
  region.set_profiles([&](const Expr& size) {
    const ingot_range range = translator.profile_sizes.range_of(size);
    return Interval{range.min, range.max};
  });
  add_outputs(region, model.graph(), translator.translate(region, named), options);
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

std::vector<TensorInfo> read_onnx_inputs(const Onnx& onnx) { return input_ports(read_model(onnx).graph()); }

bool can_import(const std::string& op_type, const std::string& domain) {
  onnx::NodeProto node;
  node.set_op_type(op_type);
  node.set_domain(domain);
  return is_built_in(node, {}) || find_plugin(op_type);
}

SplitModel split_onnx(const Onnx& onnx) {
  onnx::ModelProto model = read_model(onnx);
  onnx::GraphProto& graph = *model.mutable_graph();
  TensorReader reader(onnx.file);
  SplitModel split{.weights = onnx.weights};
  for (onnx::TensorProto& weights : *graph.mutable_initializer()) split.weights[weights.name()] = reader.take(weights);
  graph.clear_initializer();
  remove_inputs(graph, split.weights);
  split.skeleton = model.SerializeAsString();
  return split;
}

}  // namespace ingot
