#include "build/parser.h"

#include <fstream>

#include "build/network.h"
#include "build/parsed_layers.h"
#include "common/model_reader.h"
#include "plugin/bridge.h"

namespace ingot::nv {
namespace {

using ParserCode = nvonnxparser::ErrorCode;

onnx::ModelProto read_proto(const Onnx& source) {
  onnx::ModelProto model;
  std::ifstream file(source.file, std::ios::binary);
  const bool parsed = source.bytes.data() != nullptr
                          ? model.ParseFromArray(source.bytes.data(), static_cast<int>(source.bytes.size()))
                          : model.ParseFromIstream(&file);
  return parsed ? model : onnx::ModelProto();
}

void fill_graph(Graph& graph, onnx::ModelProto model, const ModelInfo& info) {
  std::map<std::string, NetworkTensor*> tensors;
  const auto tensor = [&](const std::string& key) {
    if (!key.empty() && !tensors.contains(key)) tensors[key] = &graph.add_tensor(key);
    return key.empty() ? nullptr : tensors[key];
  };
  for (const TensorInfo& known : info.tensors) tensor(known.name)->declared = known;
  for (const TensorInfo& input : info.inputs) graph.inputs.push_back(tensor(input.name));
  for (const TensorInfo& output : info.outputs) graph.outputs.push_back(tensor(output.name));
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    for (int axis = 0; const auto& dimension : input.type().tensor_type().shape().dim()) {
      tensor(input.name())->dimension_names[axis++] = dimension.dim_param();
    }
  }

  onnx::ModelProto& kept = graph.parsed.emplace(std::move(model));
  std::map<std::string, const onnx::TensorProto*> weights;
  for (const onnx::TensorProto& proto : kept.graph().initializer()) weights[proto.name()] = &proto;
  for (onnx::NodeProto& node : *kept.mutable_graph()->mutable_node()) {
    std::vector<NetworkTensor*> inputs;
    for (const std::string& key : node.input()) inputs.push_back(tensor(key));
    Layer& layer = graph.add_layer(layer_type_of(node), std::move(inputs));
    if (!node.name().empty()) layer.name = node.name();
    for (const std::string& key : node.output()) {
      NetworkTensor* output = layer.outputs.emplace_back(tensor(key));
      if (output != nullptr) {
        output->producer = &layer;
        output->inferred = std::exchange(output->declared, std::nullopt);
      }
    }
    layer.values = settings_of(node, weights);
    layer.node = std::move(node);
  }
  kept.mutable_graph()->clear_node();
  kept.mutable_graph()->clear_input();
  kept.mutable_graph()->clear_output();
}

class Parser final : public ReadsModels<nvonnxparser::IParser> {
 public:
  explicit Parser(std::shared_ptr<Graph> graph) : graph_(std::move(graph)) {}

  bool parse(const void* model, std::size_t size, const char* path) noexcept override {
    return guarded("parse", [&] { read(onnx_of(model, size, path)); });
  }
  bool parseFromFile(const char* file, int /*verbosity*/) noexcept override {
    return guarded("parseFromFile", [&] { read(text_of(file)); });
  }
  bool parseModelProto() noexcept override {
    return guarded("parseModelProto", [&] { read_loaded([&](const Onnx& source) { read(source); }); });
  }
  const ITensor* getLayerOutputTensor(const char* name, std::int64_t index) noexcept override {
    for (const auto& layer : graph_->layers) {
      if (name != nullptr && layer->name == name) return layer->view().getOutput(static_cast<int>(index));
    }
    return nullptr;
  }

  bool supportsOperator(const char* name) const noexcept override {
    return guarded("supportsOperator", [&] { return supports_operator(text_of(name)); });
  }
  bool supportsModelV2(const void* model, std::size_t size, const char* path) noexcept override {
    clearErrors();
    const bool is_whole = parse(model, size, path);
    guarded("supportsModel", [&] { divide(read_proto(onnx_of(model, size, path)).graph().node_size()); });
    return is_whole;
  }
  std::int64_t getNbSubgraphs() noexcept override { return std::ssize(runs_); }
  bool isSubgraphSupported(std::int64_t index) noexcept override {
    return index >= 0 && index < getNbSubgraphs() && runs_[index].is_supported;
  }
  std::int64_t* getSubgraphNodes(std::int64_t index, std::int64_t& length) noexcept override {
    const bool exists = index >= 0 && index < getNbSubgraphs();
    length = exists ? std::ssize(runs_[index].nodes) : 0;
    return exists ? runs_[index].nodes.data() : nullptr;
  }

 private:
  /// Neighbouring nodes that Ingot can run, or cannot.
  struct Run {
    std::vector<std::int64_t> nodes;
    bool is_supported;
  };

  void divide(int node_count) {
    runs_.clear();
    const bool has_wider_fault = std::ranges::count(errors_, -1, &ParserError::index) > 0;
    for (int node = 0; node < node_count; ++node) {
      const bool is_supported = !has_wider_fault && std::ranges::count(errors_, node, &ParserError::index) == 0;
      if (runs_.empty() || runs_.back().is_supported != is_supported) runs_.push_back({{}, is_supported});
      runs_.back().nodes.push_back(node);
    }
  }

  void read(const Onnx& source) try {
    if (!graph_->tensors.empty()) fail("the network is not empty. Parse the model first, and add layers after");
    const ModelInfo info = describe_model(source);
    graph_->has_implicit_batch = false;
    graph_->file = source.file.empty() ? source.file : std::filesystem::absolute(source.file);
    fill_graph(*graph_, read_proto(source), info);
  } catch (const Error& error) {
    record(error, read_proto(source).graph());
    throw;
  }

  // Ingot's one error has a line for each node at fault.
  void record(const Error& error, const onnx::GraphProto& graph) {
    const std::string_view message = error.what();
    const ParserCode code =
        error.code() == ingot::ErrorCode::unsupported ? ParserCode::kUNSUPPORTED_NODE : ParserCode::kINVALID_NODE;
    const std::size_t before = errors_.size();
    for (int index = 0; index < graph.node_size(); ++index) {
      const onnx::NodeProto& node = graph.node(index);
      const std::size_t start = message.find(fmt::format("node '{}' (", node.name()));
      if (start == std::string_view::npos) continue;
      ParserError& added =
          errors_.emplace_back(code, std::string(message.substr(start, message.find('\n', start) - start)));
      added.index = index;
      added.name = node.name();
      added.op = node.op_type();
    }
    if (errors_.size() == before)
      errors_.emplace_back(graph.node().empty() ? ParserCode::kMODEL_DESERIALIZE_FAILED : code, error.what());
  }

  std::shared_ptr<Graph> graph_;
  std::vector<Run> runs_;
};

}  // namespace

nvonnxparser::IParser* make_parser(INetworkDefinition& network) { return new Parser(graph_of(network)); }

}  // namespace ingot::nv
