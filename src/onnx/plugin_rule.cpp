#include "onnx/plugin_rule.h"

#include <fmt/ranges.h>

#include "onnx/rule/arrangement.h"
#include "onnx/rule/common.h"
#include "plugin/description.h"

namespace ingot::importer {
namespace {

/// Attributes in the plugins' form, with the memory that they point to.
class PluginAttributes {
 public:
  void add(const std::string& name, const Attribute& attribute) {
    name_ = name.c_str();
    std::visit([&](const auto& value) { put(value); }, attribute);
  }

  std::vector<ingot_attribute> list;

 private:
  template <class List>
  void keep(int dtype, List values) {
    const auto kept = std::make_shared<List>(std::move(values));
    list.push_back({name_, dtype, std::ssize(*kept), kept->data()});
    memory_.push_back(kept);
  }

  void put(std::int64_t value) { put(Ints{value}); }
  void put(double value) { put(std::vector{value}); }
  void put(const Ints& values) { keep(static_cast<int>(DType::i64), values); }
  void put(const std::vector<double>& values) {
    keep(static_cast<int>(DType::f32), std::vector<float>(values.begin(), values.end()));
  }
  void put(const std::string& value) { keep(INGOT_TEXT, value); }
  void put(const std::vector<std::string>& values) {
    put(fmt::to_string(fmt::join(values, std::string_view("\0", 1))));
  }
  void put(const Tensor& value) {
    list.push_back({name_, static_cast<int>(value.dtype()), value.count(), value.data()});
  }
  void put(const auto& /*graph*/) { unsupported("attribute '{}' is of a kind that no plugin can be given", name_); }

  const char* name_ = nullptr;
  std::vector<std::shared_ptr<void>> memory_;
};

/// The shape in which the plugin reads or writes an operand.
Shape stored_shape(const Description& node, int operand, const Shape& shape) {
  return node.layouts.contains(operand) ? arranged_shape(shape, node.layouts.at(operand)) : shape;
}

std::vector<Value> operands_for(const Description& node, const std::vector<Value>& inputs) {
  std::vector<Value> operands;
  for (int i = 0; i < node.input_count; ++i) {
    const Value x = cast(inputs[node.kept_inputs[i]], node.operand_types[i]);
    operands.push_back(node.layouts.contains(i) ? arranged(x, node.layouts.at(i)) : x);
  }
  return operands;
}

void read_found_sizes(const Description& node, Builder& b, const std::vector<Value>& written) {
  for (const auto& [output, symbol, most] : node.found_sizes) {
    if (written[output].rank() != 0 || is_float(written[output].dtype()))
      invalid("its plugin takes a size from output {}, which is not one integer", output);
    if (!symbol.constant()) b.add(op::BindDims{{symbol}}, {cast(written[output], DType::i64)}, {});
    b.require(less_equal(symbol, most), "a plugin's output must fit the size that it declared");
  }
}

Value result_of(const Description& node, int output, Value written) {
  Builder& b = *written.builder;
  const int operand = node.input_count + output;
  const Shape &shape = node.result_types[output].shape, stored = stored_shape(node, operand, shape);
  if (stored != written.shape()) written = b.reshape(b.slice(flatten(written), 0, 0, product(stored)), stored);
  if (!node.layouts.contains(operand)) return written;
  const ingot_layout& layout = node.layouts.at(operand);
  return restored(written, layout, shape.rbegin()[layout.space_rank]);
}

}  // namespace

Items apply_plugin(Region& region, const std::string& op, const NodeContext::Definition& node,
                   const ProfileSizes& sizes) {
  PluginAttributes attributes;
  for (const auto& [name, attribute] : node.attributes) attributes.add(name, attribute);
  std::vector<Value> inputs;
  std::vector<Type> types;
  for (const Item& item : node.inputs) {
    if (!std::holds_alternative<std::monostate>(item)) types.push_back(inputs.emplace_back(as_tensor(item)).type());
  }
  if (node.wanted.empty()) invalid("it has no outputs");
  const Description description(op, attributes.list, types, static_cast<int>(node.wanted.size()),
                                {sizes, [&](int input) { return region.integers(inputs[input]); },
                                 [&](Interval range) { return region.new_symbol(range); }});
  std::vector<Type> written_types = description.result_types;
  for (int operand = description.input_count; Type& type : written_types) {
    for (Expr& extent : type.shape) extent = description.at_most(extent);
    type.shape = stored_shape(description, operand++, type.shape);
  }
  Builder& b = region.builder();
  const std::vector<Value> written = b.add(description.plugin_op, operands_for(description, inputs), written_types);
  read_found_sizes(description, b, written);
  Items results;
  for (int i = 0; i < description.output_count; ++i) results.emplace_back(result_of(description, i, written[i]));
  return results;
}

}  // namespace ingot::importer
