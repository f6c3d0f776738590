#include "passes/constants.h"

#include <algorithm>

#include "ingot/error.h"
#include "ir/views.h"
#include "passes/match.h"
#include "reference/evaluate.h"

namespace ingot::passes {
namespace {

/// Tables of positions and masks may grow to this many elements. Anything larger is cheaper to compute than to store.
constexpr double kLargestGrown = 1 << 20;
/// The evaluator takes about a second for this many terms of a reduction.
constexpr double kMostTerms = 1 << 24;
constexpr int kLongestView = 8;

bool is_cast(const Op& op) { return is<op::Map>(op) && std::get<op::Map>(op).fn == Fn::cast; }

/// The Constant that a value is a static view or cast of.
const Node* stored_constant(const Graph& graph, ValueId value) {
  for (int depth = 0; depth < kLongestView; ++depth) {
    const Node& node = graph.producer(value);
    if (is<op::Constant>(node.op)) return &node;
    if (!(is_view(node.op) || is_cast(node.op)) || !static_extents(node.results[0].shape)) break;
    const auto* slice = std::get_if<op::Slice>(&node.op);
    if (slice && !(static_extents(slice->starts) && static_extents(slice->steps))) break;
    value = node.inputs[0];
  }
  return nullptr;
}

/// Infinite if a dimension is symbolic.
double count_of(const Shape& shape) {
  double count = 1;
  for (const Expr& extent : shape) {
    if (!extent.constant()) return std::numeric_limits<double>::infinity();
    count *= static_cast<double>(extent.offset());
  }
  return count;
}

/// How many terms a node's reductions have in all.
double terms_of(Value value) {
  const double count = count_of(value.shape());
  if (const auto* custom = value.as<op::Custom>()) {
    double inner = 0;
    for (const Stage& stage : custom->nest.stages) inner += count_of(extents_of(stage.axes));
    return count_of(extents_of(custom->nest.axes)) * inner;
  }
  if (const auto* pool = value.as<op::Pool>()) return count * count_of(to_shape(pool->window.size));
  if (value.as<op::Fourier>()) return count * count_of({value.input(0).dim(1)});
  if (is<op::MatMul>(value.node().op)) return count * count_of({value.input(0).dim(-1)});
  if (value.as<op::Attention>()) return count * count_of({value.input(1).dim(2)});
  if (value.as<op::Conv>()) return count * count_of(value.input(1).shape()) / count_of({value.dim(1)});
  return value.as<op::Reduce>() ? count_of(value.input(0).shape()) : 0;
}

/// It only repeats the elements of a table, which its readers can do themselves.
bool is_lookup(const Node& node) {
  const auto* custom = std::get_if<op::Custom>(&node.op);
  return custom && custom->nest.code.size() == 2 && custom->nest.code[0].opcode == Opcode::load;
}

bool is_worth_folding(Value value) {
  const double count = count_of(value.shape());
  if (count <= kSmallConstant) return true;
  const Graph& graph = value.builder->graph();
  double stored = 0;
  for (const ValueId input : value.node().inputs) stored += count_of(stored_constant(graph, input)->results[0].shape);
  const Op& op = value.node().op;
  if (is_lookup(value.node())) return count <= stored;
  if (!is_view(op) && !is_cast(op)) return count <= std::max(stored, kLargestGrown);
  const DType from = stored_constant(graph, value.node().inputs[0])->results[0].dtype;
  return !is<op::Transpose, op::Broadcast>(op) && count <= stored && size_of(value.dtype()) <= size_of(from);
}

}  // namespace

bool is_constant(const Graph& graph, ValueId value) { return stored_constant(graph, value) != nullptr; }

Tensor contents(const Graph& graph, ValueId value) {
  const Node& node = graph.producer(value);
  std::vector<Tensor> inputs;
  for (const ValueId input : node.inputs) inputs.push_back(contents(graph, input));
  Bindings symbols;
  return reference::evaluate(node.op, inputs, node.results, symbols)[value.result];
}

bool can_change(Value weights, const Sweep& sweep) {
  if (!is_constant(weights)) return false;
  if (product(weights.shape()).offset() <= kSmallConstant) return true;
  while (!sweep.is_shared(weights) && is<op::Transpose, op::Reshape>(weights.node().op)) weights = weights.input(0);
  return weights.as<op::Constant>() && !sweep.is_shared(weights);
}

Replacement fold_constants(Value value, const Sweep& /*sweep*/) {
  const Node& node = value.node();
  if (is<op::Input, op::Constant, op::Draws, op::Unpack, op::Plugin, op::If, op::Loop>(node.op)) return std::nullopt;
  if (const auto* dims = value.as<op::Dims>(); dims && !static_extents(dims->values)) return std::nullopt;
  const Graph& graph = value.builder->graph();
  if (!std::ranges::all_of(node.inputs, [&](ValueId input) { return is_constant(graph, input); })) return std::nullopt;
  if (!static_extents(value.shape()) || !is_worth_folding(value) || terms_of(value) > kMostTerms) return std::nullopt;
  try {
    return folded(value);
  } catch (const Error&) {  // It uses a symbol, or has a fault that is reported if it ever runs.
    return std::nullopt;
  }
}

Replacement fold_small_constants(Value value, const Sweep& sweep) {
  return count_of(value.shape()) <= kSmallConstant ? fold_constants(value, sweep) : std::nullopt;
}

}  // namespace ingot::passes
