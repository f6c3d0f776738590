#include "plugin/description.h"

#include <algorithm>

#include "base/fail.h"
#include "base/number.h"
#include "plugin/registry.h"

namespace ingot {

Description::Description(std::string name, std::span<const ingot_attribute> given, std::span<const Type> operands,
                         int results, Surroundings surroundings)
    : ingot_node{}, plugin_op{std::move(name)}, around_(std::move(surroundings)) {
  std::vector<ingot_tensor> tensors;
  for (const Type& type : operands) {
    kept_inputs.push_back(static_cast<int>(tensors.size()));
    ingot_tensor& tensor = tensors.emplace_back(static_cast<int>(type.dtype), static_cast<int>(type.shape.size()));
    std::ranges::transform(type.shape, tensor.shape, [&](const Expr& extent) { return encode(extent); });
  }
  tensors.resize(operands.size() + results);
  static_cast<ingot_node&>(*this) = {plugin_op.name.c_str(),
                                     given.data(),
                                     static_cast<int>(given.size()),
                                     static_cast<int>(operands.size()),
                                     results,
                                     tensors.data(),
                                     tensors.data() + operands.size()};

  const ingot_plugin plugin = plugin_for(plugin_op.name);
  if (const char* error = plugin.describe(plugin.user, this)) fail(ErrorCode::invalid_model, "its plugin: {}", error);
  for (const ingot_tensor& input : std::span(tensors).first(kept_inputs.size())) {
    operand_types.push_back(type_of(input).dtype);
  }
  for (const ingot_tensor& output : std::span(tensors).last(results)) result_types.push_back(type_of(output));
}

std::int64_t Description::apply(ingot_arithmetic arithmetic, std::int64_t a, std::int64_t b) noexcept try {
  using Function = Expr (*)(const Expr&, const Expr&);
  static constexpr std::array<Function, 8> kFunctions{operator+, operator-, operator*, operator/,
                                                      min,       max,       equal,     less};
  return encode(kFunctions.at(arithmetic)(decode(a), decode(b)));
} catch (const std::exception&) {
  return -1;  // No exception may cross the plugin. This is refused if it reaches a shape.
}

ingot_range Description::range_of(std::int64_t dimension) const noexcept try {
  return around_.sizes.range_of(at_most(decode(dimension)));
} catch (const std::exception&) {
  return {0, 1, INT64_MAX};
}

int Description::take_values(int input, std::span<std::int64_t> values) noexcept try {
  const std::vector<Expr> elements = around_.elements(kept_inputs.at(input));
  if (elements.size() > values.size()) return -1;
  std::ranges::transform(elements, values.begin(), [&](const Expr& element) { return encode(element); });
  std::shift_left(inputs + input, inputs + input_count--, 1);
  kept_inputs.erase(kept_inputs.begin() + input);
  has_taken_values_ = true;
  return static_cast<int>(elements.size());
} catch (const std::exception&) {
  return -1;
}

std::int64_t Description::size_from_output(int output, std::int64_t most) noexcept try {
  if (output < 0 || output >= output_count) return -1;
  const Expr bound = max(at_most(decode(most)), 0);
  return encode(found_sizes.emplace_back(output, around_.new_symbol({0, bound.range().max}), bound).symbol);
} catch (const std::exception&) {
  return -1;
}

Expr Description::at_most(const Expr& dimension) const {
  return dimension.substitute([&](const Atom& atom) -> std::optional<Expr> {
    for (const FoundSize& size : found_sizes) {
      const Atom* symbol = size.symbol.atom();
      if (symbol != nullptr && atom.kind == Atom::Kind::symbol && atom.id == symbol->id) return size.most;
    }
    return std::nullopt;
  });
}

std::int64_t Description::encode(const Expr& dimension) {
  if (dimension.constant().value_or(-1) >= 0) return dimension.offset();
  const auto position = std::ranges::find(dynamic_, dimension) - dynamic_.begin();
  if (position == std::ssize(dynamic_)) dynamic_.push_back(dimension);
  return -2 - position;
}

Expr Description::decode(std::int64_t dimension) const {
  if (dimension >= 0) return dimension;
  if (dimension == -1 || -2 - dimension >= std::ssize(dynamic_)) {
    fail(ErrorCode::unsupported, "its plugin gave a dimension that does not follow from those of its inputs");
  }
  return dynamic_[-2 - dimension];
}

Type Description::type_of(const ingot_tensor& tensor) const {
  Type type{static_cast<DType>(tensor.dtype)};
  if (static_cast<int>(type.dtype) != tensor.dtype || !is_valid(type.dtype) || tensor.rank < 0 ||
      tensor.rank > INGOT_MAX_RANK) {
    fail(ErrorCode::invalid_model, "its plugin gave a tensor the type {} and the rank {}", tensor.dtype, tensor.rank);
  }
  for (const std::int64_t extent : std::span(tensor.shape, tensor.rank))
    type.shape.push_back(has_taken_values_ ? max(decode(extent), 0) : decode(extent));  // Values may be negative.
  return type;
}

}  // namespace ingot
