#include "build/assembler.h"

#include <onnx/defs/tensor_proto_util.h>

#include "build/scopes.h"

namespace ingot::nv {
namespace {

std::vector<const Layer*> boundaries_of(const Scope& scope, LayerType type) {
  std::vector<const Layer*> found;
  std::ranges::copy_if(scope.boundaries, std::back_inserter(found), [&](auto* each) { return each->type == type; });
  return found;
}

onnx::GraphProto& add_subgraph(onnx::NodeProto& node, const char* name) {
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(onnx::AttributeProto::GRAPH);
  return *attribute.mutable_g();
}

template <class Number>
Name add_scalar(onnx::GraphProto& graph, const Name& name, Number value) {
  return add_node(graph, "Constant", {}, {name}, {{"value", onnx::ToTensor(value)}}).output(0);
}

/// What the Loop node gives for a recurrence or for a stacking exit.
Name result_of(const Layer& boundary) { return boundary.outputs[0]->key + " result"; }

bool stacks(const Layer& exit) { return exit.values.operation != static_cast<int>(LoopOutput::kLAST_VALUE); }

}  // namespace

onnx::NodeProto& add_node(onnx::GraphProto& graph, const char* type, const Names& inputs, const Names& outputs,
                          const std::vector<Attribute>& attributes) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(type);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.mutable_output()->Add(outputs.begin(), outputs.end());
  for (const Attribute& attribute : attributes) *node.add_attribute() = attribute.proto;
  return node;
}

struct Assembler::LoopParts {
  explicit LoopParts(const Scope& loop) : scope(loop), recurrences(boundaries_of(loop, LayerType::kRECURRENCE)) {
    for (const Layer* limit : boundaries_of(loop, LayerType::kTRIP_LIMIT))
      (limit->values.operation == static_cast<int>(TripLimit::kCOUNT) ? count : condition) = limit->inputs[0];
    if (count == nullptr && condition == nullptr) fail("'{}' has no trip limit", loop.name);
    for (const Layer* recurrence : recurrences) {
      if (recurrence->inputs.size() < 2) fail("layer '{}' needs its next value as input 1", recurrence->name);
    }
  }

  const Scope& scope;
  std::vector<const Layer*> recurrences;
  const NetworkTensor *count = nullptr, *condition = nullptr;
};

Assembler::Assembler(const Graph& network, onnx::ModelProto& model, bool is_sketch)
    : whole_(std::make_shared<Whole>(network, ModelDraft{model, is_sketch})), graph_(*model.mutable_graph()) {}

Assembler::Assembler(Assembler& outer, const Scope& scope, onnx::GraphProto& graph)
    : whole_(outer.whole_), graph_(graph), outer_(&outer), scope_(&scope) {}

const std::set<const Layer*>& Assembler::members(const Scope& scope) const {
  if (!whole_->members.contains(&scope)) whole_->members[&scope] = members_of(whole_->network, scope);
  return whole_->members.at(&scope);
}

void Assembler::add_all() {
  for (const auto& layer : whole_->network.layers) {
    const auto holds_it = [&](const auto& scope) { return members(*scope).contains(layer.get()); };
    if ((layer->scope == nullptr || is_exit(*layer)) && std::ranges::none_of(whole_->network.scopes, holds_it))
      add(*layer);
  }
  for (const NetworkTensor* output : whole_->network.outputs) provide(*output);
}

void Assembler::add(const Layer& layer) {
  if (outer_ != nullptr && !members(*scope_).contains(&layer)) return outer_->add(layer);
  if (done_.contains(&layer)) return;
  if (!open_.insert(&layer).second) fail("layer '{}' depends on its own output", layer.name);
  write(layer);
  done_.insert(&layer);
}

// A sketch takes a layer's operands as inputs, except for integers, whose values may be shapes.
const Name& Assembler::provide(const NetworkTensor& tensor) {
  const Layer* producer = tensor.producer;
  const auto may_be_a_shape = [&] {
    const DType dtype = tensor.info().dtype;
    return !producer->node && producer->scope == nullptr && (dtype == DType::i32 || dtype == DType::i64);
  };
  if (producer != nullptr && (!whole_->draft.is_sketch || may_be_a_shape())) {
    add(*producer);
  } else if (whole_->draft.is_sketch && whole_->declared.insert(&tensor).second) {
    declare(*graph_.add_input(), {tensor.key, tensor.info().dtype, tensor.info().shape},
            tensor.graph.has_implicit_batch ? DimensionNames{{0, "batch"}} : DimensionNames{});
  }
  return tensor.key;
}

