#include "passes/quantise/quantised_layers.h"

#include <cmath>

#include "passes/filters.h"
#include "passes/match.h"
#include "passes/precise.h"
#include "passes/quantise/codes.h"
#include "passes/quantise/packed_layers.h"
#include "passes/quantise/shared_codes.h"

namespace ingot {
namespace passes {
namespace {

bool convolves_image(const Graph& graph, const Node& node) {
  return is<op::Conv>(node.op) && provably(less_equal(graph.type(node.inputs[0]).shape[1], kImageChannels));
}

/// By node, from the graph alone: a calibration cache does not say.
std::vector<bool> never_negative(const Graph& graph) {
  std::vector<bool> result;
  for (const Node& node : graph.nodes) {
    const auto holds = [&](ValueId input) { return result[input.node]; };
    const auto* map = std::get_if<op::Map>(&node.op);
    const auto is_one_of = [&](auto... fns) { return map && ((map->fn == fns) || ...); };
    bool known = false;
    if (const auto* constant = std::get_if<op::Constant>(&node.op)) {
      const bool is_small = constant->value.count() == 1 || constant->value.shape().size() == 1;
      known = is_small && std::ranges::all_of(constant->value.to(DType::f64).values<double>(),
                                              [](double each) { return each >= 0; });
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
  ActivationQuantiser(const Graph& graph, DType dtype, const std::map<int, float>& ranges) : graph_(graph) {
    const std::vector<DType> types = code_types(graph, dtype);
    for (const auto& [layer, range] : ranges) layers_[layer] = {types[graph.nodes[layer].inputs[0].node], range};
    shared_ = shared_codings(graph, dtype == DType::i4 ? std::map<int, Coding>() : layers_);
  }

  Replacement operator()(Value value, const Sweep& sweep) const {
    if (value.node().inputs.empty()) return std::nullopt;
    const Node& node = graph_.nodes[sweep.source()];
    if (layers_.contains(sweep.source())) return quantised(value, sweep.source());
    if (is_heavy(node.op) || is_opaque(node.op) || value.node().inputs.size() != node.inputs.size()) return {};
    std::vector<Value> inputs = inputs_of(value);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (const std::optional<Coding>& coding = shared_[node.inputs[i].node])
        inputs[i] = rounded(inputs[i], *coding, node);
    }
    return inputs == inputs_of(value) ? std::nullopt : Replacement(remade(value, inputs, value.shape()));
  }

  Coding coding_of(int layer) const { return shared_[graph_.nodes[layer].inputs[0].node].value_or(layers_.at(layer)); }

  Replacement if_chosen(Value value, int id, const Node& choice) const {
    if (!layers_.contains(id)) return std::nullopt;
    Builder& builder = *value.builder;
    const Value chosen = builder.add(choice.op, {}, choice.results)[0];
    const Value is_chosen = builder.map(Fn::equal, {chosen, builder.scalar(DType::i32, id)});
    return builder.map(Fn::select, {is_chosen, quantised(value, id), value});
  }

 private:
  Value quantised(Value layer, int id) const {
    if (coding_of(id).dtype == DType::i4) return with_packed_weights(layer);
    return remade(layer, {rounded(layer.input(0), coding_of(id), graph_.nodes[id]), layer.input(1)}, layer.shape());
  }

  static Value rounded(Value x, const Coding& coding, const Node& reader) {
    x.builder->set_origins(x.node().origins);
    const Value result = rounded_to_codes(x, coding.dtype, coding.range);
    x.builder->set_origins(reader.origins);
    return result;
  }

  const Graph& graph_;
  std::map<int, Coding> layers_;
  std::vector<std::optional<Coding>> shared_;
};

}  // namespace
}  // namespace passes

Value rounded_to_codes(Value x, DType dtype, float range) {
  constexpr float kNarrowest = 1e-12F;  // The samples may have left it all zeros.
  Builder& builder = *x.builder;
  const float scale = std::max(range, kNarrowest) / static_cast<float>(quantised_range(dtype).second);
  const Value codes = passes::Quantised{x, dtype, scale}.applied_to(builder.cast(x, DType::f32));
  return builder.cast(builder.cast(codes, DType::f32) * scale, x.dtype());
}

std::vector<int> quantisable_layers(const Graph& imported) {
  const std::vector<Precise> precise = find_precise(imported);
  std::vector<int> layers;
  std::vector<bool> varies;
  for (const Node& node : imported.nodes) {
    varies.push_back(is<op::Input, op::Draws>(node.op) || is_opaque(node.op) ||
                     std::ranges::any_of(node.inputs, [&](ValueId input) { return varies[input.node]; }));
    if (!passes::Filters::of(imported, node) || !varies[node.inputs[0].node] || varies[node.inputs[1].node]) continue;
    if (precise[varies.size() - 1] == Precise::product) continue;
    const DType dtype = imported.type(node.inputs[0]).dtype;
    if (passes::is_real(dtype) && dtype != DType::f64 && !passes::convolves_image(imported, node))
      layers.push_back(static_cast<int>(varies.size()) - 1);
  }
  return layers;
}

std::vector<int> layers_of_8_bit_images(const Graph& imported, const std::set<ValueId>& inputs) {
  std::vector<bool> is_pixels;
  std::vector<int> layers;
  for (const Node& node : imported.nodes) {
    const int id = static_cast<int>(is_pixels.size());
    const bool reads_pixels = std::ranges::any_of(node.inputs, [&](ValueId input) { return is_pixels[input.node]; });
    is_pixels.push_back(inputs.contains({id}) || (reads_pixels && (is_view(node.op) || is<op::Map, op::Pad>(node.op))));
    if (reads_pixels && passes::convolves_image(imported, node)) layers.push_back(id);
  }
  return layers;
}

std::map<int, DType> types_of_layers(const Graph& imported, DType dtype, const std::map<int, float>& ranges) {
  const passes::ActivationQuantiser quantiser(imported, dtype, ranges);
  std::map<int, DType> types;
  for (const auto& [layer, range] : ranges) types[layer] = quantiser.coding_of(layer).dtype;
  return types;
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
  const passes::ActivationQuantiser quantiser(imported, dtype, ranges);
  const auto rule = [&](Value value, const passes::Sweep& sweep) {
    return quantiser.if_chosen(value, sweep.source(), choice);
  };
  return passes::sweep(imported, {passes::once_for_each_node(rule)});
}

Graph quantise_activations(const Graph& imported, DType dtype, const std::map<int, float>& ranges) {
  return passes::sweep(imported, {passes::once_for_each_node(passes::ActivationQuantiser(imported, dtype, ranges))});
}

}  // namespace ingot
