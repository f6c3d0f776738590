#include "ir/fold_dims.h"

#include <algorithm>

#include "ir/scalar.h"
#include "ir/views.h"

namespace ingot {
namespace {

/// Works out one element of the result.
struct Element {
  const std::vector<Known>& inputs;
  const Type& result;
  Coords at;

  std::optional<Expr> operator()(const op::Map& map) const {
    std::vector<Expr> args;
    for (const Known& input : inputs) {
      const auto value = input.at(broadcast_source(input.type.shape, result.shape, at));
      if (!value) return std::nullopt;
      args.push_back(*value);
    }
    return apply(map.fn, inputs.back().type.dtype, result.dtype, args);
  }

  std::optional<Expr> operator()(const op::Concat& concat) {
    for (const Known& input : inputs) {
      if (provably(less(at[concat.axis], input.type.shape[concat.axis]))) return input.at(at);
      at[concat.axis] = at[concat.axis] - input.type.shape[concat.axis];
    }
    return std::nullopt;
  }

  std::optional<Expr> operator()(const op::Gather& gather) {
    const auto first = at.begin() + gather.axis, last = first + std::ssize(inputs[1].type.shape);
    const std::optional<Expr> index = inputs[1].at({first, last});
    const Expr& extent = inputs[0].type.shape[gather.axis];
    if (!index || !index->constant() || !provably(less(*index, extent) * less_equal(-extent, *index))) return {};
    at.insert(at.erase(first, last), *index % extent);
    return inputs[0].at(at);
  }

  std::optional<Expr> operator()(const op::Reduce& reduce) {
    if (reduce.mean) return std::nullopt;
    Shape extents;
    for (const std::int64_t axis : reduce.axes) extents.push_back(inputs[0].type.shape[axis]);
    std::optional<Expr> total = identity_of(reduce.reduction, result.dtype).integer;
    for (std::int64_t i = 0; total && i < product(extents).offset(); ++i) {
      const Coords inner = unflatten(i, extents);
      for (std::size_t k = 0; k < inner.size(); ++k) at[reduce.axes[k]] = inner[k];
      const std::optional<Expr> value = inputs[0].at(at);
      if (!value) return std::nullopt;
      total = apply(function_of(reduce.reduction), result.dtype, result.dtype, std::vector{*total, *value});
    }
    return total;
  }

  std::optional<Expr> of(const Op& op) {
    if (const auto* map = std::get_if<op::Map>(&op)) return (*this)(*map);
    if (const auto* concat = std::get_if<op::Concat>(&op)) return (*this)(*concat);
    if (const auto* gather = std::get_if<op::Gather>(&op)) return (*this)(*gather);
    if (const auto* reduce = std::get_if<op::Reduce>(&op)) return (*this)(*reduce);
    return inputs[0].at(source_of(op, inputs[0].type.shape, result.shape, at));
  }
};

}  // namespace

std::optional<Expr> Known::at(const Coords& position) const {
  const auto index = dot(position, dense_strides(type.shape)).constant();
  if (!index || *index < 0 || *index >= std::ssize(values)) return std::nullopt;
  return values[*index];
}

std::optional<std::vector<Expr>> fold_dims(const Op& op, const std::vector<Value>& inputs, const Type& result) {
  if (is_float(result.dtype) || !(is_view(op) || is<op::Map, op::Concat, op::Gather, op::Reduce>(op))) return {};
  std::vector<Known> known;
  for (const Value& input : inputs) {
    auto values = input.builder->known(input);
    if (!values) return std::nullopt;
    known.push_back({input.type(), std::move(*values)});
  }
  return fold_elements(op, known, result);
}

std::optional<std::vector<Expr>> fold_elements(const Op& op, const std::vector<Known>& known, const Type& result) {
  const std::optional<std::int64_t> count = product(result.shape).constant();
  if (!static_extents(result.shape) || *count > Builder::kMaxDims) return std::nullopt;
  std::vector<Expr> values;
  for (std::int64_t i = 0; i < *count; ++i) {
    const std::optional<Expr> value = Element{known, result, unflatten(i, result.shape)}.of(op);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

}  // namespace ingot
