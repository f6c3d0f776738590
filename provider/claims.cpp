#include "claims.h"

#include <algorithm>

namespace ingot::provider {
namespace {

/// Whether Ingot has such values at all. One that has no known type is left for the importer to find out.
bool can_hold(Ort::ConstValueInfo value) {
  const OrtTypeInfo* type = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &type)).IsOK() || type == nullptr) return true;
  const Ort::ConstTypeInfo info(type);
  if (info.GetONNXType() != ONNX_TYPE_TENSOR) return info.GetONNXType() == ONNX_TYPE_SEQUENCE;
  const auto element = info.GetTensorTypeAndShapeInfo().GetElementType();
  return element != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING && element != ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64 &&
         element != ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128;
}

/// Whether it can enter or leave an engine: a tensor with at least a byte for each element.
bool can_cross(Ort::ConstValueInfo value, bool needs_rank) {
  const OrtTypeInfo* type = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &type)).IsOK() || type == nullptr) return false;
  const Ort::ConstTypeInfo info(type);
  if (info.GetONNXType() != ONNX_TYPE_TENSOR) return false;
  const auto tensor = info.GetTensorTypeAndShapeInfo();
  return tensor.GetElementType() < ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4 && (!needs_rank || tensor.HasShape());
}

class Claims {
 public:
  Claims(Ort::ConstGraph graph, const std::function<void(const std::string&)>& explain)
      : graph_(graph), nodes_(graph.GetNodes()), explain_(explain) {}

  void leave_unknown_operators(const Options& options) {
    for (const Ort::ConstNode& node : nodes_) {
      const std::string type = node.GetOperatorType();
      if (options.excluded_operators.contains(type) || !node.GetEpName().empty()) {
        left_.insert(node.GetId());
      } else if (!supports_operator(type, node.GetDomain())) {
        leave(node, "Ingot has no such operator");
      } else if (!std::ranges::all_of(sources_of(node), can_hold) || !std::ranges::all_of(results_of(node), can_hold)) {
        leave(node, "Ingot has no strings, maps or complex numbers");
      }
    }
  }

  /// Leaving one node changes the groups, and what crosses between them, so this goes on until nothing more is left.
  std::vector<Nodes> settle() {
    while (true) {
      const std::size_t before = left_.size();
      const std::vector<Nodes> groups = take_turns();
      for (const Nodes& group : groups) leave_bad_crossings(group);
      for (const Nodes& group : left_.size() == before ? groups : std::vector<Nodes>()) leave_refused(group);
      if (left_.size() == before) return groups;
    }
  }

 private:
  void leave(Ort::ConstNode node, std::string_view why) {
    if (left_.insert(node.GetId()).second)
      explain_(fmt::format("'{}' ({}) is left to other providers: {}", label_of(node), node.GetOperatorType(), why));
  }

  /// Ingot has the odd turns and the others the even ones, so no group waits for its own results.
  std::vector<Nodes> take_turns() {
    std::map<int, Nodes> by_turn;
    for (const Ort::ConstNode& node : nodes_) {
      int turn = 0;
      for (const auto& source : sources_of(node)) turn = std::max(turn, turn_of(source));
      const bool is_own = !left_.contains(node.GetId());
      turn += (turn % 2 == 1) == is_own ? 0 : 1;
      for (const auto& result : results_of(node)) made_in_[result.GetName()] = turn;
      turns_[node.GetId()] = turn;
      if (is_own) by_turn[turn].push_back(node);
    }
    std::vector<Nodes> groups;
    for (auto& [turn, nodes] : by_turn) groups.push_back(std::move(nodes));
    return groups;
  }

  int turn_of(Ort::ConstValueInfo value) const {
    const auto found = made_in_.find(value.GetName());
    return found != made_in_.end() ? found->second : 0;
  }

  // Whatever follows from a value of unknown rank is left in the same sweep, since nodes come in order.
  void leave_bad_crossings(const Nodes& group) {
    for (const Ort::ConstNode& node : group) {
      const int turn = turns_.at(node.GetId());
      const auto can_enter = [&](auto source) {
        return turn_of(source) == turn || source.IsConstantInitializer() || can_cross(source, true);
      };
      const auto can_leave = [&](auto result) {
        const auto is_inside = [&](const auto& reader) { return turns_.at(reader.node.GetId()) == turn; };
        return (!result.IsGraphOutput() && std::ranges::all_of(result.GetConsumers(), is_inside)) ||
               can_cross(result, false);
      };
      if (std::ranges::all_of(sources_of(node), can_enter) && std::ranges::all_of(results_of(node), can_leave))
        continue;
      leave(node, "only tensors of whole bytes can enter or leave an engine, and those that enter need a known rank");
      for (const auto& result : results_of(node)) made_in_[result.GetName()] = turn + 1;
    }
  }

  // Ingot's one error has a line for each node at fault.
  void leave_refused(const Nodes& group) try { model_info(Model(graph_, group).onnx()); } catch (const Error& error) {
    const std::string_view message = error.what();
    const std::size_t before = left_.size();
    for (const Ort::ConstNode& node : group) {
      const std::size_t start = message.find(fmt::format("node '{}' (", label_of(node)));
      if (start != std::string_view::npos) leave(node, message.substr(start, message.find('\n', start) - start));
    }
    // The fault is then in a subgraph if there is one, and otherwise in the whole.
    for (const bool needs_subgraph : {true, false}) {
      for (const Ort::ConstNode& node : left_.size() == before ? group : Nodes()) {
        if (!needs_subgraph || !node.GetSubgraphs().empty()) leave(node, message);
      }
    }
  }

  Ort::ConstGraph graph_;
  Nodes nodes_;
  const std::function<void(const std::string&)>& explain_;
  std::set<std::size_t> left_;
  std::map<std::size_t, int> turns_;
  std::map<std::string, int> made_in_;
};

}  // namespace

std::vector<Nodes> claim(Ort::ConstGraph graph, const Options& options,
                         const std::function<void(const std::string&)>& explain) {
  if (graph.GetParentNode() != nullptr) return {};  // A loop or a branch is claimed whole, with its node.
  Claims claims(graph, explain);
  claims.leave_unknown_operators(options);
  std::vector<Nodes> groups = claims.settle();
  std::erase_if(groups, [&](const Nodes& group) { return group.size() < options.least_nodes; });
  return groups;
}

}  // namespace ingot::provider
