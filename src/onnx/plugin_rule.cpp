#include "onnx/plugin_rule.h"

#include <fmt/ranges.h>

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

}  // namespace

Items apply_plugin(Builder& b, const std::string& op, const NodeContext::Definition& node, const ProfileSizes& sizes) {
  PluginAttributes attributes;
  for (const auto& [name, attribute] : node.attributes) attributes.add(name, attribute);
  std::vector<Value> inputs;
  std::vector<Type> types;
  for (const Item& item : node.inputs) {
    if (!std::holds_alternative<std::monostate>(item)) types.push_back(inputs.emplace_back(as_tensor(item)).type());
  }
  if (node.wanted.empty()) invalid("it has no outputs");
  const Description description(op, attributes.list, types, static_cast<int>(node.wanted.size()), sizes);
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = cast(inputs[i], description.operand_types[i]);
  const std::vector<Value> results = b.add(description.plugin_op, inputs, description.result_types);
  return {results.begin(), results.end()};
}

}  // namespace ingot::importer
