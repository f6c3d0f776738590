#include "onnx/node_order.h"

#include <unordered_map>
#include <unordered_set>

#include <algorithm>
#include <utility>
#include "onnx/rule/limits.h"

namespace ingot::importer {
namespace {

/// Its inputs, and the names that its subgraphs take from outside.
std::vector<std::string_view> names_read(const onnx::NodeProto& node) {
  std::vector<std::string_view> names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const onnx::GraphProto& graph = attribute.g();
    std::unordered_set<std::string_view> own;
    for (const auto& input : graph.input()) own.insert(input.name());
    for (const auto& weights : graph.initializer()) own.insert(weights.name());
    for (const onnx::NodeProto& inner : graph.node()) own.insert(inner.output().begin(), inner.output().end());
    const auto note = [&](std::string_view name) {
      if (own.insert(name).second) names.push_back(name);
    };
    for (const onnx::NodeProto& inner : graph.node()) std::ranges::for_each(names_read(inner), note);
    for (const auto& output : graph.output()) note(output.name());
  }
  return names;
}

class InlinedCount {
 public:
  explicit InlinedCount(const FunctionFinder& function_of) : function_of_(function_of) {}

  std::int64_t of(const NodeProtos& nodes, int depth) {
    std::int64_t count = 0;
    for (const onnx::NodeProto& node : nodes) {
      ++count;
      if (depth == kMaxNesting) continue;  // That limit has an error of its own.
      if (const onnx::FunctionProto* function = function_of_(node)) {
        if (known_.emplace(function, 0).second) known_[function] = of(function->node(), depth + 1);
        count += known_[function];
      }
    }
    return std::min(count, kMaxNodes + 1);
  }

 private:
  const FunctionFinder& function_of_;
  std::unordered_map<const onnx::FunctionProto*, std::int64_t> known_;
};

}  // namespace

std::vector<const onnx::NodeProto*> in_order(const NodeProtos& nodes) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].output()) {
      if (!name.empty()) producers.emplace(name, i);
    }
  }
  enum class Mark : std::uint8_t { unseen, waiting, placed };
  std::vector<Mark> marks(nodes.size());
  std::vector<const onnx::NodeProto*> order;
  std::vector<int> pending;
  for (int i = nodes.size() - 1; i >= 0; --i) pending.push_back(i);
  while (!pending.empty()) {
    const int next = pending.back();
    if (marks[next] != Mark::unseen) {
      if (std::exchange(marks[next], Mark::placed) == Mark::waiting) order.push_back(&nodes[next]);
      pending.pop_back();
      continue;
    }
    marks[next] = Mark::waiting;
    for (const std::string_view name : names_read(nodes[next])) {
      const auto producer = producers.find(name);
      if (producer != producers.end() && marks[producer->second] == Mark::unseen) pending.push_back(producer->second);
    }
  }
  return order;
}

std::int64_t count_inlined(const NodeProtos& nodes, const FunctionFinder& function_of) {
  return InlinedCount(function_of).of(nodes, 0);
}

}  // namespace ingot::importer
