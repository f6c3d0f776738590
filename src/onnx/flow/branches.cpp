#include "onnx/flow/branches.h"

#include <utility>
#include "onnx/flow/forms.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// The two shapes of a forked tensor differ in length, and must each keep theirs to be of use.
bool must_stay_apart(Value a, Value b) {
  const auto is_shape = [](Value x) { return x.rank() == 1 && x.builder->known(x); };
  return a.rank() != b.rank() || (is_shape(a) && is_shape(b) && a.dim(0) != b.dim(0));
}

}  // namespace

Items Branches::join(const Items& if_false, const Items& if_true) {
  if (if_false.size() != if_true.size()) invalid("the branches differ in their number of outputs");
  Items results(if_false.size());
  std::vector<Pair> pairs;
  std::vector<std::pair<std::size_t, std::optional<MaybeForm>>> pending;  // With a form for sequences.
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Item first = unforked(if_false[i]), second = unforked(if_true[i]);
    if (first.index() != second.index()) unsupported("the branches give different kinds of thing as output {}", i);
    if (const auto* sequence = std::get_if<Sequence>(&first)) {
      const auto& other = std::get<Sequence>(second);
      const MaybeForm form = common_form(form_of(*sequence, &side(false)), form_of(other, &side(true)));
      std::ranges::transform(pack(side(false), *sequence, form), pack(side(true), other, form),
                             std::back_inserter(pairs), [](Value a, Value b) { return Pair{a, b}; });
      pending.emplace_back(i, std::make_optional(form));
    } else if (std::holds_alternative<Value>(first)) {
      const Pair pair{as_tensor(first), as_tensor(second)};
      if (must_stay_apart(pair[0], pair[1])) {
        results[i] = Forked{shared_from_this(), pair};
      } else if (const auto formula = as_formula(pair)) {
        results[i] = *formula;
      } else {
        pairs.push_back(pair);
        pending.emplace_back(i, std::nullopt);
      }
    }
  }
  const std::vector<Value> chosen = choose(pairs);
  std::span<const Value> rest = chosen;
  for (const auto& [index, form] : pending) {
    results[index] = form ? Item(unpack(rest, *form)) : Item(std::exchange(rest, rest.subspan(1)).front());
  }
  return results;
}

std::optional<Value> Branches::as_formula(const Pair& pair) {
  const auto test = outer_.builder().known(condition_);
  auto if_false = side(false).builder().known(pair[0]);
  const auto if_true = side(true).builder().known(pair[1]);
  if (!test || !if_false || !if_true || pair[0].type() != pair[1].type()) return std::nullopt;
  for (std::size_t i = 0; i < if_false->size(); ++i) {
    Expr& element = (*if_false)[i];
    if (side(false).is_local(element) || side(true).is_local((*if_true)[i])) return std::nullopt;
    element = select(test->front(), (*if_true)[i], element);
  }
  return outer_.builder().dims(*if_false, evaluate(pair[0].shape(), {}), pair[0].dtype());
}

Expr Branches::common_extent(const Expr& if_false, const Expr& if_true) {
  const auto test = outer_.builder().known(condition_);
  const bool agree = if_false == if_true || (test && test->front() == equal(if_false, if_true));
  return agree && !side(false).is_local(if_false) ? if_false : outer_.new_symbol();
}

std::vector<Value> Branches::choose(const std::vector<Pair>& pairs) {
  if (pairs.empty()) return {};
  std::vector<Type> types;
  for (const auto& [a, b] : pairs) {
    if (a.dtype() != b.dtype()) invalid("the branches give {} and {}", name_of(b.dtype()), name_of(a.dtype()));
    Type& type = types.emplace_back(a.type());
    for (int axis = 0; axis < a.rank(); ++axis) type.shape[axis] = common_extent(a.dim(axis), b.dim(axis));
  }
  for (const Value outer : side(false).captures()) side(true).capture(outer);
  std::vector<Value> inputs = side(true).captures();
  const op::If choice{graph_of(1, inputs, pairs), graph_of(0, inputs, pairs)};
  inputs.insert(inputs.begin(), condition_);
  return outer_.builder().add(choice, inputs, types);
}

/// A copy, since the side may go on growing.
std::shared_ptr<const Graph> Branches::graph_of(int which, std::span<const Value> inputs,
                                                const std::vector<Pair>& pairs) {
  std::vector<Port> ports;
  for (const Value outer : inputs)
    ports.push_back({"outer" + std::to_string(ports.size()), sides_[which].capture(outer).id});
  Graph graph = sides_[which].builder().graph();
  graph.inputs = ports;
  for (int i = 0; i < std::ssize(ports); ++i) graph.nodes[ports[i].value.node].op = op::Input{i};
  for (const Pair& pair : pairs)
    graph.outputs.push_back({"result" + std::to_string(graph.outputs.size()), pair[which].id});
  return std::make_shared<const Graph>(std::move(graph));
}

void Branches::settle(bool which) {
  if (only_side_) return;
  only_side_ = which;
  outer_.builder().require(equal(outer_.integers(condition_)[0], which ? 1 : 0),
                           "for these inputs a tensor would have another rank, which the nodes after it cannot take");
  for (const Check& check : side(which).builder().graph().checks) outer_.builder().graph().checks.push_back(check);
}

Value Branches::hoist(Value inner) {
  Builder& b = outer_.builder();
  const std::vector<std::string> origins = b.origins();
  const Graph& graph = inner.builder->graph();
  while (hoisted_.size() < graph.nodes.size()) {
    const Node& node = graph.nodes[hoisted_.size()];
    std::vector<Value> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(hoisted_[input.node][input.result]);
    b.set_origins(node.origins);
    const auto* port = std::get_if<op::Input>(&node.op);
    hoisted_.push_back(port ? std::vector{side(*only_side_).captures()[port->index]}
                            : b.add(node.op, inputs, node.results));
  }
  b.set_origins(origins);
  return hoisted_[inner.id.node][inner.id.result];
}

Value Branches::resolve(const Forked& forked) {
  if (!only_side_ && forked.sides[0].rank() == forked.sides[1].rank()) return choose({forked.sides})[0];
  settle(false);
  return hoist(forked.sides[*only_side_ ? 1 : 0]);
}

std::pair<Value, Value> Branches::with_optional_axes(const Forked& forked) {
  Pair values = forked.sides, marks;
  const int low = values[0].rank() < values[1].rank() ? 0 : 1;
  const Shape full = values[1 - low].shape();
  const auto test = outer_.builder().known(condition_);
  const auto squeezed =
      std::ranges::find_if(full, [&](const Expr& extent) { return test && test->front() == equal(extent, 1); });
  const int axis = std::min(values[low].rank(), squeezed == full.end() ? 0 : static_cast<int>(squeezed - full.begin()));
  Shape padded = values[low].shape(), kept(padded.size(), 1);
  while (padded.size() < full.size()) {
    padded = inserted(padded, axis, 1);
    kept = inserted(kept, axis, 0);
  }
  values[low] = values[low].builder->reshape(values[low], padded);
  marks[low] = filled(*values[low].builder, joined(kept, {0}), DType::u8, 0);
  marks[1 - low] = filled(*values[1 - low].builder, joined(Shape(full.size(), 1), {0}), DType::u8, 0);
  const std::vector<Value> results = choose({values, marks});
  return {results[0], results[1]};
}

Item unforked(const Item& item) {
  const auto* forked = std::get_if<Forked>(&item);
  return forked ? forked->branches->resolve(*forked) : item;
}

}  // namespace ingot::importer
