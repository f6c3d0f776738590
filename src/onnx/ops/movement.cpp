// Operators that rearrange, cut, join and pad.
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// The axes that an input or attribute lists, or else the first `count`.
std::vector<Expr> listed_axes(NodeContext& n, int input, std::size_t count) {
  const auto axes = n.argument("axes", input);
  return normalised_axes(n.b, axes.value_or(to_shape(axes_between(0, static_cast<int>(count)))), n.input(0).rank());
}

Items transpose(NodeContext& n) {
  const Value x = n.input(0);
  Ints reversed = axes_between(0, x.rank());
  std::ranges::reverse(reversed);
  return {n.b.transpose(x, checked_axes(n.get("perm", reversed), x.rank()))};
}

Items expand(NodeContext& n) {
  return {n.b.broadcast(n.input(0), n.b.broadcast_shape(n.input(0).shape(), n.sizes(1)))};
}

Items tile(NodeContext& n) {
  const Value x = n.input(0);
  const Shape repeats = n.sizes(1);
  if (std::ssize(repeats) != x.rank()) invalid("{} repeats are given for rank {}", repeats.size(), x.rank());
  Shape single, repeated, merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      single.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    single.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    merged.push_back(repeats[axis] * x.dim(axis));
  }
  return {n.b.reshape(n.b.broadcast(n.b.reshape(x, single), repeated), merged)};
}

Items concat(NodeContext& n) {
  std::vector<Value> pieces = n.inputs();
  const int axis = checked_axis(n.get<std::int64_t>("axis"), pieces[0].rank());
  // Exporters start a list with an empty tensor whose other dimensions mean nothing.
  std::erase_if(pieces, [&](Value piece) { return axis < piece.rank() && piece.dim(axis) == 0; });
  return {pieces.empty() ? n.input(0) : n.b.concat(pieces, axis)};
}

Items split(NodeContext& n) {
  const Value x = n.input(0);
  const int axis = n.axis(0, x.rank()), count = n.output_count();
  if (count == 0 || n.integer("num_outputs", count) != count) invalid("num_outputs is not the number of outputs");
  const Expr chunk = ceil_div(x.dim(axis), count);
  Shape sizes = with(Shape(count, chunk), count - 1, x.dim(axis) - chunk * (count - 1));
  if (n.has("split")) sizes = to_shape(n.get<Ints>("split"));
  if (n.has(1)) sizes = n.sizes(1);
  if (std::ssize(sizes) != count) invalid("{} sizes are given for {} outputs", sizes.size(), count);
  Items pieces;
  Expr start = 0;
  for (const Expr& size : sizes) {
    n.b.require(less_equal(0, size), "a size must not be negative");
    pieces.emplace_back(n.b.slice(x, axis, start, size));
    start = start + size;
  }
  n.b.require(equal(start, x.dim(axis)), "the sizes must add up to the dimension that is split");
  return pieces;
}

constexpr std::int64_t kBeyondAnySize = std::int64_t{1} << 48;

/// A start or an end of a slice, counted from the front and clamped to [lowest, highest].
Expr slice_bound(Builder& b, const Expr& bound, const Expr& extent, const Expr& lowest, const Expr& highest) {
  if (const auto number = bound.constant()) {
    // Exporters write "to the end" as the largest or lowest integer, of either width.
    const bool narrow = *number == INT32_MAX || *number == -INT32_MAX || *number == INT32_MIN;
    if (narrow && !extent.constant()) b.require(less(extent, INT32_MAX), "a 32-bit slice bound is too small");
    if (std::abs(*number) == kBeyondAnySize || (narrow && !extent.constant())) return *number > 0 ? highest : lowest;
  }
  return b.simplified(min(max(b.simplified(bound + less(bound, 0) * extent), lowest), highest));
}

Items slice(NodeContext& n) {
  const Value x = n.input(0);
  const auto given_starts = n.argument("starts", 1), given_ends = n.argument("ends", 2);
  if (!given_starts || !given_ends) invalid("the starts or the ends are missing");
  const std::vector<Expr> axes = listed_axes(n, 3, given_starts->size());
  const auto per_axis = [&](std::vector<Expr> numbers, Shape others) {
    for (Expr& number : numbers) {
      const bool huge = number.constant() || number.range().min == INT64_MIN;
      if (huge) number = min(max(number, -kBeyondAnySize), kBeyondAnySize);
    }
    return spread(axes, numbers, std::move(others));
  };
  Coords starts = per_axis(*given_starts, Shape(x.rank(), 0));
  const Coords ends = per_axis(*given_ends, Shape(x.rank(), kBeyondAnySize));
  const Coords steps = per_axis(n.has(4) ? n.exprs(4) : Shape(axes.size(), 1), Shape(x.rank(), 1));
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr &extent = x.dim(axis), &step = steps[axis];
    n.b.require(negate(equal(step, 0)), "a step must not be zero");
    const Expr backward = less(step, 0), direction = 1 - 2 * backward;
    starts[axis] = slice_bound(n.b, starts[axis], extent, 0, extent - backward);
    const Expr end = slice_bound(n.b, ends[axis], extent, -backward, extent - backward);
    shape.push_back(n.b.simplified(max(ceil_div((end - starts[axis]) * direction, max(step, -step)), 0)));
  }
  return {n.b.slice(x, starts, steps, shape)};
}

