#include "schedule/analysis.h"

#include <algorithm>

#include "ir/task.h"
#include "lower/lower.h"

namespace ingot {

Analysis::Analysis(const Graph& graph) : graph_(graph), users_(users_of(graph)), nests_(graph.nodes.size()) {}

bool Analysis::is_output(int id) const { return std::ranges::count(users(id), kGraphOutput) > 0; }

bool Analysis::is_alias(int id) const {
  const Node& alias = node(id);
  if (is_view(alias.op)) return true;
  const auto* map = std::get_if<op::Map>(&alias.op);
  if (map == nullptr || map->fn != Fn::cast || alias.results[0].dtype != DType::f32) return false;
  const DType from = graph_.type(alias.inputs[0]).dtype;
  return is<op::Constant>(graph_.producer(alias.inputs[0]).op) ? compute_type(from) == DType::f32 : is_quantised(from);
}

bool Analysis::is_dequantisation(int id) const {
  for (const Fn fn : {Fn::multiply, Fn::subtract}) {
    const auto* map = std::get_if<op::Map>(&node(id).op);
    if (map != nullptr && map->fn == fn && is<op::Constant>(graph_.producer(node(id).inputs[1]).op))
      id = node(id).inputs[0].node;
  }
  return is<op::Map>(node(id).op) && is_alias(id) && is_quantised(graph_.type(node(id).inputs[0]).dtype);
}

bool Analysis::is_elementwise(int id) const {
  const Op& op = node(id).op;
  if (is_view(op) || is<op::Dims, op::Map, op::Concat, op::Pad, op::Gather, op::Unpack>(op)) return true;
  if (!is<op::Custom>(op) || !takes_epilogue(id)) return false;
  const Nest& body = nest(id);
  const Shape& shape = node(id).results[0].shape;
  if (extents_of(body.axes) != shape) return false;
  if (std::ranges::any_of(body.stages, [](const Stage& stage) { return !stage.axes.empty(); })) return false;
  return is_own_point(body, std::ranges::find(body.code, Opcode::store, &Instruction::opcode)->at);
}

bool Analysis::takes_epilogue(int id) const {
  const auto* custom = std::get_if<op::Custom>(&node(id).op);
  if (custom == nullptr)
    return is<op::MatMul, op::PackedProduct, op::Conv, op::Reduce, op::Moments, op::Pool, op::Softmax, op::Norm>(
        node(id).op);
  if (custom->updates || node(id).results.size() != 1) return false;
  int stores = 0;
  for (const Instruction& instruction : custom->nest.code) {
    if (instruction.opcode == Opcode::reload) return false;
    if (instruction.opcode == Opcode::store) stores += instruction.guard == 1 ? 1 : 2;
  }
  return stores == 1;
}

const Nest& Analysis::nest(int id) const {
  std::optional<Nest>& cached = nests_[id];
  if (!cached) {
    std::vector<Type> inputs;
    for (const ValueId input : node(id).inputs) inputs.push_back(graph_.type(input));
    cached = lower(node(id).op, inputs, node(id).results);
  }
  return *cached;
}

}  // namespace ingot
