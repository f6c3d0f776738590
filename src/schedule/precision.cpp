#include "schedule/precision.h"

#include <algorithm>
#include <cmath>

#include "ir/origins.h"
#include "passes/peak.h"
#include "passes/precise.h"

namespace ingot {
namespace {

/// What is known of the size of a value's elements.
enum class Magnitude {
  unknown,     ///< Inputs, coordinates, sums and squares: kept in FP32.
  activation,  ///< What layers pass to one another, which trained networks keep moderate.
  huge,        ///< Tainted by a constant that the narrow type cannot hold, such as a mask's lowest value.
};

bool overflows(const Tensor& constant, DType narrow) {
  return constant.dtype() == DType::f32 &&
         !std::isfinite(convert({.real = peak_of(constant)}, DType::f64, narrow).real);
}

bool may_leave_range(const Graph& graph, const Node& node) {
  if (const auto* reduce = std::get_if<op::Reduce>(&node.op)) {
    return !reduce->mean && (reduce->reduction == Reduction::sum || reduce->reduction == Reduction::product);
  }
  const auto* map = std::get_if<op::Map>(&node.op);
  if (map == nullptr) return is<op::Moments>(node.op);
  switch (map->fn) {
    case Fn::cast:  // The model asked for this type.
    case Fn::exp:
    case Fn::expm1:
    case Fn::power:
    case Fn::sinh:
    case Fn::cosh:
      return true;
    case Fn::divide:
      return !is<op::Constant>(graph.producer(node.inputs[1]).op);
    default:
      return map->fn == Fn::multiply && node.inputs[0] == node.inputs[1];
  }
}

bool is_computed_in_8_bits(const Analysis& analysis, int id) {
  return analysis.is_dequantisation(id) && analysis.is_alias(id) &&
         !analysis.is_source(analysis.node(id).inputs[0].node);
}

std::vector<Magnitude> magnitudes(const Analysis& analysis, std::span<const Precise> precise, DType narrow) {
  std::vector<Magnitude> result(analysis.size(), Magnitude::unknown);
  for (int id = 0; id < analysis.size(); ++id) {
    const Node& node = analysis.node(id);
    if (node.results.size() != 1 || node.results[0].dtype != DType::f32 || is_opaque(node.op)) continue;
    // An attention's bias is added in FP32 whatever its other operands are.
    const std::size_t relevant = is<op::Attention>(node.op) ? 3 : node.inputs.size();
    Magnitude largest = Magnitude::unknown;
    for (std::size_t i = 0; i < relevant; ++i) largest = std::max(largest, result[node.inputs[i].node]);

    if (const auto* constant = std::get_if<op::Constant>(&node.op)) {
      result[id] = overflows(constant->value, narrow) ? Magnitude::huge : Magnitude::unknown;
    } else if (is<op::Softmax, op::Norm>(node.op) || is_computed_in_8_bits(analysis, id)) {
      result[id] = Magnitude::activation;
    } else if (largest == Magnitude::huge) {
      result[id] = largest;
    } else if (is_heavy(node.op)) {
      result[id] = precise[id] == Precise::product ? Magnitude::unknown : Magnitude::activation;
    } else if (!may_leave_range(analysis.graph(), node) && (!is<op::Custom>(node.op) || analysis.takes_epilogue(id))) {
      result[id] = largest;
    }
  }
  return result;
}

/// The named nodes, and whatever holds their operands.
std::vector<bool> kept_in_fp32(const Analysis& analysis, std::span<const std::string> names) {
  std::vector<bool> kept(analysis.size());
  for (int id = analysis.size(); id-- > 0;) {
    if (!stands_for_any(analysis.node(id), names) && !(kept[id] && analysis.is_alias(id))) continue;
    kept[id] = true;
    for (const ValueId input : analysis.node(id).inputs) kept[input.node] = true;
  }
  return kept;
}

}  // namespace

Precisions choose_precisions(const Analysis& analysis, const ScheduleOptions& options) {
  const int size = analysis.size();
  const DType narrow = options.narrow;
  const std::vector<bool> kept = kept_in_fp32(analysis, options.fp32_nodes);
  const std::vector<Precise> precise = find_precise(analysis.graph());
  const std::vector<Magnitude> magnitude =
      narrow == DType::f32 ? std::vector<Magnitude>(size) : magnitudes(analysis, precise, narrow);
  Precisions result{std::vector<DType>(size, DType::f32), std::vector<DType>(size, DType::f32),
                    std::vector<bool>(size)};
  // Values that lead to no heavy node, such as a detector's box arithmetic, are few and keep their precision.
  std::vector<bool> leads_to_heavy(size);
  // The type in which a value's readers all want it, where they are all heavy or algorithms.
  std::vector<std::optional<DType>> wanted(size);

  for (int id = size; id-- > 0;) {
    const Node& node = analysis.node(id);
    if (node.results.empty()) continue;
    const DType declared = node.results[0].dtype;
    // Until they are scaled, such sums are far too large for 16 bits.
    const DType operands =
        is_heavy(node.op) && !is<op::Attention>(node.op) ? analysis.graph().type(node.inputs[0]).dtype : declared;
    const bool sums_codes = is_heavy(node.op) && is_quantised(operands);
    if (is_heavy(node.op)) {
      const bool narrows =
          magnitude[id] == Magnitude::activation && !sums_codes && !stands_for_any(node, options.fp32_nodes);
      result.multiplied[id] = options.backend.operand_type(narrows ? narrow : operands, options.target);
      result.tf32[id] = options.tf32 && result.multiplied[id] == DType::f32 && precise[id] != Precise::product;
    }

    if (is<op::Recurrent>(node.op)) {
      const bool narrows = declared == DType::f32 && !stands_for_any(node, options.fp32_nodes);
      result.multiplied[id] = options.backend.operand_type(narrows ? narrow : declared, options.target);
      result.tf32[id] = options.tf32 && result.multiplied[id] == DType::f32;
    }

    bool agreed = true;
    for (const int user : analysis.users(id)) {
      std::optional<DType> want;
      if (user != kGraphOutput) {
        const Node& reader = analysis.node(user);
        const bool is_bias = is<op::Attention>(reader.op) && reader.inputs.size() > 3 && reader.inputs[3].node == id;
        // The weights of a product of u8 are i8.
        if (is_heavy(reader.op) && !is_bias) want = is_integer(declared) ? declared : result.multiplied[user];
        if (is<op::Attention>(reader.op) && is_quantised(declared)) want = declared;
        if (is_algorithm(reader.op)) want = declared;
        if (analysis.is_alias(user) && reader.results[0].dtype == declared) want = wanted[user];
        if (is_heavy(reader.op) || leads_to_heavy[user]) leads_to_heavy[id] = true;
      }
      agreed = agreed && want && want == wanted[id].value_or(*want);
      wanted[id] = want;
    }
    if (!agreed) wanted[id].reset();

    const bool is_fixed = kept[id] || sums_codes || analysis.is_source(id) || is_opaque(node.op) ||
                          analysis.is_output(id) || (is<op::Custom>(node.op) && !analysis.takes_epilogue(id));
    const bool narrows =
        magnitude[id] == Magnitude::activation && leads_to_heavy[id] && precise[id] == Precise::nothing;
    result.stored[id] = is_fixed ? declared : wanted[id].value_or(narrows ? narrow : declared);
  }
  return result;
}

}  // namespace ingot
