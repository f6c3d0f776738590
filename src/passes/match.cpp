#include "passes/match.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "ir/scalar.h"

namespace ingot::passes {

std::vector<Value> inputs_of(Value value) {
  std::vector<Value> inputs;
  for (const ValueId input : value.node().inputs) inputs.push_back({value.builder, input});
  return inputs;
}

std::array<std::array<Value, 2>, 2> either_order(Value value) {
  return {{{value.input(0), value.input(1)}, {value.input(1), value.input(0)}}};
}

Value remade(Value value, const std::vector<Value>& inputs, Shape shape) {
  return value.builder->add(value.node().op, inputs, {{value.dtype(), std::move(shape)}})[0];
}

Value remapped(Value value, const std::vector<Value>& inputs) {
  Builder& builder = *value.builder;
  if (is_map(value, Fn::saturate)) return builder.saturate(inputs[0], value.dtype());
  return is_map(value, Fn::cast) ? builder.cast(inputs[0], value.dtype())
                                 : builder.map(value.as<op::Map>()->fn, inputs);
}

bool is_real(DType dtype) { return is_float(dtype) && size_of(dtype) > 1; }

std::optional<double> uniform(Value value) {
  for (int depth = 0; depth < 4 && is_view(value.node().op); ++depth) value = value.input(0);
  const auto* constant = value.as<op::Constant>();
  if (!constant || constant->value.count() == 0) return std::nullopt;
  const Tensor& tensor = constant->value;
  const auto* bytes = static_cast<const char*>(tensor.data());
  const std::size_t size = size_of(tensor.dtype());
  if (std::memcmp(bytes, bytes + size, tensor.bytes() - size) != 0) return std::nullopt;
  return to_double(load_number(bytes, tensor.dtype(), 0), tensor.dtype());
}

bool is_about(double number, double target, DType dtype) {
  const double tolerance = dtype == DType::bf16  ? 1e-2
                           : dtype == DType::f16 ? 2e-3
                           : dtype == DType::f32 ? 2e-5
                                                 : 1e-12;
  return std::abs(number - target) <= tolerance * std::abs(target);
}

Value reshaped(Value value, Shape shape) {
  return value.builder->add(op::Reshape{}, {value}, {{value.dtype(), std::move(shape)}})[0];
}

Value stretched(Value value, Shape shape) {
  return value.builder->add(op::Broadcast{}, {value}, {{value.dtype(), std::move(shape)}})[0];
}

Value with_rank(Value value, int rank) {
  Shape shape = value.shape();
  shape.insert(shape.begin(), rank - value.rank(), 1);
  return reshaped(value, std::move(shape));
}

Value transposed(Value matrices) {
  Ints order(matrices.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[order.size() - 1], order[order.size() - 2]);
  return matrices.builder->transpose(matrices, std::move(order));
}

Value unstretched(Value value) {
  if (!value.as<op::Broadcast>()) return value;
  const Value input = value.input(0);
  for (int back = 1; back <= input.rank(); ++back) {
    if (input.dim(-back) != 1 && input.dim(-back) != value.dim(-back)) return value;
  }
  return with_rank(input, value.rank());
}

bool varies_only_along(Value operand, int rank, int axis) {
  for (int own = 0; own < operand.rank(); ++own) {
    if (operand.dim(own) != 1 && own + rank - operand.rank() != axis) return false;
  }
  return true;
}

}  // namespace ingot::passes