Expr padded_source(std::string_view mode, const Expr& position, const Expr& extent) {
  if (mode == "edge") return min(max(position, 0), extent - 1);
  if (mode == "wrap") return position % extent;
  const Expr last = extent - 1;
  const bool folds_once = provably(both(less_equal(-last, position), less_equal(position, 2 * last)));
  const Expr phase = folds_once ? max(position, -position) : position % (2 * last);
  return min(phase, 2 * last - phase);
}

Items pad(NodeContext& n) {
  Value x = n.input(0);
  const std::string_view mode = n.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const auto pads = n.argument("pads", 1);
  if (!pads || pads->size() % 2 != 0) invalid("pads must hold two numbers for each axis");
  const int count = static_cast<int>(pads->size() / 2);
  const std::vector<Expr> axes = listed_axes(n, 3, x.rank());
  Coords before = spread(axes, part(*pads, 0, count), Shape(x.rank(), 0));
  Coords after = spread(axes, part(*pads, count), Shape(x.rank(), 0));
  const Value attribute = like(x, n.real("value", 0));
  const Value fill = n.has(2) && product(n.input(2).shape()) != 0 ? n.scalar(2) : attribute;
  if (mode == "constant") return {n.b.pad(x, fill, before, after)};

  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(max(x.dim(axis) + before[axis] + after[axis], 0));
    const Expr kept = x.dim(axis) + min(before[axis], 0) + min(after[axis], 0);
    n.b.require(less_equal(min(shape[axis], 1), kept), "there must be elements to pad with");
    x = n.b.slice(x, axis, -min(before[axis], 0), max(kept, 0));
  }
  return {n.b.generate(shape, [&](CustomBuilder& nest, Coords at) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (before[axis] == 0 && after[axis] == 0) continue;
      at[axis] = padded_source(mode, at[axis] - max(before[axis], 0), x.dim(axis));
    }
    return nest.read(x, at);
  })};
}

Items depth_to_space(NodeContext& n) {
  const Value x = n.input(0, 4, 4);
  const Expr block = n.positive("blocksize"), channels = x.dim(1) / (block * block);
  const bool depth_first = n.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Shape depth = depth_first ? Shape{block, block, channels} : Shape{channels, block, block};
  const Value blocks = n.b.reshape(x, joined(inserted(depth, 0, x.dim(0)), part(x.shape(), 2)));
  const Value moved = n.b.transpose(blocks, depth_first ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3});
  return {n.b.reshape(moved, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block})};
}

Items space_to_depth(NodeContext& n) {
  const Value x = n.input(0, 4, 4);
  const Expr block = n.positive("blocksize"), height = x.dim(2) / block, width = x.dim(3) / block;
  const Value blocks = n.b.reshape(x, {x.dim(0), x.dim(1), height, block, width, block});
  return {n.b.reshape(n.b.transpose(blocks, {0, 3, 5, 1, 2, 4}), {x.dim(0), x.dim(1) * block * block, height, width})};
}

Items reverse_sequence(NodeContext& n) {
  const Value x = n.input(0, 2, kMaxRank);
  const int batch = checked_axis(n.integer("batch_axis", 1), 2), time = checked_axis(n.integer("time_axis", 0), 2);
  const Value lengths = n.b.reshape(n.input(1), {x.dim(batch)});
  return {n.b.generate(x.shape(), [&](CustomBuilder& nest, const Coords& at) {
    const Scalar step = nest.index(at[time]), mirrored = nest.read(lengths, {at[batch]}) - 1 - step;
    return nest.read(x, with(at, time, nest.as_index(where(is_negative(mirrored), step, mirrored), x.dim(time))));
  })};
}

Items trilu(NodeContext& n) {
  const Value x = n.input(0, 2, kMaxRank);
  const Value first = n.has(1) ? n.scalar(1) : to_value(n.b, 0);
  const Value rows = along(iota(n.b, x.dim(-2)), 0, 2), diagonal = iota(n.b, x.dim(-1)) - rows;
  const Value kept =
      n.flag("upper", true) ? call(Fn::less_equal, first, diagonal) : call(Fn::less_equal, diagonal, first);
  return {where(kept, x, like(x, 0))};
}

}  // namespace

Operators movement_operators() {
  return {
      {"Concat", concat},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"Pad", pad},
      {"ReverseSequence", reverse_sequence},
      {"Slice", slice},
      {"SpaceToDepth", space_to_depth},
      {"Split", split},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Trilu", trilu},
  };
}

}  // namespace ingot::importer
