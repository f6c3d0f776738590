#include "build/writer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "plugin/bridge.h"
#include "plugin/stock.h"

namespace ingot::nv {
namespace {

Names write_results(Writer& w) {
  using enum LayerType;
  switch (w.layer.type) {
    case kCONVOLUTION:
    case kDECONVOLUTION:
    case kPOOLING:
    case kRESIZE:
    case kGRID_SAMPLE:
    case kLRN:
      return write_window(w);
    case kACTIVATION:
    case kUNARY:
    case kELEMENTWISE:
    case kSELECT:
    case kPARAMETRIC_RELU:
    case kSCALE:
    case kSOFTMAX:
    case kNORMALIZATION:
    case kREDUCE:
    case kFULLY_CONNECTED:
    case kMATRIX_MULTIPLY:
    case kEINSUM:
    case kQUANTIZE:
    case kDEQUANTIZE:
      return write_arithmetic(w);
    case kPLUGIN_V2:
    case kPLUGIN_V3:
      return write_plugin(w);
    case kITERATOR:
    case kLOOP_OUTPUT:
    case kRAGGED_SOFTMAX:
    case kREVERSE_SEQUENCE:
    case kCUMULATIVE:
      return write_sequence(w);
    case kFILL:
      return {write_fill(w)};
    case kNMS:
      return write_suppression(w);
    case kASSERTION:
      return w.own_ops("Assert", {w.in(0)}, {{"message", w.layer.words}}, 0);
    case kATTENTION_OUTPUT:
    case kROTARY_EMBEDDING:
    case kKVCACHE_UPDATE:
    case kDYNAMIC_QUANTIZE:
    case kMOE:
    case kDIST_COLLECTIVE:
      return {write_transformer(w)};
    default:
      return write_movement(w);
  }
}

}  // namespace

onnx::NodeProto write_layer(const Layer& layer, ModelDraft& draft) {
  for (const NetworkTensor* input : layer.inputs) {
    if (input != nullptr) input->info();  // So that a fault in an earlier layer is not laid at this one's door.
  }
  Writer w(layer, draft);
  try {
    for (const Name& result : write_results(w)) w.function.add_output(result);
  } catch (const Error& error) {
    fail("layer '{}': {}", layer.name, error.what());
  }
  w.function.set_domain(Writer::kDomain);
  w.function.set_name(fmt::format("layer{}", draft.model.functions_size()));
  w.function.add_opset_import()->set_version(Writer::kOpset);

  onnx::NodeProto call;
  call.set_name(layer.name);
  call.set_domain(Writer::kDomain);
  call.set_op_type(w.function.name());
  *call.mutable_input() = w.function.input();
  for (const NetworkTensor* output : layer.outputs) call.add_output(output->key);
  *draft.model.add_functions() = std::move(w.function);
  return call;
}

Names write_plugin(Writer& w) {
  Names inputs;
  for (int i = 0; i < std::ssize(w.layer.inputs); ++i) inputs.push_back(w.batched(i, w.in(i)));
  const StockFields* stock = w.layer.type == LayerType::kPLUGIN_V2 ? stock_fields(plugin_v2(*w.layer.plugin)) : nullptr;
  std::vector<Attribute> attributes;
  for (const auto& [name, value] : stock != nullptr ? *stock : StockFields{{kTicketAttribute, w.layer.ticket}}) {
    std::visit([&](auto number) { attributes.emplace_back(name.c_str(), number); }, value);
  }
  Extents shape_inputs(w.s.count);
  std::iota(shape_inputs.begin(), shape_inputs.end(), std::ssize(inputs) - w.s.count);
  if (!shape_inputs.empty()) attributes.emplace_back(kShapeInputsAttribute, shape_inputs);
  return w.own_ops(w.layer.plugin->name(), inputs, attributes, static_cast<int>(w.layer.outputs.size()));
}

Writer::Writer(const Layer& written, ModelDraft& draft)
    : layer(written), s(layer.resolved()), batch_axes(layer.graph->batch_axes()), draft_(draft) {
  for (const NetworkTensor* input : layer.inputs) {
    if (input != nullptr) function.add_input(input->key);
  }
}

const NetworkTensor& Writer::tensor(int input) const {
  if (!has(input)) fail("input {} is missing", input);
  return *layer.inputs[input];
}

Name Writer::in(int input) const { return tensor(input).key; }
const Extents& Writer::shape(int input) const { return tensor(input).info().shape; }
DType Writer::dtype(int input) const { return tensor(input).info().dtype; }

Extents Writer::axes(std::uint32_t mask) const {
  Extents list;
  for (int bit = 0; bit < 32; ++bit) {
    if ((mask >> bit & 1) != 0) list.push_back(axis(bit));
  }
  if (list.empty() || list.back() >= rank()) fail("the mask {:#b} names no axes, or more than the input has", mask);
  return list;
}

std::int64_t Writer::only_axis() const {
  const Extents list = axes(s.axes);
  if (list.size() > 1) fail("the mask {:#b} must name just one axis", s.axes);
  return list[0];
}

Name Writer::in_like(int input, int other) {
  if (dtype(input) == dtype(other)) return in(input);
  if (is_real(dtype(input)) && !is_real(dtype(other)))
    fail("input {} is {}, but input {} is {}. Add a cast", input, name_of(dtype(input)), other, name_of(dtype(other)));
  return cast(in(input), dtype(other));
}

Extents Writer::with_batch(const Dims& dims, std::int64_t batch) const {
  Extents extents = extents_of(dims);
  extents.insert(extents.begin(), batch_axes, batch);
  return extents;
}

Names Writer::ops(const std::string& type, const Names& inputs, const std::vector<Attribute>& attributes, int results) {
  onnx::NodeProto& node = *function.add_node();
  node.set_name(layer.name);
  node.set_op_type(type);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  for (const Attribute& attribute : attributes) *node.add_attribute() = attribute.proto;
  for (int i = 0; i < results; ++i) node.add_output(fmt::format("(Step {}.{})", function.node_size(), i));
  return {node.output().begin(), node.output().end()};
}

Names Writer::own_ops(const std::string& type, const Names& inputs, const std::vector<Attribute>& attributes,
                      int results) {
  Names names = ops(type, inputs, attributes, results);
  function.mutable_node()->rbegin()->set_domain(kDomain);
  return names;
}

Name Writer::moved(const Name& x, int rank, int from, int to) {
  if (std::min(from, to) < 0 || std::max(from, to) >= rank) fail("an axis is out of range for a rank of {}", rank);
  Extents order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return op("Transpose", {x}, {{"perm", order}});
}

Name Writer::batched(int input, const Name& value) {
  for (int other = 0; batch_axes > 0 && shape(input).at(0) == 1 && other < std::ssize(layer.inputs); ++other) {
    if (shape(other).at(0) != -1) continue;
    const Name batch = op("Shape", {in(other)}, {{"end", 1}});
    return op("Expand", {value, op("Concat", {batch, ints(Extents(rank(input) - 1, 1))}, {{"axis", 0}})});
  }
  return value;
}

Name Writer::weights(const Weights& values, const Extents& shape, WeightsRole role) {
  const std::string_view kind = kRoleNames[static_cast<int>(role)];
  const std::int64_t count = count_of(shape);
  if (values.count != count || (count > 0 && values.values == nullptr)) {
    fail("it has {} {} weights, but needs {} for the shape {}", values.values != nullptr ? values.count : 0, kind,
         count, shape);
  }
  const auto& named = layer.graph->weights_names;
  const bool is_named = named.contains(key_of(values));
  Name name = is_named ? named.at(key_of(values)) : fmt::format("{} {}", layer.name, kind);
  while (!is_named && draft_.weights_names.contains(name)) name += "'";
  if (std::ranges::count(function.input(), name) == 0) function.add_input(name);
  // Named weights are stored once, so that a refit reaches all their uses.
  if (!draft_.weights_names.insert(name).second) return op("Reshape", {name, ints(shape)}, {{"allowzero", 1}});

  const DType dtype = dtype_of(values.type);
  if (draft_.is_sketch && count > kLongestShape) {
    declare(*draft_.model.mutable_graph()->add_input(), {name, dtype, shape});
    return name;
  }
  onnx::TensorProto& proto = *draft_.model.mutable_graph()->add_initializer();
  proto.set_name(name);
  proto.set_data_type(static_cast<int>(dtype));
  proto.mutable_dims()->Add(shape.begin(), shape.end());
  const bool is_packed = dtype == DType::i4 || dtype == DType::f4e2m1;
  proto.set_raw_data(static_cast<const char*>(values.values), is_packed ? (count + 1) / 2 : count * size_of(dtype));
  return name;
}

}  // namespace ingot::nv
