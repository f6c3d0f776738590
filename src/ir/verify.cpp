#include "ir/verify.h"

#include <algorithm>

namespace ingot {
namespace verification {

void verify_sizes(std::span<const Expr> sizes) {
  for (const Expr& size : sizes) {
    size.for_each_leaf([](const Atom& leaf) { expect(leaf.kind == Atom::Kind::symbol, "no loop variable in a size"); });
  }
}

namespace {

void verify_type(const Type& type) {
  expect(is_valid(type.dtype), "a known element type");
  expect(type.shape.size() < kFirstDataVariable, "fewer axes");
  verify_sizes(type.shape);
  for (const Expr& extent : type.shape) expect(extent.range().max >= 0, "no negative dimension");
}

void verify_reference(const Graph& graph, ValueId value, std::size_t nodes_before) {
  expect(static_cast<std::size_t>(value.node) < nodes_before &&
             static_cast<std::size_t>(value.result) < graph.producer(value).results.size(),
         "a result of an earlier node");
}

void verify_nested(const Op& op) {
  if (const auto* choice = std::get_if<op::If>(&op)) {
    expect(choice->then_branch && choice->else_branch, "two branches");
    verify(*choice->then_branch);
    verify(*choice->else_branch);
  } else if (const auto* loop = std::get_if<op::Loop>(&op)) {
    expect(loop->body != nullptr, "a body");
    verify(*loop->body);
  }
}

void verify_node(const Graph& graph, int id) {
  const Node& node = graph.nodes[id];
  std::vector<Type> inputs;
  for (const ValueId input : node.inputs) {
    verify_reference(graph, input, id);
    inputs.push_back(graph.type(input));
  }
  std::ranges::for_each(node.results, verify_type);
  if (const auto* input = std::get_if<op::Input>(&node.op)) {
    const auto index = static_cast<std::size_t>(input->index);
    expect(index < graph.inputs.size() && graph.inputs[index].value == ValueId{id, 0}, "the port of this input");
  }
  verify_nested(node.op);
  verify_op(node.op, inputs, node.results);
}

}  // namespace
}  // namespace verification

void verify(const Graph& graph) {
  using namespace verification;  // NOLINT(google-build-using-namespace)
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    try {
      verify_node(graph, id);
    } catch (const Error& error) {
      const std::string_view kind = std::visit([](const auto& op) { return op.kName; }, graph.nodes[id].op);
      fail(error.code(), "node {} ({}): {}", id, kind, error.what());
    }
  }
  for (const Port& port : graph.outputs) verify_reference(graph, port.value, graph.nodes.size());
  for (int index = 0; index < std::ssize(graph.inputs); ++index) {
    verify_reference(graph, graph.inputs[index].value, graph.nodes.size());
    const auto* input = std::get_if<op::Input>(&graph.producer(graph.inputs[index].value).op);
    expect(input && input->index == index, "an input behind each input port");
  }
  for (const Check& check : graph.checks) verify_sizes({&check.condition, 1});
}

}  // namespace ingot
