#include "passes/quantised_layers.h"

#include <cmath>

#include "passes/codes.h"
#include "passes/filters.h"
#include "passes/match.h"

namespace ingot {
namespace passes {
namespace {

/// By node, from the graph alone: a calibration cache does not say.
std::vector<bool> never_negative(const Graph& graph) {
  std::vector<bool> result;
  for (const Node& node : graph.nodes) {
    const auto holds = [&](ValueId input) { return result[input.node]; };
    const auto* map = std::get_if<op::Map>(&node.op);
    const auto is_one_of = [&](auto... fns) { return map && ((map->fn == fns) || ...); };
    bool known = false;
    if (const auto* constant = std::get_if<op::Constant>(&node.op)) {
      known = constant->value.count() == 1 && constant->value.to(DType::f64).values<double>()[0] >= 0;
    } else if (is_one_of(Fn::max)) {
      known = std::ranges::any_of(node.inputs, holds);
    } else if (is_view(node.op) || is<op::Pool, op::Reduce, op::Gather>(node.op)) {
      known = holds(node.inputs[0]);
    } else if (is<op::Concat, op::Pad>(node.op) || is_one_of(Fn::min, Fn::add, Fn::multiply, Fn::divide)) {
      known = std::ranges::all_of(node.inputs, holds);
    } else if (is_one_of(Fn::cast)) {
      known = is_float(node.results[0].dtype) && holds(node.inputs[0]);
    } else {
      known = is_one_of(Fn::sigmoid, Fn::exp, Fn::abs);
    }
    result.push_back(known);
  }
  return result;
}

class ActivationQuantiser {
 public:
  ActivationQuantiser(const Graph& graph, DType dtype, const std::map<int, float>& ranges)
      : graph_(graph), ranges_(ranges), users_(users_of(graph)), types_(code_types(graph, dtype)) {}

  Replacement operator()(Value value, const Sweep& sweep) {
    if (std::exchange(last_, sweep.source()) == sweep.source() || value.node().inputs.empty()) return std::nullopt;
    const Node& node = graph_.nodes[last_];
    if (ranges_.contains(last_)) return quantised(value);
    if (is_heavy(node.op) || runs_on_host(node.op) || value.node().inputs.size() != node.inputs.size()) return {};
    std::vector<Value> inputs = inputs_of(value);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (const auto layer = layer_for_all_readers(node.inputs[i])) inputs[i] = rounded(inputs[i], *layer);
    }
    return inputs == inputs_of(value) ? std::nullopt : Replacement(remade(value, inputs, value.shape()));
  }

  Replacement if_chosen(Value value, const Sweep& sweep, const Node& choice) {
    if (std::exchange(last_, sweep.source()) == sweep.source() || !ranges_.contains(last_)) return std::nullopt;
    Builder& builder = *value.builder;
    const Value chosen = builder.add(choice.op, {}, choice.results)[0];
    const Value is_chosen = builder.map(Fn::equal, {chosen, builder.scalar(DType::i32, last_)});
    return builder.map(Fn::select, {is_chosen, quantised(value), value});
  }

 private:
  Value quantised(Value layer) const {
    return remade(layer, {rounded(layer.input(0), last_), layer.input(1)}, layer.shape());
  }

  /// Codes would pass through views and pools, and a layer that reads codes has its weights rounded too.
  bool leads_to_float_layer(int user) const {
    if (user == kGraphOutput) return false;
    const Op& op = graph_.nodes[user].op;
    if (is_heavy(op)) return !ranges_.contains(user);
    return (is_view(op) || is<op::Pool, op::Pad, op::Concat, op::Gather>(op)) &&
           std::ranges::any_of(users_[user], [&](int next) { return leads_to_float_layer(next); });
  }

  /// Between convolutions, memory is what limits the speed, so residuals and pools read the codes too. A transformer's
  /// residuals have outliers that 8 bits would not hold.
  std::optional<int> layer_for_all_readers(ValueId value) const {
    if (is<op::Input>(graph_.producer(value).op)) return std::nullopt;
    std::optional<int> layer;
    for (const int user : users_[value.node]) {
      if (user == kGraphOutput || leads_to_float_layer(user)) return std::nullopt;
      const Node& reader = graph_.nodes[user];
      if (!is_heavy(reader.op)) continue;
      const auto* conv = std::get_if<op::Conv>(&reader.op);
      if (!conv || conv->groups > 1 || reader.inputs[0] != value) return std::nullopt;
      layer = user;
    }
    return layer;
  }

  Value rounded(Value x, int layer) const {
    Builder& builder = *x.builder;
    const DType dtype = types_[graph_.nodes[layer].inputs[0].node];
    constexpr float kNarrowest = 1e-12F;  // The samples may have left it all zeros.
    const float scale = std::max(ranges_.at(layer), kNarrowest) / static_cast<float>(quantised_range(dtype).second);
    builder.set_origins(x.node().origins);
    const Value codes = Quantised{x, dtype, scale}.applied_to(builder.cast(x, DType::f32));
    const Value result = builder.cast(builder.cast(codes, DType::f32) * scale, x.dtype());
    builder.set_origins(graph_.nodes[last_].origins);
    return result;
  }

  const Graph& graph_;
  const std::map<int, float>& ranges_;
  std::vector<std::vector<int>> users_;
  std::vector<DType> types_;
  int last_ = -1;
};

}  // namespace
}  // namespace passes

std::vector<int> quantisable_layers(const Graph& imported) {
  constexpr std::int64_t kImageChannels = 4;
  std::vector<int> layers;
  std::vector<bool> varies;
  for (const Node& node : imported.nodes) {
    varies.push_back(is<op::Input>(node.op) || runs_on_host(node.op) ||
                     std::ranges::any_of(node.inputs, [&](ValueId input) { return varies[input.node]; }));
    if (!passes::Filters::of(imported, node) || !varies[node.inputs[0].node] || varies[node.inputs[1].node]) continue;
    const auto& [dtype, shape] = imported.type(node.inputs[0]);
    const bool is_image = is<op::Conv>(node.op) && provably(less_equal(shape[1], kImageChannels));
    if (passes::is_real(dtype) && dtype != DType::f64 && !is_image)
      layers.push_back(static_cast<int>(varies.size()) - 1);
  }
  return layers;
}

std::vector<DType> code_types(const Graph& imported, DType dtype) {
  std::vector<DType> types;
  for (const bool is_unsigned : passes::never_negative(imported))
    types.push_back(is_unsigned && dtype == DType::i8 ? DType::u8 : dtype);
  return types;
}

Graph quantise_one_layer_at_a_time(Graph imported, DType dtype, const std::map<int, float>& ranges) {
  const Node choice{op::Input{static_cast<int>(imported.inputs.size())}, {}, {{DType::i32}}};
  imported.inputs.push_back({"", {static_cast<int>(imported.nodes.size())}});
  imported.nodes.push_back(choice);
  passes::ActivationQuantiser quantiser(imported, dtype, ranges);
  return passes::sweep(
      imported, {[&](Value value, const passes::Sweep& sweep) { return quantiser.if_chosen(value, sweep, choice); }});
}

Graph quantise_activations(const Graph& imported, DType dtype, const std::map<int, float>& ranges) {
  return passes::sweep(imported, {passes::ActivationQuantiser(imported, dtype, ranges)});
}

}  // namespace ingot