void Assembler::write(const Layer& layer) {
  using enum LayerType;
  if ((layer.type == kRECURRENCE || layer.type == kITERATOR) && layer.scope != scope_)
    fail("layer '{}' is used outside '{}'. Values leave a loop by addLoopOutput", layer.name, layer.scope->name);
  if (is_exit(layer) && done_scopes_.insert(layer.scope).second)
    layer.scope->is_loop ? write_loop(*layer.scope) : write_conditional(*layer.scope);
  if (layer.type == kRECURRENCE || layer.type == kCONDITIONAL_OUTPUT) return;  // Their scope's node defines them.

  Names inputs;
  for (const NetworkTensor* input : std::span(layer.inputs).subspan(layer.type == kLOOP_OUTPUT ? 1 : 0))
    inputs.push_back(input != nullptr ? provide(*input) : "");
  if (layer.node) {
    onnx::NodeProto& node = *graph_.add_node() = *layer.node;
    node.set_name(layer.name);
    return node.mutable_input()->Assign(inputs.begin(), inputs.end());
  }
  onnx::NodeProto& call = *graph_.add_node() = write_layer(layer, whole_->draft);
  if (layer.type != kLOOP_OUTPUT) return;
  const Layer* source = stacks(layer) ? &layer : layer.inputs[0]->producer;
  if (source == nullptr || source->scope != layer.scope || (!stacks(layer) && source->type != kRECURRENCE))
    fail("layer '{}' can give the last value only of a recurrence of its loop", layer.name);
  call.set_input(0, result_of(*source));
}

void Assembler::write_conditional(const Scope& scope) {
  const auto conditions = boundaries_of(scope, LayerType::kCONDITION);
  if (conditions.empty()) fail("'{}' has no condition", scope.name);
  onnx::NodeProto node;
  node.set_name(scope.name);
  node.set_op_type("If");
  node.add_input(provide(*conditions.back()->inputs[0]));
  for (const int side : {0, 1}) {
    Assembler branch(*this, scope, add_subgraph(node, side == 0 ? "then_branch" : "else_branch"));
    for (const Layer* exit : boundaries_of(scope, LayerType::kCONDITIONAL_OUTPUT)) {
      branch.graph_.add_output()->set_name(branch.provide(*exit->inputs[side]));
      if (side == 0) node.add_output(exit->outputs[0]->key);
    }
  }
  *graph_.add_node() = std::move(node);
}

// TensorRT tests a condition before each trip, and ONNX before the first and after each. So its layers are written
// twice, each time in a branch that is always taken, where the loop's own names can be given other values.
Name Assembler::write_condition(const LoopParts& loop, onnx::GraphProto& graph, const Names& state, const char* when) {
  const Name name = fmt::format("{} {}", loop.scope.key, when);
  Names shadowed{loop.scope.trip()};
  for (const Layer* recurrence : loop.recurrences) shadowed.push_back(recurrence->outputs[0]->key);
  onnx::NodeProto node;
  node.set_op_type("If");
  node.add_input(add_scalar(graph, name + " is tested", true));
  node.add_output(name);
  add_subgraph(node, "else_branch");
  Assembler test(*this, loop.scope, add_subgraph(node, "then_branch"));
  for (std::size_t i = 0; i < state.size(); ++i) {
    const Name copy = add_node(graph, "Identity", {state[i]}, {fmt::format("{} {}", name, i)}).output(0);
    add_node(test.graph_, "Identity", {copy}, {shadowed[i]});
  }
  test.graph_.add_output()->set_name(test.provide(*loop.condition));
  *graph.add_node() = std::move(node);
  return name;
}

void Assembler::write_loop(const Scope& scope) {
  const LoopParts loop(scope);
  const auto named = [&](const char* part) { return fmt::format("{} {}", scope.key, part); };
  onnx::NodeProto node;
  node.set_name(scope.name);
  node.set_op_type("Loop");
  Assembler body(*this, scope, add_subgraph(node, "body"));
  onnx::GraphProto& inner = body.graph_;
  inner.add_input()->set_name(scope.trip());
  inner.add_input()->set_name(named("is running"));
  inner.add_output()->set_name(named("is running"));

  const Name one = add_scalar(inner, named("one"), std::int64_t{1});
  Names first{add_scalar(graph_, named("zero"), std::int64_t{0})};
  Names next{add_node(inner, "Add", {scope.trip(), one}, {named("next trip")}).output(0)};
  if (loop.count != nullptr) {
    add_node(graph_, "Cast", {provide(*loop.count)}, {named("count")}, {{"to", DType::i64}});
    // After the last trip, the condition's iterators would be past their ends.
    add_node(inner, "Sub", {named("count"), one}, {named("last trip")});
    next[0] = add_node(inner, "Min", {next[0], named("last trip")}, {named("tested trip")}).output(0);
  }
  for (const Layer* recurrence : loop.recurrences) {
    first.push_back(provide(*recurrence->inputs[0]));
    inner.add_input()->set_name(recurrence->outputs[0]->key);
    inner.add_output()->set_name(next.emplace_back(body.provide(*recurrence->inputs[1])));
    node.add_output(result_of(*recurrence));
  }
  for (const Layer* exit : boundaries_of(scope, LayerType::kLOOP_OUTPUT)) {
    if (!stacks(*exit)) continue;
    inner.add_output()->set_name(body.provide(*exit->inputs[0]));
    node.add_output(result_of(*exit));
  }
  node.add_input(loop.count != nullptr ? named("count") : "");
  node.add_input(loop.condition != nullptr ? write_condition(loop, graph_, first, "starts") : "");
  if (loop.condition != nullptr) inner.mutable_output(0)->set_name(write_condition(loop, inner, next, "goes on"));
  node.mutable_input()->Add(first.begin() + 1, first.end());
  *graph_.add_node() = std::move(node);
}

}  // namespace ingot::nv
