// Gathers and scatters. An index out of range is an error of the run, never a bad access.
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

Items gather(NodeContext& n) {
  const Value data = n.input(0), indices = n.input(1);
  const int axis = n.axis(0, data.rank());
  if (const auto known = n.b.known(indices); known && indices.rank() == 0) {
    return {pick(data, axis, known->front() + less(known->front(), 0) * data.dim(axis))};
  }
  return {n.b.gather(data, indices, axis)};
}

Items gather_elements_node(NodeContext& n) {
  const Value data = n.input(0);
  return {gather_elements(data, n.input(1, data.rank(), data.rank()), n.axis(0, data.rank()))};
}

/// How many axes of the data each row of indices addresses.
int index_depth(Value indices, int most) {
  const auto depth = indices.dim(-1).constant();
  if (!depth) unsupported("the last dimension of the indices must be fixed");
  if (*depth > most) invalid("the indices address {} axes, but the data has {}", *depth, most);
  return static_cast<int>(*depth);
}

/// The coordinates in `extents` that one row of indices holds.
Coords read_position(CustomBuilder& nest, Value indices, const Coords& row, const Shape& extents) {
  Coords position;
  for (int i = 0; i < std::ssize(extents); ++i) {
    position.push_back(wrapped_index(nest.read(indices, joined(row, {i})), extents[i]));
  }
  return position;
}

Items gather_nd(NodeContext& n) {
  const Value data = n.input(0), indices = n.input(1, 1, kMaxRank);
  const int batch = checked_axis(n.integer("batch_dims", 0), std::min(data.rank(), indices.rank()));
  const int rows = indices.rank() - 1, end = batch + index_depth(indices, data.rank() - batch);
  for (int i = 0; i < batch; ++i) n.b.require(equal(data.dim(i), indices.dim(i)), "the batch dimensions must agree");
  const Shape shape = joined(part(indices.shape(), 0, rows), part(data.shape(), end));
  return {n.b.generate(shape, [&](CustomBuilder& nest, const Coords& at) {
    const Coords position = read_position(nest, indices, part(at, 0, rows), part(data.shape(), batch, end));
    return nest.read(data, joined(joined(part(at, 0, batch), position), part(at, rows)));
  })};
}

/// An index from the data, and the extent of the axis that it addresses.
struct Address {
  Scalar index;
  Expr extent;
};
using Addresses = std::function<std::vector<Address>(CustomBuilder&, const Coords&)>;

/// Combines the updates into the data. Their first `axes` axes choose a place, and the rest are as wide as the data's.
Value combine(std::string_view how, Value data, Value updates, int axes, const Addresses& addresses_of) {
  Builder& b = *data.builder;
  const Value places = b.generate(part(updates.shape(), 0, axes), [&](CustomBuilder& nest, const Coords& at) {
    Expr place = 0;
    Scalar is_there = nest.condition(1);
    for (const auto& [given, extent] : addresses_of(nest, at)) {
      place = place * extent + wrapped_index(given, extent);
      const Scalar index = cast(given, DType::i64);
      is_there = call(Fn::bit_and, is_there,
                      call(Fn::bit_and, call(Fn::less_equal, nest.index(-extent), index),
                           call(Fn::less, index, nest.index(extent))));
    }
    return where(is_there, nest.index(place), nest.index(-1));
  });
  const auto as_matrix = [&](Value x, int first_column) {
    const bool is_half = x.dtype() == DType::f16 || x.dtype() == DType::bf16;
    const Value numbers = x.dtype() == DType::boolean ? cast(x, DType::i32) : is_half ? x : widen(x);
    return b.reshape(numbers, {product(part(x.shape(), 0, first_column)), product(part(updates.shape(), axes))});
  };
  const Reduction reduction = how == "add"   ? Reduction::sum
                              : how == "mul" ? Reduction::product
                              : how == "max" ? Reduction::max
                                             : Reduction::min;
  const Value rows = as_matrix(data, data.rank() - (updates.rank() - axes));
  const Value result =
      b.add(op::Scatter{reduction}, {rows, flatten(places), as_matrix(updates, axes)}, {rows.type()})[0];
  return cast(b.reshape(result, data.shape()), data.dtype());
}

