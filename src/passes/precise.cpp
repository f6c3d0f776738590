#include "passes/precise.h"

#include <algorithm>
#include <array>

#include "passes/peak.h"

namespace ingot {
namespace passes {
namespace {

/// A constant that is added is a table of positions if it reaches this, where FP16 counts in quarters.
constexpr float kLargeOffset = 256;

/// What a float value is made of.
enum class Content {
  constants,
  positions,  ///< Arithmetic on wide integers and constants alone.
  displaced,  ///< Positions plus data, such as a grid and its flow, or scores and their distances.
  data,
};

bool is_wide_integer(DType dtype) { return is_integer(dtype) && size_of(dtype) >= 4; }

template <Fn... fns>
bool is_map_of(const Node& node) {
  const auto* map = std::get_if<op::Map>(&node.op);
  return map != nullptr && ((map->fn == fns) || ...);
}

/// Whether the result hangs on the last digits of the argument or, for a logarithm, on its smallest values.
bool magnifies_rounding(Fn fn, DType result) {
  constexpr std::array kSensitive{Fn::sin, Fn::cos, Fn::tan, Fn::log, Fn::floor, Fn::ceil, Fn::remainder};
  return fn == Fn::cast ? is_wide_integer(result) : std::ranges::count(kSensitive, fn) > 0;
}

/// Whether a nest takes the elements of an input through such a function, as samplers do with their coordinates.
bool magnifies_rounding(const Nest& nest, int slot) {
  std::vector<bool> derived;
  for (const Instruction& instruction : nest.code) {
    const bool reads = std::ranges::any_of(instruction.args, [&](int arg) { return derived[arg]; });
    if (reads && instruction.opcode == Opcode::apply && magnifies_rounding(instruction.fn, instruction.dtype))
      return true;
    derived.push_back(is_float(instruction.dtype) &&
                      (reads || (instruction.opcode == Opcode::load && instruction.slot == slot)));
  }
  return false;
}

bool magnifies_rounding(const Node& node, int input) {
  if (const auto* map = std::get_if<op::Map>(&node.op)) return magnifies_rounding(map->fn, node.results[0].dtype);
  if (const auto* custom = std::get_if<op::Custom>(&node.op)) return magnifies_rounding(custom->nest, input);
  return is<op::Nms, op::Detect, op::Fourier>(node.op) && input == 0;
}

class PreciseFinder {
 public:
  explicit PreciseFinder(const Graph& graph) : graph_(graph) {
    for (const Node& node : graph.nodes) {
      contents_.push_back(content_of(node));
      follows_layer_.push_back(reads_layer(node) || (is_heavy(node.op) && !is_shallow(node)));
    }
  }

  std::vector<Precise> find() const {
    std::vector<Precise> found(graph_.nodes.size());
    std::vector<bool> needed(graph_.nodes.size());
    for (std::size_t id = found.size(); id-- > 0;) {
      const Node& node = graph_.nodes[id];
      const bool is_exact = is_exact_product(node, needed[id]);
      const bool is_counted = contents_[id] == Content::positions || contents_[id] == Content::displaced;
      found[id] = is_exact ? Precise::product : needed[id] || is_counted ? Precise::result : Precise::nothing;
      const bool passes_on = is_exact || (needed[id] && !is_heavy(node.op) && !starts_afresh(node));
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (holds_floats(node.inputs[i]) && (passes_on || magnifies_rounding(node, i)))
          needed[node.inputs[i].node] = true;
      }
    }
    return found;
  }

 private:
  static bool starts_afresh(const Node& node) { return is<op::Softmax, op::Norm>(node.op) || is_opaque(node.op); }

  bool holds_floats(ValueId value) const { return is_float(graph_.type(value).dtype); }
  bool reads(const Node& node, Content content) const {
    return std::ranges::any_of(node.inputs,
                               [&](ValueId input) { return holds_floats(input) && contents_[input.node] == content; });
  }
  bool reads_layer(const Node& node) const {
    return std::ranges::any_of(node.inputs, [&](ValueId input) { return follows_layer_[input.node]; });
  }

  /// A transform of coordinates, or filters over a raw signal. FP32 costs these little.
  bool is_shallow(const Node& node) const {
    if (!is<op::MatMul, op::Conv>(node.op)) return false;
    const Shape& shape = graph_.type(node.inputs[0]).shape;
    return is<op::Conv>(node.op) ? shape[1] == 1 : shape.back().constant().value_or(INT64_MAX) <= kMostCoordinates;
  }

  bool is_exact_product(const Node& node, bool is_needed) const {
    if (!is<op::MatMul, op::Conv>(node.op) || graph_.type(node.inputs[0]).dtype != DType::f32) return false;
    if (is<op::Conv>(node.op)) return is_needed && is_shallow(node);
    if (reads(node, Content::positions)) return true;
    // What a layer has made is rounded already, so a deep product of it would gain nothing.
    return is_shallow(node) ? is_needed || !reads(node, Content::constants) : is_needed && !reads_layer(node);
  }

  bool adds_large_constant(const Node& node) const {
    return is_map_of<Fn::add, Fn::subtract>(node) && std::ranges::any_of(node.inputs, [&](ValueId input) {
             const auto* constant = std::get_if<op::Constant>(&graph_.producer(input).op);
             return constant && constant->value.dtype() == DType::f32 && peak_of(constant->value) >= kLargeOffset;
           });
  }

  Content content_of(const Node& node) const {
    const auto is_constant = [&](ValueId input) { return contents_[input.node] == Content::constants; };
    if (is<op::Constant>(node.op) || (!node.inputs.empty() && std::ranges::all_of(node.inputs, is_constant)))
      return Content::constants;
    if (node.results.empty() || !is_float(node.results[0].dtype) || starts_afresh(node)) return Content::data;
    if (is_map_of<Fn::cast>(node) && is_wide_integer(graph_.type(node.inputs[0]).dtype)) return Content::positions;

    const bool is_sum = is<op::Concat>(node.op) || is_map_of<Fn::add, Fn::subtract, Fn::select, Fn::min, Fn::max>(node);
    const bool is_linear =
        is_sum || (is<op::MatMul>(node.op) ? is_shallow(node) : !is_heavy(node.op) && !is_curve(node));
    if (!is_linear || (!is_sum && reads(node, Content::data))) return Content::data;
    if (reads(node, Content::displaced)) return Content::displaced;
    if (reads(node, Content::positions)) return reads(node, Content::data) ? Content::displaced : Content::positions;
    return adds_large_constant(node) ? Content::displaced : Content::data;
  }

  static bool is_curve(const Node& node) {
    return is<op::Map>(node.op) && !is_map_of<Fn::cast, Fn::multiply, Fn::divide, Fn::remainder, Fn::negate, Fn::abs,
                                              Fn::floor, Fn::ceil, Fn::round>(node);
  }

  const Graph& graph_;
  std::vector<Content> contents_;
  std::vector<bool> follows_layer_;
};

}  // namespace
}  // namespace passes

std::vector<Precise> find_precise(const Graph& graph) { return passes::PreciseFinder(graph).find(); }

}  // namespace ingot
