// Gathers and scatters. An index out of range is an error of the run, never a bad access.
#include "onnx/ops/common.h"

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

/// Writes each update to the place that `target` gives for it. Only updates that differ on the axes [begin, end) can
/// meet, so with a reduction those axes run in order, and the result never depends on timing.
Value scatter(NodeContext& n, Value data, Value updates, int begin, int end,
              const std::function<Coords(CustomBuilder&, const Coords&)>& target) {
  if (updates.dtype() != data.dtype()) invalid("the data and the updates differ in type");
  const std::string_view reduction = n.choice("reduction", {"none", "add", "mul", "max", "min"});
  const auto overwrite = [&](CustomBuilder& nest, const Coords& at) {
    nest.store(0, target(nest, at), nest.read(updates, at));
  };
  if (reduction == "none") return n.b.custom(updates.shape(), {data.type()}, overwrite, data)[0];

  const Fn fn = reduction == "add"   ? Fn::add
                : reduction == "mul" ? Fn::multiply
                : reduction == "max" ? Fn::max
                                     : Fn::min;
  const auto combine = [&](CustomBuilder& nest, const Coords& others) {
    const Coords ordered = nest.begin_stage(part(updates.shape(), begin, end), true);
    const Coords at = joined(joined(part(others, 0, begin), ordered), part(others, begin));
    const Coords place = target(nest, at);
    const Scalar old = nest.reload(0, data.dtype(), place), update = nest.read(updates, at);
    const DType working = data.dtype() == DType::boolean ? DType::i32 : data.dtype();
    nest.store(0, place, cast(call(fn, cast(old, working), cast(update, working)), data.dtype()));
    nest.end_stage();
  };
  return n.b.custom(joined(part(updates.shape(), 0, begin), part(updates.shape(), end)), {data.type()}, combine,
                    data)[0];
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
  return {scatter(n, data, updates, axis, axis + 1, [&](CustomBuilder& nest, const Coords& at) {
    return with(at, axis, wrapped_index(nest.read(indices, at), data.dim(axis)));
  })};
}

Items scatter_nd(NodeContext& n) {
  const Value data = n.input(0), indices = n.input(1, 1, kMaxRank);
  const int rows = indices.rank() - 1, depth = index_depth(indices, data.rank());
  const Value updates = n.b.reshape(n.input(2), joined(part(indices.shape(), 0, rows), part(data.shape(), depth)));
  return {scatter(n, data, updates, 0, rows, [&](CustomBuilder& nest, const Coords& at) {
    return joined(read_position(nest, indices, part(at, 0, rows), part(data.shape(), 0, depth)), part(at, rows));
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
