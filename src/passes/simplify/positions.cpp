// Models build masks and indices from Range. Their elements are then Exprs of the position, which ranges can decide.
#include <algorithm>

#include "ingot/error.h"
#include "ir/scalar.h"
#include "ir/views.h"
#include "passes/match.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

using Formula = std::optional<Expr>;

Coords variables_for(const Shape& shape) {
  Coords at;
  for (const Expr& extent : shape) at.push_back(extent == 1 ? 0 : Expr::variable(static_cast<int>(at.size()), extent));
  return at;
}

/// The element of a constant that changes by a fixed step from each element to the next.
Formula progression(const Tensor& tensor, const Coords& at) {
  constexpr std::int64_t kLargest = 1 << 30;
  const auto element = [&](std::int64_t index) { return load_number(tensor.data(), tensor.dtype(), index).integer; };
  const auto is_small = [](std::int64_t number) { return -kLargest < number && number < kLargest; };
  if (tensor.count() == 0) return std::nullopt;
  const std::int64_t first = element(0), second = element(tensor.count() > 1 ? 1 : 0);
  if (!is_small(first) || !is_small(second)) return std::nullopt;
  for (std::int64_t i = 2; i < tensor.count(); ++i) {
    if (element(i) != first + i * (second - first)) return std::nullopt;
  }
  return first + dot(at, dense_strides(to_shape(tensor.shape()))) * (second - first);
}

class FormulaFinder {
 public:
  explicit FormulaFinder(const StandIn& stand_in) : stand_in_(stand_in) {}

  Formula of(Value value, const Coords& at) {
    const DType dtype = value.dtype();
    if (--nodes_left_ < 0 || (dtype != DType::i64 && dtype != DType::i32 && dtype != DType::boolean)) return {};
    if (Formula given = stand_in_ ? stand_in_(value, at) : std::nullopt) return given;
    if (const auto* constant = value.as<op::Constant>()) return progression(constant->value, at);
    if (const auto* dims = value.as<op::Dims>()) return dims->values.size() == 1 ? Formula(dims->values[0]) : Formula();
    if (const auto* custom = value.as<op::Custom>()) return of_range(custom->nest, value, at);
    if (is_view(value.node().op)) {
      return of(value.input(0), source_of(value.node().op, value.input(0).shape(), value.shape(), at));
    }
    const auto* map = value.as<op::Map>();
    if (!map) return std::nullopt;
    std::vector<Expr> args;
    for (const Value input : inputs_of(value)) {
      const Formula arg = of(input, broadcast_source(input.shape(), value.shape(), at));
      if (!arg) return std::nullopt;
      args.push_back(*arg);
    }
    const Formula result = apply(map->fn, inputs_of(value).back().dtype(), dtype, args);
    return result && dtype == DType::i32 && !fits_i32(*result) ? std::nullopt : result;
  }

 private:
  static bool fits_i32(const Expr& expr) { return expr.range().min >= INT32_MIN && expr.range().max <= INT32_MAX; }

  /// A nest that stores an index, as Range does.
  static Formula of_range(const Nest& nest, Value value, const Coords& at) {
    if (nest.code.size() != 2 || nest.code[0].opcode != Opcode::index || value.dtype() != DType::i64) return {};
    const Instruction& store = nest.code[1];
    const bool fills = store.at == nest.axes && store.guard == 1 && extents_of(nest.axes) == value.shape();
    if (!fills || value.node().results.size() != 1 || !nest.stages[0].axes.empty()) return std::nullopt;
    return nest.code[0].at[0].substitute(nest.axes, at);
  }

  const StandIn& stand_in_;
  int nodes_left_ = 32;
};

Replacement decide(Value map) {
  const Formula formula = formula_of(map, variables_for(map.shape()));
  if (!formula || !formula->constant()) return std::nullopt;
  return stretched(map.builder->dims({*formula}, {}, map.dtype()), map.shape());
}

Replacement gather_as_views(Value gather) {
  const Value data = gather.input(0), indices = gather.input(1);
  const int axis = gather.as<op::Gather>()->axis;
  const Coords at = variables_for(indices.shape());
  const Formula index = formula_of(indices, at);
  if (!index || !provably(within(*index, data.dim(axis)))) return std::nullopt;

  Shape distinct = indices.shape();
  Coords used = at, second(at.size(), 0);
  for (std::size_t i = 0; i < at.size(); ++i) {
    if (distinct[i] == 1 || !index->uses(at[i])) {
      distinct[i] = 1;
      used[i] = 0;
    }
    if (distinct[i] != 1) {
      second.assign(at.size(), 0);
      second[i] = 1;
    }
  }
  const auto index_at = [&](const Coords& position) {
    return index->substitute([&](const Atom& leaf) {
      return leaf.kind == Atom::Kind::variable ? Formula(position[leaf.id]) : std::nullopt;
    });
  };
  const Expr start = index_at(Coords(at.size(), 0)), step = index_at(second) - start, count = product(distinct);
  if (*index != start + step * dot(used, dense_strides(distinct)) || !step.constant()) return std::nullopt;

  op::Slice slice{Coords(data.rank(), 0), Coords(data.rank(), 1)};
  Shape shape = data.shape();
  slice.starts[axis] = start;
  slice.steps[axis] = count == 1 ? 1 : step;
  shape[axis] = count;
  const Value rows = gather.builder->add(std::move(slice), {data}, {{data.dtype(), shape}})[0];
  shape.insert(shape.erase(shape.begin() + axis), distinct.begin(), distinct.end());
  return stretched(reshaped(rows, shape), gather.shape());
}

}  // namespace

std::optional<Expr> formula_of(Value value, const Coords& at, const StandIn& stand_in) {
  try {
    return FormulaFinder(stand_in).of(value, at);
  } catch (const Error&) {  // An Expr overflowed.
    return std::nullopt;
  }
}

Replacement resolve_positions(Value value, const Sweep& /*sweep*/) {
  if (value.as<op::Gather>()) return gather_as_views(value);
  return value.as<op::Map>() && !is_float(value.dtype()) ? decide(value) : std::nullopt;
}

}  // namespace ingot::passes
