// Operators that read or change a shape and leave the elements in their order.
#include <numeric>

#include "ir/views.h"
#include "onnx/flow/branches.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

Items identity(NodeContext& n) { return {n.item(0)}; }

Items shape(NodeContext& n) {
  const Value x = n.input(0);
  const auto bound = [&](std::string_view attribute, int otherwise) {
    const std::int64_t axis = n.integer(attribute, otherwise);
    return static_cast<int>(std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const Shape dimensions = part(x.shape(), bound("start", 0), bound("end", x.rank()));
  return {n.b.dims(dimensions, {std::ssize(dimensions)})};
}

Items size(NodeContext& n) { return {to_value(n.b, product(n.input(0).shape()))}; }

/// Only a number from the data can turn out to be Reshape's -1.
bool comes_from_data(const Expr& number) {
  bool found = false;
  number.for_each_leaf([&](const Atom& leaf) { found |= leaf.range.min < 0; });
  return found;
}

/// Whether the input can have elements to reshape while a computed size is 0. Other sizes keep their plain form, on
/// which fusions depend: they are 0 only if the input is empty or does not fit the shape.
bool may_be_zero_alone(const Expr& size, const Expr& count, bool has_inferred) {
  if (count / size * size == count) return false;
  bool is_foreign = false;
  size.for_each_leaf([&](const Atom& leaf) { is_foreign |= !count.uses(Expr::symbol(leaf.id, leaf.range)); });
  return is_foreign || has_inferred;
}

Items reshape(NodeContext& n) {
  const Value x = n.input(0);
  const bool zero_copies = !n.flag("allowzero");
  Shape target = n.exprs(1), given;
  if (std::ssize(target) > kMaxRank) unsupported("rank {} is over the limit of {}", target.size(), kMaxRank);
  if (std::ranges::count(target, -1) > 1) invalid("the shape {} has more than one -1", text(target));
  const Expr count = product(x.shape());
  const bool has_inferred = std::ranges::count(target, -1) > 0;
  std::vector<Expr> inferred;
  for (int axis = 0; axis < std::ssize(target); ++axis) {
    Expr extent = target[axis];
    const bool coded = extent.constant() || comes_from_data(extent);
    if (coded) n.b.require(less_equal(-1, extent), "a dimension of the new shape is below -1");
    inferred.push_back(coded ? less(extent, 0) : 0);
    if (zero_copies && axis < x.rank() && extent != x.dim(axis) &&
        (coded || may_be_zero_alone(extent, count, has_inferred))) {
      extent = extent + equal(extent, 0) * x.dim(axis);
    }
    given.push_back(coded && !target[axis].constant() ? max(extent, -extent) : select(inferred.back(), 1, extent));
  }
  const Expr rest = count / product(given);
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    target[axis] = select(inferred[axis], rest, given[axis]);
    if (!inferred[axis].constant()) target[axis] = max(target[axis], 0);
  }
  return {n.b.reshape(x, target)};
}

Items flatten_node(NodeContext& n) {
  const Value x = n.input(0);
  const int axis = n.integer("axis", 1) == x.rank() ? x.rank() : n.axis(1, x.rank());
  return {n.b.reshape(x, {product(part(x.shape(), 0, axis)), product(part(x.shape(), axis))})};
}

Items squeeze(NodeContext& n) {
  const Value x = n.input(0);
  if (const auto axes = n.argument("axes", 1); axes && !axes->empty()) {
    const std::vector<Expr> dropped = normalised_axes(n.b, *axes, x.rank());
    for (const Expr& axis : dropped) {
      n.b.require(equal(around_axis(x.shape(), axis)[1], 1), "a squeezed dimension must be 1");
    }
    return {n.b.reshape(x, drop_axes(x.shape(), dropped))};
  }
  Shape kept;
  std::optional<int> open;  // The first axis that may or may not be 1.
  for (const Expr& extent : x.shape()) {
    const std::optional<bool> is_one = n.region.fixed_by_profiles(equal(extent, 1));
    if (is_one == true) continue;
    if (!is_one && open)
      n.b.require(negate(equal(extent, 1)), "only one dynamic dimension may be 1: give Squeeze its axes");
    if (!is_one && !open) open = static_cast<int>(kept.size());
    kept.push_back(extent);
  }
  if (!open) return {n.b.reshape(x, kept)};
  const auto branches = std::make_shared<Branches>(n.region, n.b.dims({equal(kept[*open], 1)}, {}, DType::boolean));
  const auto squeezed = [&](bool is_one) {
    Region& side = branches->side(is_one);
    side.builder().set_origins({n.name()});
    return Items{side.builder().reshape(side.adopt(x), is_one ? without(kept, *open) : kept)};
  };
  return branches->join(squeezed(false), squeezed(true));
}

Items unsqueeze(NodeContext& n) {
  const Value x = n.input(0);
  const auto axes = n.argument("axes", 1);
  if (!axes) invalid("the axes are missing");
  if (std::ssize(*axes) > kMaxRank) unsupported("{} axes are over the limit on rank of {}", axes->size(), kMaxRank);
  const int rank = x.rank() + static_cast<int>(axes->size());
  const Shape added = spread(normalised_axes(n.b, *axes, rank), Shape(axes->size(), 1), Shape(rank, 0));
  Shape shape = added;
  Expr source = 0;
  for (int axis = 0; axis < rank; ++axis) {
    for (int i = 0; i < x.rank(); ++i) {
      shape[axis] = shape[axis] + both(equal(added[axis], 0), equal(source, i)) * x.dim(i);
    }
    source = source + 1 - added[axis];
  }
  // With axes that come as data these are long sums, and a bound keeps their products from being multiplied out.
  const Expr largest = std::accumulate(x.shape().begin(), x.shape().end(), Expr(1),
                                       [](const Expr& a, const Expr& b) { return max(a, b); });
  for (Expr& extent : shape) extent = static_extents(added) ? extent : max(min(extent, largest), 0);
  return {n.b.reshape(x, shape)};
}

}  // namespace

Operators shape_operators() {
  return {
      {"Flatten", flatten_node},
      {"Identity", identity},
      {"Reshape", reshape, "An empty input's own dimension of 0 stays 0 wherever the new shape puts it."},
      {"Shape", shape},
      {"Size", size},
      {"Squeeze", squeeze, "Without axes, of the dimensions that the profiles leave open only the first may be 1."},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace ingot::importer
