#include "build/model.h"

#include <set>

#include "build/writer.h"
#include "plugin/bridge.h"
#include "run/shape_model.h"

namespace ingot::nv {
namespace {

void add_identity(onnx::GraphProto& graph, const std::string& from, const std::string& to) {
  if (from == to) return;
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("Identity");
  node.add_input(from);
  node.add_output(to);
}

onnx::ModelProto empty_model() {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(Writer::kOpset);
  return model;
}

void add_parsed(const Layer& layer, onnx::GraphProto& graph) {
  onnx::NodeProto& node = *graph.add_node() = *layer.node;
  node.set_name(layer.name);
  node.clear_input();
  for (const NetworkTensor* input : layer.inputs) node.add_input(input != nullptr ? input->key : "");
}

/// Adds layers to a model, each after those that it reads, since setInput() may have pointed it at a later one.
class Assembler {
 public:
  Assembler(onnx::ModelProto& model, bool is_sketch) : model_(model), is_sketch_(is_sketch) {}

  void add(const Layer& layer) {
    if (done_.contains(&layer)) return;
    if (!open_.insert(&layer).second) fail("layer '{}' depends on its own output", layer.name);
    for (const NetworkTensor* input : layer.inputs) {
      if (input != nullptr) provide(*input);
    }
    layer.node ? add_parsed(layer, *model_.mutable_graph()) : write_layer(layer, model_, is_sketch_, weights_names_);
    done_.insert(&layer);
  }

 private:
  // A sketch takes a layer's operands as inputs, except for integers, whose values may be shapes.
  void provide(const NetworkTensor& tensor) {
    const bool is_computed =
        tensor.producer != nullptr && (!is_sketch_ || (!tensor.producer->node && (tensor.info().dtype == DType::i32 ||
                                                                                  tensor.info().dtype == DType::i64)));
    if (is_computed) return add(*tensor.producer);
    if (!is_sketch_ || !declared_.insert(&tensor).second) return;
    declare(*model_.mutable_graph()->add_input(), {tensor.key, tensor.info().dtype, tensor.info().shape},
            tensor.graph.has_implicit_batch ? DimensionNames{{0, "batch"}} : DimensionNames{});
  }

  onnx::ModelProto& model_;
  bool is_sketch_;
  std::set<const Layer*> open_, done_;
  std::set<const NetworkTensor*> declared_;
  std::set<std::string> weights_names_;
};

onnx::ModelProto whole_model(const Graph& graph, std::int64_t batch) {
  onnx::ModelProto model = graph.parsed ? *graph.parsed : empty_model();
  onnx::GraphProto& proto = *model.mutable_graph();
  for (const NetworkTensor* input : graph.inputs) {
    TensorInfo info{input->name, input->info().dtype, input->info().shape};
    if (graph.has_implicit_batch) info.shape[0] = batch;
    declare(*proto.add_input(), info, graph.has_implicit_batch ? DimensionNames{{0, "batch"}} : input->dimension_names);
    add_identity(proto, input->name, input->key);
  }
  Assembler assembler(model, false);
  for (const auto& layer : graph.layers) assembler.add(*layer);
  return model;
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

std::string write_model(const Graph& graph, int max_batch, const std::set<std::string>& shape_inputs) {
  if (!graph.refusal.empty()) fail("{}", graph.refusal);
  if (graph.outputs.empty()) fail("the network has no outputs. Call markOutput");
  onnx::ModelProto model = whole_model(graph, max_batch > 1 ? -1 : 1);
  std::set<std::string> names;
  for (const NetworkTensor* output : graph.outputs) {
    if (!names.insert(output->name).second) fail("two outputs are named '{}'", output->name);
    add_identity(*model.mutable_graph(), output->key, output->name);
    model.mutable_graph()->add_output()->set_name(output->name);
  }
  const auto note = [&](const char* key, const std::string& value) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  };
  if (!shape_inputs.empty()) note(kShapeModelKey, ShapeModel::text_for(model, shape_inputs));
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
    onnx::ModelProto sketch = empty_model();
    Assembler(sketch, true).add(layer);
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
  Assembler assembler(model, false);
  for (const auto& each : graph.layers) {
    if (!each->node) continue;
    assembler.add(*each);
    results.insert(results.end(), each->outputs.begin(), each->outputs.end());
  }
  model.mutable_graph()->add_output()->set_name((graph.inputs.empty() ? layer.outputs : graph.inputs).at(0)->key);
  take_shapes(graph, model, results);
}

}  // namespace ingot::nv
