// Running nodes and graphs.
#include "reference/evaluate.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "ir/views.h"
#include "lower/lower.h"
#include "reference/algorithms.h"
#include "reference/rows.h"

namespace ingot::reference {
namespace {

using TensorList = std::vector<Tensor>;

Tensor scalar(DType dtype, std::int64_t value) {
  const Tensor tensor(dtype, {});
  store_number(tensor.data(), dtype, 0, {.integer = value});
  return tensor;
}

std::int64_t integer(const Tensor& tensor, std::int64_t index = 0) {
  if (index >= tensor.count()) fail(ErrorCode::invalid_argument, "a size or condition has too few elements");
  return load_number(tensor.data(), tensor.dtype(), index).integer;
}

bool is_bound(const Expr& expr, const Bindings& symbols) {
  bool bound = true;
  expr.for_each_leaf([&](const Atom& leaf) { bound &= symbols.contains(leaf.id); });
  return bound;
}

/// Gives `value` to a symbol that has none, and otherwise tests it.
void bind_to(const Expr& dim, std::int64_t value, Bindings& symbols) {
  const Atom* atom = dim.atom();
  const bool in_range = dim.range().min <= value && value <= dim.range().max;
  if (atom && atom->kind == Atom::Kind::symbol && in_range) symbols.emplace(atom->id, value);
  if (!in_range || dim.evaluate(symbols) != value) {
    fail(ErrorCode::invalid_argument, "the dimension {} cannot be {}", dim.text(), value);
  }
}

void bind_to(const Type& type, const Tensor& tensor, Bindings& symbols) {
  if (type.dtype != tensor.dtype() || type.shape.size() != tensor.shape().size()) {
    fail(ErrorCode::invalid_argument, "expected {}{}, not {}{}", name_of(type.dtype), text(type.shape),
         name_of(tensor.dtype()), text(to_shape(tensor.shape())));
  }
  for (std::size_t axis = 0; axis < type.shape.size(); ++axis) bind_to(type.shape[axis], tensor.shape()[axis], symbols);
}

Tensor stack(const TensorList& parts, const Type& type, const Bindings& symbols) {
  const auto row_of = [&](const Tensor& part) {
    return Extents(part.shape().end() - std::ssize(type.shape) + 1, part.shape().end());
  };
  Extents shape{0};
  for (const Tensor& part : parts) shape[0] += part.shape().size() < type.shape.size() ? 1 : part.shape()[0];
  for (std::size_t axis = 1; axis < type.shape.size(); ++axis) {
    const Expr& dim = type.shape[axis];
    shape.push_back(!parts.empty() ? row_of(parts[0])[axis - 1] : is_bound(dim, symbols) ? dim.evaluate(symbols) : 0);
  }
  const Tensor result(type.dtype, shape);
  auto* cursor = static_cast<char*>(result.data());
  for (const Tensor& part : parts) {
    if (row_of(part) != row_of(parts[0])) fail(ErrorCode::invalid_argument, "a loop stacks values of different shapes");
    cursor = std::copy_n(static_cast<const char*>(part.data()), part.bytes(), cursor);
  }
  return result;
}

TensorList run_loop(const op::Loop& loop, std::span<const Tensor> inputs, std::span<const Type> results,
                    const Bindings& symbols) {
  TensorList state(inputs.begin(), inputs.end());
  std::vector<TensorList> stacks(results.size() - loop.carried);
  for (std::int64_t trip = 0; trip < integer(inputs[0]) && integer(state[1]) != 0; ++trip) {
    for (const int port : {0, 1}) {
      const Type& type = loop.body->type(loop.body->inputs[port].value);
      state[port] = reshaped(scalar(type.dtype, port == 0 ? trip : 1), Extents(type.shape.size(), 1));
    }
    const TensorList next = evaluate(*loop.body, state, symbols);
    std::copy_n(next.begin(), 1 + loop.carried, state.begin() + 1);
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(next[1 + loop.carried + i]);
  }
  TensorList outputs(state.begin() + 2, state.begin() + 2 + loop.carried);
  for (const TensorList& parts : stacks) outputs.push_back(stack(parts, results[outputs.size()], symbols));
  return outputs;
}

TensorList run_control(const Op& op, std::span<const Tensor> inputs, std::span<const Type> results, Bindings& symbols) {
  TensorList outputs;
  if (const auto* dims = std::get_if<op::BindDims>(&op)) {
    for (std::int64_t i = 0; i < std::ssize(dims->symbols); ++i)
      bind_to(dims->symbols[i], integer(inputs[0], i), symbols);
  } else if (const auto* branch = std::get_if<op::If>(&op)) {
    outputs =
        evaluate(integer(inputs[0]) != 0 ? *branch->then_branch : *branch->else_branch, inputs.subspan(1), symbols);
  } else {
    outputs = run_loop(std::get<op::Loop>(op), inputs, results, symbols);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) bind_to(results[i], outputs[i], symbols);
  return outputs;
}

void run_as_task(const Op& op, std::span<const Tensor> inputs, const TensorList& outputs, const Bindings& symbols) {
  Task task;
  std::vector<Type> types;
  std::vector<void*> buffers;
  const auto add = [&](std::vector<Operand>& operands, const Tensor& tensor) {
    const Type& type = types.emplace_back(Type{tensor.dtype(), to_shape(tensor.shape())});
    operands.push_back({type.dtype, type.shape, dense_strides(type.shape)});
    buffers.push_back(tensor.data());
  };
  for (const Tensor& input : inputs) add(task.inputs, input);
  for (const Tensor& output : outputs) add(task.outputs, output);
  if (is<op::Attention>(op)) {
    task.anchor = op;
    task.anchor_inputs = static_cast<int>(inputs.size());
  } else {
    task.nest = lower(op, std::span(types).first(inputs.size()), std::span(types).subspan(inputs.size()));
  }
  if (const auto* custom = std::get_if<op::Custom>(&op); custom && custom->updates && inputs[0].bytes() > 0) {
    std::memcpy(outputs[0].data(), inputs[0].data(), outputs[0].bytes());
  }
  if (!run(task, buffers, symbols)) fail(ErrorCode::invalid_argument, "an index is out of range");
}

/// Weights are cast in bulk.
bool is_plain_cast(const Op& op, std::span<const Tensor> inputs, std::span<const Type> results) {
  const auto* map = std::get_if<op::Map>(&op);
  return map && map->fn == Fn::cast && (inputs[0].dtype() == DType::f32 || results[0].dtype == DType::f32) &&
         to_shape(inputs[0].shape()) == results[0].shape;
}

/// Tests the checks whose symbols are all bound, and leaves the others.
void test_checks(std::vector<const Check*>& pending, const Bindings& symbols) {
  std::erase_if(pending, [&](const Check* check) {
    if (!is_bound(check->condition, symbols)) return false;
    if (check->condition.evaluate(symbols) == 0) fail(ErrorCode::invalid_argument, "{}", check->message);
    return true;
  });
}

}  // namespace

TensorList evaluate(const Op& op, std::span<const Tensor> inputs, std::span<const Type> results, Bindings& symbols) {
  if (const auto* constant = std::get_if<op::Constant>(&op)) return {constant->value};
  if (is<op::Draws>(op)) {  // As in the first run with a seed of 0.
    const Tensor draws(DType::u64, {2});
    std::memset(draws.data(), 0, draws.bytes());
    return {draws};
  }
  if (is<op::Plugin>(op)) fail(ErrorCode::unsupported, "only a device can run a plugin");
  if (is<op::BindDims, op::If, op::Loop>(op)) return run_control(op, inputs, results, symbols);
  if (is<op::Reshape>(op)) return {reshaped(inputs[0], ingot::evaluate(results[0].shape, symbols))};
  if (is_plain_cast(op, inputs, results)) return {inputs[0].to(results[0].dtype)};
  TensorList outputs;
  for (const Type& result : results) outputs.emplace_back(result.dtype, ingot::evaluate(result.shape, symbols));
  if (is_algorithm(op)) {
    run_algorithm(op, inputs, outputs);
  } else if (!evaluate_by_rows(op, inputs, outputs[0], symbols)) {
    run_as_task(op, inputs, outputs, symbols);
  }
  return outputs;
}

TensorList evaluate(const Graph& graph, std::span<const Tensor> inputs, Bindings symbols) {
  if (inputs.size() != graph.inputs.size()) {
    fail(ErrorCode::invalid_argument, "the graph takes {} inputs, not {}", graph.inputs.size(), inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) bind_to(graph.type(graph.inputs[i].value), inputs[i], symbols);
  std::vector<const Check*> pending;
  for (const Check& check : graph.checks) pending.push_back(&check);
  test_checks(pending, symbols);

  const std::vector<std::vector<int>> users = users_of(graph);
  std::vector<TensorList> values(graph.nodes.size());
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    TensorList args;
    for (const ValueId& input : node.inputs) args.push_back(values[input.node][input.result]);
    const auto* input = std::get_if<op::Input>(&node.op);
    values[id] = input ? TensorList{inputs[input->index]} : evaluate(node.op, args, node.results, symbols);
    if (runs_on_host(node.op)) test_checks(pending, symbols);
    for (const ValueId& used : node.inputs) {
      if (users[used.node].back() == id) values[used.node].clear();
    }
  }
  TensorList outputs;
  for (const Port& port : graph.outputs) outputs.push_back(values[port.value.node][port.value.result]);
  return outputs;
}

}  // namespace ingot::reference