/// Writes each update to the data. `addresses_of` gives its leading coordinates there, from the first `axes` of its
/// own.
Value scatter(NodeContext& n, Value data, Value updates, int axes, const Addresses& addresses_of) {
  if (updates.dtype() != data.dtype()) invalid("the data and the updates differ in type");
  const std::string_view how = n.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (how != "none") return combine(how, data, updates, axes, addresses_of);
  const auto overwrite = [&](CustomBuilder& nest, const Coords& at) {
    Coords place;
    for (const auto& [index, extent] : addresses_of(nest, part(at, 0, axes)))
      place.push_back(wrapped_index(index, extent));
    nest.store(0, joined(place, part(at, axes)), nest.read(updates, at));
  };
  return n.b.custom(updates.shape(), {data.type()}, overwrite, data)[0];
}

Items scatter_elements(NodeContext& n) {
  const Value data = n.input(0), indices = n.input(1, data.rank(), data.rank());
  Value updates = n.input(2, data.rank(), data.rank());
  const int axis = n.axis(0, data.rank());
  for (int i = 0; i < data.rank(); ++i) {
    n.b.require(less_equal(indices.dim(i), updates.dim(i)), "the indices are larger than the updates");
    if (i != axis) n.b.require(less_equal(indices.dim(i), data.dim(i)), "the indices are larger than the data");
    updates = n.b.slice(updates, i, 0, indices.dim(i));
  }
  // Graph networks repeat one index along whole rows, which then move together.
  const Shape distinct = indices.as<op::Broadcast>() ? indices.input(0).shape() : indices.shape();
  int axes = data.rank();
  const auto repeats_along = [&](int i) {
    return data.rank() - i > std::ssize(distinct) || distinct.end()[i - data.rank()] == 1;
  };
  while (axes - 1 > axis && repeats_along(axes - 1) && indices.dim(axes - 1) == data.dim(axes - 1) &&
         data.dim(axes - 1).range().min > 0)
    --axes;
  return {scatter(n, data, updates, axes, [&](CustomBuilder& nest, const Coords& at) {
    std::vector<Address> addresses;
    for (int i = 0; i < axes; ++i) {
      const Scalar index =
          i == axis ? nest.read(indices, joined(at, Coords(data.rank() - axes, 0))) : nest.index(at[i]);
      addresses.push_back({index, data.dim(i)});
    }
    return addresses;
  })};
}

Items scatter_nd(NodeContext& n) {
  const Value data = n.input(0), indices = n.input(1, 1, kMaxRank);
  const int rows = indices.rank() - 1, depth = index_depth(indices, data.rank());
  const Value updates = n.b.reshape(n.input(2), joined(part(indices.shape(), 0, rows), part(data.shape(), depth)));
  return {scatter(n, data, updates, rows, [&](CustomBuilder& nest, const Coords& at) {
    std::vector<Address> addresses;
    for (int i = 0; i < depth; ++i) addresses.push_back({nest.read(indices, joined(at, {i})), data.dim(i)});
    return addresses;
  })};
}

Items tensor_scatter(NodeContext& n) {
  const Value cache = n.input(0, 2, kMaxRank);
  const int axis = n.axis(-2, cache.rank());
  const bool circular = n.choice("mode", {"linear", "circular"}) == "circular";
  const Value update =
      n.b.reshape(n.input(1), with(cache.shape(), axis, n.input(1, cache.rank(), cache.rank()).dim(axis)));
  const Value starts = n.has(2) ? n.b.reshape(n.input(2), {cache.dim(0)}) : filled(n.b, {cache.dim(0)}, DType::i64, 0);
  const auto write = [&](CustomBuilder& nest, const Coords& at) {
    Scalar position = nest.read(starts, {at[0]}) + nest.index(at[axis]);
    if (circular) position = call(Fn::remainder, position, nest.index(cache.dim(axis)));
    nest.store(0, with(at, axis, nest.as_index(position, cache.dim(axis))), nest.read(update, at));
  };
  return {n.b.custom(update.shape(), {cache.type()}, write, cache)[0]};
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Gather", gather},
      {"GatherElements", gather_elements_node},
      {"GatherND", gather_nd},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace ingot::importer
