// Operators that read an image at positions given by other data.
#include "onnx/ops/products.h"
#include "onnx/ops/taps.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

Scalar clamp_to_axis(Scalar position, const Expr& extent) {
  return call(Fn::min, call(Fn::max, position, like(position, 0)),
              real_index(*position.builder, extent - 1, position.dtype));
}

class GridSampler {
 public:
  explicit GridSampler(NodeContext& n)
      : mode_(n.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
        padding_(n.choice("padding_mode", {"zeros", "border", "reflection"})),
        corners_(n.flag("align_corners")) {}

  /// `coordinate` is from -1 to 1 across the axis.
  Taps taps(Scalar coordinate, const Expr& extent) const {
    const Scalar scaled = (coordinate + 1) * span(coordinate, extent) / 2, position = corners_ ? scaled : scaled - 0.5;
    if (mode_.ends_with("linear")) return linear_taps(fold(position, extent), extent);
    if (mode_ == "nearest") return {zero_padded(call(Fn::round, fold(position, extent)), like(position, 1), extent)};
    Taps taps;
    for (int offset = -1; offset <= 2; ++offset) {
      const Scalar neighbour = call(Fn::floor, position) + offset;
      taps.push_back(zero_padded(fold(neighbour, extent), cubic_weight(position - neighbour, -0.75), extent));
    }
    return taps;
  }

 private:
  Scalar span(Scalar model, const Expr& extent) const {
    return real_index(*model.builder, corners_ ? extent - 1 : extent, model.dtype);
  }

  /// Brings a position inside the axis, unless the padding is zeros.
  Scalar fold(Scalar position, const Expr& extent) const {
    if (padding_ == "zeros") return position;
    if (padding_ == "reflection") {
      const double edge = corners_ ? 0 : -0.5;
      const Scalar period = call(Fn::max, span(position, extent) * 2, like(position, 1));
      const Scalar phase = call(Fn::remainder, call(Fn::abs, position - edge), period);
      position = call(Fn::min, phase, period - phase) + edge;
    }
    return clamp_to_axis(position, extent);
  }

  std::string_view mode_, padding_;
  bool corners_;
};

Items grid_sample(NodeContext& n) {
  const Value x = n.input(0, 3, kMaxRank), grid = n.input(1, x.rank(), x.rank());
  const int rank = x.rank() - 2;
  n.b.require(both(equal(grid.dim(0), x.dim(0)), equal(grid.dim(-1), rank)), "the grid does not fit the input");
  const GridSampler sampler(n);
  const DType working = x.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const Shape shape = joined(part(x.shape(), 0, 2), part(grid.shape(), 1, rank + 1));
  return {n.b.generate(shape, [&](CustomBuilder& nest, const Coords& at) {
    std::vector<Taps> taps = exact_taps(part(at, 0, 2));
    for (int axis = 0; axis < rank; ++axis) {
      const Scalar coordinate = nest.read(grid, joined(without(at, 1), {rank - 1 - axis}));
      taps.push_back(sampler.taps(cast(coordinate, working), x.dim(axis + 2)));
    }
    return cast(interpolate(nest, x, taps), x.dtype());
  })};
}

/// Columns `first` and the next of [regions, n], which are x and y, as [regions, 2] of y and x.
Value corner(Value regions, int first) {
  return regions.builder->slice(regions, {0, first + 1}, {1, -1}, {regions.dim(0), 2});
}

Value pair_of(Value model, const Shape& numbers) { return cast(model.builder->dims(numbers, {2}), model.dtype()); }

Items roi_align(NodeContext& n) {
  const Value x = n.input(0, 4, 4), images = n.input(2, 1, 1);
  const bool average = n.choice("mode", {"avg", "max"}) == "avg";
  const bool half_pixel = n.opset() >= 16 && n.choice("coordinate_transformation_mode",
                                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Shape bins = {n.integer("output_height", 1), n.integer("output_width", 1)};
  const Value regions =
      widen(n.b.reshape(n.input(1), {images.dim(0), 4})) * n.real("spatial_scale", 1) - (half_pixel ? 0.5 : 0);
  const Value starts = corner(regions, 0), sizes = corner(regions, 2) - starts;
  const Value bin_sizes = (half_pixel ? sizes : call(Fn::max, sizes, like(sizes, 1))) / pair_of(sizes, bins);
  // Without a sampling ratio each region has its own number of samples, and the nest runs over the largest.
  const std::int64_t ratio = n.integer("sampling_ratio", 0);
  const Value samples = ratio > 0 ? n.b.broadcast(like(sizes, static_cast<double>(ratio)), sizes.shape())
                                  : call(Fn::max, call(Fn::ceil, bin_sizes), like(sizes, 0));
  Shape most =
      ratio > 0 ? Shape(2, ratio) : n.region.integers(cast(n.b.reduce(samples, {Reduction::max, {0}}), DType::i32));
  for (Expr& count : most) count = max(count, 1);

  return {n.b.generate(joined({images.dim(0), x.dim(1)}, bins), [&](CustomBuilder& nest, const Coords& at) {
    const Expr image = nest.as_index(nest.read(images, {at[0]}), x.dim(0));
    const auto count = [&](int axis) { return nest.read(samples, {at[0], axis}); };
    const Scalar result = reduce_over(nest, most, average ? Reduction::sum : Reduction::max, [&](const Coords& sample) {
      std::vector<Taps> taps = exact_taps({image, at[1]});
      Scalar used = nest.condition(1), inside = used;
      for (int axis = 0; axis < 2; ++axis) {
        const Scalar step = real_index(nest, sample[axis], sizes.dtype());
        const Scalar bin = real_index(nest, at[axis + 2], step.dtype) + (step + 0.5) / count(axis);
        const Scalar position = nest.read(starts, {at[0], axis}) + bin * nest.read(bin_sizes, {at[0], axis});
        used = call(Fn::bit_and, used, call(Fn::less, step, count(axis)));
        inside = call(Fn::bit_and, inside, lies_within(position, x.dim(axis + 2), 1));
        taps.push_back(linear_taps(clamp_to_axis(position, x.dim(axis + 2)), x.dim(axis + 2)));
      }
      std::optional<Scalar> value;
      for_each_tap(nest, x, taps,
                   [&](Scalar term) { value = value ? call(average ? Fn::add : Fn::max, *value, term) : term; });
      return where(used, where(inside, *value, like(*value, 0)), like(*value, average ? 0 : -kInfinity));
    });
    const Scalar total = count(0) * count(1);  // A region with no area has no samples.
    return cast(where(call(Fn::less, like(total, 0), total), average ? result / total : result, like(result, 0)),
                x.dtype());
  })};
}

Items max_roi_pool(NodeContext& n) {
  const Value x = n.input(0, 4, 4), given = widen(n.b.reshape(n.input(1), {n.input(1, 2, 2).dim(0), 5}));
  const Shape bins = to_shape(n.get<Ints>("pooled_shape"));
  if (bins.size() != 2) invalid("pooled_shape must hold 2 numbers");
  const Value scaled = given * n.real("spatial_scale", 1);
  const Value regions = where(is_negative(scaled), call(Fn::ceil, scaled - 0.5), call(Fn::floor, scaled + 0.5));
  const Value starts = corner(regions, 1);
  const Value bin_sizes = call(Fn::max, corner(regions, 3) - starts + 1, like(starts, 1)) / pair_of(starts, bins);
  return {n.b.generate(joined({given.dim(0), x.dim(1)}, bins), [&](CustomBuilder& nest, const Coords& at) {
    const Expr image = nest.as_index(cast(nest.read(given, {at[0], 0}), DType::i64), x.dim(0));
    const Scalar largest = reduce_over(nest, part(x.shape(), 2), Reduction::max, [&](const Coords& pixel) {
      Scalar value = nest.read(x, joined({image, at[1]}, pixel));
      for (int axis = 0; axis < 2; ++axis) {
        const Scalar size = nest.read(bin_sizes, {at[0], axis}), bin = real_index(nest, at[axis + 2], size.dtype);
        const Scalar offset = real_index(nest, pixel[axis], size.dtype) - nest.read(starts, {at[0], axis});
        const Scalar in_bin = call(Fn::bit_and, call(Fn::less_equal, call(Fn::floor, bin * size), offset),
                                   call(Fn::less, offset, call(Fn::ceil, (bin + 1) * size)));
        value = where(in_bin, value, like(value, -kInfinity));
      }
      return value;
    });
    return where(call(Fn::equal, largest, like(largest, -kInfinity)), like(largest, 0), largest);
  })};
}

/// Samples every tap of every window into columns, and multiplies those by the weights.
Items deform_conv(NodeContext& n) {
  const Value x = n.input(0, 3, kMaxRank), weights = n.input(1, x.rank(), x.rank());
  const int rank = x.rank() - 2;
  const op::Window window = read_window(n, kernel_size(n, weights), part(x.shape(), 2));
  const Expr groups = n.integer("group", 1), offset_groups = n.integer("offset_group", 1);
  const Shape kernel = to_shape(window.size), per_tap = {x.dim(0), offset_groups, product(kernel)};
  Shape places;
  for (int axis = 0; axis < rank; ++axis) places.push_back(window_count(window, axis, x.dim(axis + 2)));
  n.b.require(both(less(0, offset_groups), equal(x.dim(1) % offset_groups, 0)),
              "offset_group must divide the channels");
  const Value offsets = widen(n.b.reshape(n.input(2), joined(joined(per_tap, {rank}), places)));
  const std::optional<Value> mask =
      n.has(4) ? std::optional(n.b.reshape(n.input(4), joined(per_tap, places))) : std::nullopt;

  const Value columns =
      n.b.generate(joined(with(per_tap, 1, x.dim(1)), places), [&](CustomBuilder& nest, const Coords& at) {
        const Coords shared = with(at, 1, at[1] / (x.dim(1) / offset_groups)), tap = unflatten(at[2], kernel);
        std::vector<Taps> taps = exact_taps(part(at, 0, 2));
        for (int i = 0; i < rank; ++i) {
          const Expr regular = at[i + 3] * window.strides[i] + tap[i] * window.dilations[i] - window.pads_before[i];
          const Scalar position =
              real_index(nest, regular, offsets.dtype()) + nest.read(offsets, inserted(shared, 3, i));
          taps.push_back(linear_taps(position, x.dim(i + 2)));
        }
        const Scalar sample = cast(interpolate(nest, x, taps), x.dtype());
        return mask ? sample * nest.read(*mask, shared) : sample;
      });
  const Expr depth = product(part(weights.shape(), 1));
  const Value sums = n.b.matmul(n.b.reshape(weights, {groups, weights.dim(0) / groups, depth}),
                                n.b.reshape(columns, {x.dim(0), groups, depth, product(places)}));
  const Value y = n.b.reshape(sums, joined({x.dim(0), weights.dim(0)}, places));
  return {n.has(3) ? y + along(n.input(3), 1, y.rank()) : y};
}

/// TensorFlow's: each region is (top, left, bottom, right) as shares of the image, and its corners are sampled.
Items crop_and_resize(NodeContext& n) {
  const Value x = n.input(0, 4, 4), images = n.input(2, 1, 1),
              regions = widen(n.b.reshape(n.input(1), {images.dim(0), 4}));
  const Shape size = n.sizes(3);
  if (size.size() != 2) invalid("crop_size must hold 2 numbers");
  const bool is_nearest = n.choice("mode", {"bilinear", "nearest"}) == "nearest";
  const double outside = n.real("extrapolation_value", 0);
  return {n.b.generate(joined({images.dim(0), x.dim(1)}, size), [&](CustomBuilder& nest, const Coords& at) {
    std::vector<Taps> taps = exact_taps({nest.as_index(nest.read(images, {at[0]}), x.dim(0)), at[1]});
    Scalar inside = nest.condition(1);
    for (int axis = 0; axis < 2; ++axis) {
      const Scalar first = nest.read(regions, {at[0], axis}), last = nest.read(regions, {at[0], axis + 2});
      const auto real = [&](const Expr& number) { return real_index(nest, number, first.dtype); };
      const Expr extent = x.dim(axis + 2);
      const Scalar share =
          select(less(1, size[axis]), real(at[axis + 2]) / real(max(size[axis] - 1, 1)), like(first, 0.5));
      const Scalar position = (first * (-share + 1) + last * share) * real(extent - 1);
      inside = call(Fn::bit_and, inside, lies_within(position, extent));
      taps.push_back(linear_taps(is_nearest ? call(Fn::floor, position + 0.5) : position, extent));
    }
    const Scalar sample = interpolate(nest, x, taps);
    return cast(where(inside, sample, like(sample, outside)), x.dtype());
  })};
}

Items affine_grid(NodeContext& n) {
  const Shape size = n.sizes(1), places = part(size, 2);
  const int rank = static_cast<int>(places.size());
  if (rank != 2 && rank != 3) invalid("the size must hold 4 or 5 numbers");
  const Value theta = n.b.reshape(n.input(0), {size[0], rank, rank + 1});
  const int inset = n.flag("align_corners") ? 1 : 0;
  return {n.b.generate(joined(without(size, 1), {rank}), [&](CustomBuilder& nest, const Coords& at) {
    const auto entry = [&](int column) {
      return cast(nest.read(theta, {at[0], at.back(), column}), compute_type(theta.dtype()));
    };
    Scalar sum = entry(rank);
    for (int axis = 0; axis < rank; ++axis) {
      const Scalar centre = real_index(nest, 2 * at[axis + 1] + 1 - places[axis], sum.dtype);
      sum = sum + entry(rank - 1 - axis) * (centre / real_index(nest, max(places[axis] - inset, 1), sum.dtype));
    }
    return cast(sum, theta.dtype());
  })};
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", affine_grid},  {"DeformConv", deform_conv}, {"GridSample", grid_sample},
      {"MaxRoiPool", max_roi_pool}, {"RoiAlign", roi_align},     {"com.microsoft.CropAndResize", crop_and_resize},
  };
}

}  // namespace ingot::importer
