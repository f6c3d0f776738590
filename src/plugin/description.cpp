#include "plugin/description.h"

#include <algorithm>

#include "base/fail.h"
#include "base/number.h"
#include "plugin/registry.h"

namespace ingot {

Description::Description(std::string name, std::span<const ingot_attribute> given, std::span<const Type> operands,
                         int results, const ProfileSizes& sizes)
    : ingot_node{}, plugin_op{std::move(name)}, sizes_(sizes) {
  std::vector<ingot_tensor> tensors;
  for (const Type& type : operands) {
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
  for (const ingot_tensor& input : std::span(tensors).first(operands.size())) {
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
  return sizes_.range_of(decode(dimension));
} catch (const std::exception&) {
  return {0, 1, INT64_MAX};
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
  for (const std::int64_t extent : std::span(tensor.shape, tensor.rank)) type.shape.push_back(decode(extent));
  return type;
}

}  // namespace ingot
