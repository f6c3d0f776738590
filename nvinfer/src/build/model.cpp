#include "build/model.h"

#include <ranges>
#include <set>

#include "build/assembler.h"
#include "build/scopes.h"
#include "plugin/bridge.h"
#include "run/shape_model.h"

namespace ingot::nv {
namespace {

void add_identity(onnx::GraphProto& graph, const std::string& from, const std::string& to) {
  if (from != to) add_node(graph, "Identity", {from}, {to});
}

/// From an input's stored form, or to an output's.
void add_reformat(onnx::GraphProto& graph, const NetworkTensor& tensor, bool is_input) {
  const Format format = tensor.format();
  const Name port = tensor.port(), &from = is_input ? port : tensor.key, &to = is_input ? tensor.key : port;
  if (format.is_linear()) return add_identity(graph, from, to);
  const auto [space_rank, lanes, channels_last] = format.layout();
  std::vector<Attribute> attributes{{"space_rank", space_rank}, {"lanes", lanes}, {"channels_last", channels_last}};
  if (is_input) attributes.emplace_back("channels", format.channels);
  add_node(graph, is_input ? "Restore" : "Arrange", {from}, {to}, attributes).set_domain(Writer::kDomain);
}

onnx::ModelProto empty_model() {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(Writer::kOpset);
  return model;
}

onnx::ModelProto whole_model(const Graph& graph, std::int64_t batch) {
  onnx::ModelProto model = graph.parsed ? *graph.parsed : empty_model();
  onnx::GraphProto& proto = *model.mutable_graph();
  for (const NetworkTensor* input : graph.inputs) {
    const Format format = input->format();
    TensorInfo info{input->port(), input->info().dtype, format.stored(input->info().shape)};
    DimensionNames names = graph.has_implicit_batch ? DimensionNames{{0, "batch"}} : input->dimension_names;
    if (graph.has_implicit_batch) info.shape[0] = batch;
    if (!format.is_linear())
      names.erase(names.lower_bound(format.channel_axis(input->info().shape.size())), names.end());
    declare(*proto.add_input(), info, names);
    add_reformat(proto, *input, true);
  }
  Assembler(graph, model, false).add_all();
  return model;
}

Facts facts_of(const Graph& graph, const onnx::GraphProto& proto, const std::vector<ProfileValues>& values) {
  Facts facts{.values = values, .weights_bytes = 0};
  for (const NetworkTensor& tensor : graph.tensors) {
    if (tensor.is_debug) facts.debug_tensors.push_back(tensor.name);
  }
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const NetworkTensor* port : *ports) {
      if (!port->format().is_linear()) facts.formats[port->name] = port->format();
      if (port->is_shape_output) facts.shape_outputs.insert(port->name);
      const Layer* layer = port->producer;
      if (layer != nullptr && layer->type == LayerType::kKVCACHE_UPDATE && layer->inputs[0]->isNetworkInput())
        facts.aliased_inputs[port->name] = layer->inputs[0]->name;
    }
  }
  for (const onnx::TensorProto& weights : proto.initializer()) {
    const auto size = static_cast<std::int64_t>(size_of(static_cast<DType>(weights.data_type())));
    facts.weights_bytes += count_of({weights.dims().begin(), weights.dims().end()}) * size;
  }
  return facts;
}

std::string serialised(const onnx::ModelProto& model) {
  if (model.ByteSizeLong() > INT32_MAX)
    fail("the network's weights are over 2 GB. Parse an ONNX model with external weights instead");
  return model.SerializeAsString();
}

void take_shapes(const Graph& graph, const onnx::ModelProto& model, std::span<NetworkTensor* const> wanted) {
  const std::string bytes = serialised(model);
  std::map<std::string, TensorInfo> found;
  for (TensorInfo& info : describe_model(Onnx(std::as_bytes(std::span(bytes)), graph.file)).tensors)
    found[info.name] = info;
  for (NetworkTensor* tensor : wanted) {
    if (tensor != nullptr && found.contains(tensor->key)) tensor->inferred = found.at(tensor->key);
  }
}

}  // namespace

std::string write_model(const Graph& graph, int max_batch, const std::vector<ProfileValues>& values) {
  if (!graph.refusal.empty()) fail("{}", graph.refusal);
  if (graph.outputs.empty()) fail("the network has no outputs. Call markOutput");
  onnx::ModelProto model = whole_model(graph, max_batch > 1 ? -1 : 1);
  std::set<std::string> names;
  for (const NetworkTensor* output : graph.outputs) {
    if (!names.insert(output->name).second) fail("two outputs are named '{}'", output->name);
    if (!output->isNetworkInput()) add_reformat(*model.mutable_graph(), *output, false);
    model.mutable_graph()->add_output()->set_name(output->port());
  }
  const auto note = [&](const char* key, const std::string& value) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  };
  std::set<std::string> shape_inputs;
  for (const auto& [name, given] : values | std::views::join) shape_inputs.insert(name);
  if (!shape_inputs.empty()) note(kShapeModelKey, ShapeModel::text_for(model, shape_inputs));
  for (const NetworkTensor& tensor : graph.tensors) {
    if (!tensor.is_debug) continue;
    add_identity(*model.mutable_graph(), tensor.key, Facts::debug_port(tensor.name));
    model.mutable_graph()->add_output()->set_name(Facts::debug_port(tensor.name));
  }
  note(Facts::kKey, nlohmann::json(facts_of(graph, model.graph(), values)).dump());
  if (graph.has_implicit_batch) note(kMaxBatchKey, std::to_string(max_batch));
  if (!graph.name.empty()) note(kNameKey, graph.name);
  return serialised(model);
}

void infer_outputs(const Layer& layer) {
  Graph& graph = *layer.graph;
  if (!layer.node) {
    thread_local std::set<const Layer*> open;
    if (!open.insert(&layer).second) fail("layer '{}' depends on its own output", layer.name);
    const std::shared_ptr<void> closing(nullptr, [&](void*) { open.erase(&layer); });
    if (layer.scope != nullptr) return void(layer.outputs.at(0)->inferred = boundary_output(layer));
    onnx::ModelProto sketch = empty_model();
    Assembler(graph, sketch, true).add(layer);
    sketch.mutable_graph()->add_output()->set_name(layer.outputs.at(0)->key);
    return take_shapes(graph, sketch, layer.outputs);
  }
  // Parsed nodes may hold graphs that read any earlier tensor, so they are all inferred together.
  onnx::ModelProto model = *graph.parsed;
  for (const NetworkTensor* input : graph.inputs) {
    declare(*model.mutable_graph()->add_input(), {input->key, input->info().dtype, input->info().shape},
            input->dimension_names);
  }
  std::vector<NetworkTensor*> results;
  Assembler assembler(graph, model, false);
  for (const auto& each : graph.layers) {
    if (!each->node) continue;
    assembler.add(*each);
    results.insert(results.end(), each->outputs.begin(), each->outputs.end());
  }
  model.mutable_graph()->add_output()->set_name((graph.inputs.empty() ? layer.outputs : graph.inputs).at(0)->key);
  take_shapes(graph, model, results);
}

}  // namespace ingot::nv
