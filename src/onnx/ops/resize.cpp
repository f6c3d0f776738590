// Resize. For each axis, small tables say which inputs make each output, and with what weights.
#include "onnx/ops/taps.h"
#include "onnx/rule/common.h"
#include "onnx/rule/element_types.h"

namespace ingot::importer {
namespace {

/// How nearest sampling rounded before opset 11 gave it a choice.
constexpr std::string_view kUpWhenShrinking = "up when shrinking";

struct Settings {
  std::string_view mode, transform = "asymmetric", rounding = kUpWhenShrinking;
  double cubic_a = -0.75, extrapolation = 0;
  bool antialias = false, exclude_outside = false;

  bool crops() const { return transform == "tf_crop_and_resize"; }
};

/// One axis that changes. Its Values are f64 of rank 0.
struct Axis {
  int axis;
  Expr from, to;
  /// The scale is grown / original. They are kept apart so that whole sizes give exact positions.
  Value grown, original;
  std::optional<Value> crop_start, crop_end;

  Value scale() const { return grown / original; }
};

/// The f64 position in the input of each output.
Value source_positions(Builder& b, const Settings& settings, const Axis& axis) {
  const Value i = cast(iota(b, axis.to), DType::f64);
  const Value from = to_value(b, axis.from, DType::f64), to = to_value(b, axis.to, DType::f64);
  const Value exact_to = from * axis.grown / axis.original, single = call(Fn::equal, to, like(to, 1));
  const Value centres = (i + 0.5) * axis.original / axis.grown;
  if (settings.transform == "asymmetric") return i * axis.original / axis.grown;
  if (settings.transform == "tf_half_pixel_for_nn") return centres;
  if (settings.transform == "half_pixel") return centres - 0.5;
  if (settings.transform == "pytorch_half_pixel") return where(single, like(i, 0), centres - 0.5);
  if (settings.transform == "half_pixel_symmetric") return centres - 0.5 + from / 2 * (like(i, 1) - to / exact_to);
  const Value last = to - 1;
  if (!settings.crops()) return where(single, like(i, 0), i * (from - 1) / last);
  const Value span = (*axis.crop_end - *axis.crop_start) * (from - 1);
  return *axis.crop_start * (from - 1) + where(single, span / 2, i * span / last);
}

Value nearest_indices(Value positions, std::string_view rounding, Value scale) {
  // Scales are FP32, so a position that is within their error of a tie is one.
  positions = cast(cast(positions, DType::f32), DType::f64);
  if (rounding == kUpWhenShrinking)
    positions = where(call(Fn::less, scale, like(scale, 1)), call(Fn::ceil, positions), positions);
  if (rounding == "round_prefer_floor") positions = positions - 0.5;
  if (rounding == "round_prefer_ceil") positions = positions + 0.5;
  const bool up = rounding == "ceil" || rounding == "round_prefer_floor";
  return cast(call(up ? Fn::ceil : Fn::floor, positions), DType::i32);
}

/// The whole number of times that each input repeats, if nearest sampling comes to just that.
std::optional<std::int64_t> repetition(Region& region, const Settings& settings, const Axis& axis) {
  const bool centred =
      settings.transform.find("half_pixel") != std::string::npos && !settings.transform.starts_with("tf");
  const bool repeats = centred ? settings.rounding.starts_with("round")
                               : settings.transform == "asymmetric" &&
                                     (settings.rounding == "floor" || settings.rounding == kUpWhenShrinking);
  const auto factor = (axis.to / axis.from).constant();
  if (settings.mode != "nearest" || !repeats || !factor || axis.to != axis.from * *factor) return std::nullopt;
  const auto scale = region.constant(axis.scale());
  const bool whole = scale ? scale->values<double>()[0] == static_cast<double>(*factor)
                           : axis.grown == to_value(region.builder(), axis.to, DType::f64);
  return whole ? factor : std::nullopt;
}

/// Output i reads the inputs first[i] + t, clamped to the axis, with the weights [i, t].
struct Filter {
  Value first, weights;
};

Filter make_filter(Region& region, const Settings& settings, const Axis& axis, DType dtype) {
  Builder& b = region.builder();
  const Value positions = source_positions(b, settings, axis);
  const int radius = settings.mode == "cubic" ? 2 : 1;
  // Antialiasing stretches the filter by as much as the axis shrinks.
  const Value squeeze = settings.antialias ? call(Fn::min, axis.scale(), like(positions, 1)) : like(positions, 1);
  const Expr reach = max(region.integers(cast(call(Fn::ceil, like(squeeze, radius) / squeeze), DType::i64))[0], 1);
  const Value first = call(Fn::floor, positions) - to_value(b, reach - 1, DType::f64);
  Value weights = b.generate({axis.to, 2 * reach}, [&](CustomBuilder& nest, const Coords& at) {
    const Scalar index = nest.read(first, {at[0]}) + real_index(nest, at[1], DType::f64);
    const Scalar distance = (index - nest.read(positions, {at[0]})) * nest.read(squeeze, {});
    const Scalar weight = radius == 2 ? cubic_weight(distance, settings.cubic_a) : linear_weight(distance);
    if (!settings.exclude_outside) return weight;
    const Scalar before_end = call(Fn::less, index, real_index(nest, axis.from, DType::f64));
    return where(call(Fn::bit_and, before_end, call(Fn::bit_not, is_negative(index))), weight, like(weight, 0));
  });
  if (settings.antialias || settings.exclude_outside) weights = weights / b.reduce(weights, {Reduction::sum, {1}});
  return {cast(first, DType::i32), cast(weights, dtype)};
}

Shape resized_shape(Value x, std::span<const Axis> axes) {
  Shape shape = x.shape();
  for (const Axis& axis : axes) shape[axis.axis] = axis.to;
  return shape;
}

Value resize_nearest(Region& region, const Settings& settings, Value x, std::span<const Axis> axes) {
  std::vector<std::variant<std::int64_t, Value>> sources;
  for (const Axis& axis : axes) {
    if (const auto factor = repetition(region, settings, axis)) {
      sources.emplace_back(*factor);
    } else {
      sources.emplace_back(
          nearest_indices(source_positions(region.builder(), settings, axis), settings.rounding, axis.scale()));
    }
  }
  return region.builder().generate(resized_shape(x, axes), [&](CustomBuilder& nest, Coords at) {
    for (std::size_t i = 0; i < axes.size(); ++i) {
      Expr& index = at[axes[i].axis];
      const auto* table = std::get_if<Value>(&sources[i]);
      index = table ? clamped_index(nest.read(*table, {index}), axes[i].from) : index / std::get<0>(sources[i]);
    }
    return nest.read(x, at);
  });
}

Tap read_tap(CustomBuilder& nest, const Filter& filter, const Axis& axis, const Expr& output, const Expr& tap) {
  const Scalar index = nest.read(filter.first, {output}) + real_index(nest, tap, DType::i32);
  return {clamped_index(index, axis.from), nest.read(filter.weights, {output, tap})};
}

/// Two taps on each of two axes are cheapest in one pass. Wider filters take a pass for each axis.
Value resize_filtered(Region& region, const Settings& settings, Value x, std::span<const Axis> axes) {
  const DType dtype = x.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const std::size_t together = settings.mode == "linear" && !settings.antialias ? 2 : 1;
  while (!axes.empty()) {
    const std::span<const Axis> pass = axes.last(std::min(together, axes.size()));
    axes = axes.first(axes.size() - pass.size());
    std::vector<Filter> filters;
    for (const Axis& axis : pass) filters.push_back(make_filter(region, settings, axis, dtype));
    x = region.builder().generate(resized_shape(x, pass), [&](CustomBuilder& nest, const Coords& at) {
      std::vector<Taps> taps = exact_taps(at);
      if (settings.antialias) {
        return reduce_over(nest, {filters[0].weights.dim(1)}, Reduction::sum, [&](const Coords& tap) {
          taps[pass[0].axis] = {read_tap(nest, filters[0], pass[0], at[pass[0].axis], tap[0])};
          return interpolate(nest, x, taps);
        });
      }
      for (std::size_t i = 0; i < pass.size(); ++i) {
        taps[pass[i].axis].clear();
        for (int tap = 0; tap < *filters[i].weights.dim(1).constant(); ++tap) {
          taps[pass[i].axis].push_back(read_tap(nest, filters[i], pass[i], at[pass[i].axis], tap));
        }
      }
      return interpolate(nest, x, taps);
    });
  }
  return x;
}

Value resample(NodeContext& n, const Settings& settings, std::vector<Axis> axes) {
  const Value x = n.input(0);
  std::erase_if(axes, [&](const Axis& axis) {
    const auto scale = n.region.constant(axis.scale());
    const bool unit = axis.grown == axis.original || (scale && scale->values<double>()[0] == 1);
    return unit && !settings.crops();
  });
  if (axes.empty()) return x;
  Value y = (settings.mode == "nearest" ? resize_nearest : resize_filtered)(n.region, settings, x, axes);
  if (y.dtype() != x.dtype() && is_integer(x.dtype())) {
    const auto [lowest, highest] = bounds_of(x.dtype());
    y = clamp(call(Fn::round, y), lowest, highest);
  }
  y = cast(y, x.dtype());
  for (const Axis& axis : settings.crops() ? axes : std::vector<Axis>{}) {
    const Value positions = along(source_positions(n.b, settings, axis), axis.axis, x.rank());
    const Value beyond = call(Fn::less, to_value(n.b, axis.from - 1, DType::f64), positions);
    y = where(call(Fn::bit_or, is_negative(positions), beyond), like(y, settings.extrapolation), y);
  }
  return y;
}

Expr whole_number(NodeContext& n, Value real) { return max(n.region.integers(cast(real, DType::i64))[0], 0); }

std::vector<Axis> by_scales(NodeContext& n, const Ints& axes, Value scales) {
  std::vector<Axis> result;
  scales = n.b.reshape(scales, {std::ssize(axes)});
  for (int i = 0; i < std::ssize(axes); ++i) {
    const Expr& from = n.input(0).dim(static_cast<int>(axes[i]));
    const Value scale = pick(scales, 0, i);
    const auto known = n.region.constant(scale);
    const Value real_to = call(Fn::floor, to_value(n.b, from, scale.dtype()) * scale);
    const Expr to = known && known->to(DType::f64).values<double>()[0] == 1 ? from : whole_number(n, real_to);
    result.push_back({static_cast<int>(axes[i]), from, to, cast(scale, DType::f64), n.b.scalar(DType::f64, 1)});
  }
  return result;
}

std::vector<Axis> by_sizes(NodeContext& n, const Ints& axes, const Shape& sizes, std::string_view policy) {
  if (sizes.size() != axes.size()) invalid("{} sizes are given for {} axes", sizes.size(), axes.size());
  std::vector<Axis> result;
  std::optional<Value> common;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Expr& from = n.input(0).dim(static_cast<int>(axes[i]));
    result.push_back({static_cast<int>(axes[i]), from, sizes[i], to_value(n.b, sizes[i], DType::f64),
                      to_value(n.b, from, DType::f64)});
    const Value scale = result.back().scale();
    common = common ? call(policy == "not_larger" ? Fn::min : Fn::max, *common, scale) : scale;
  }
  if (policy == "stretch") return result;
  for (Axis& axis : result) {
    axis = {axis.axis, axis.from, whole_number(n, axis.original * *common + 0.5), *common, like(*common, 1)};
  }
  return result;
}

/// Upsample, and Resize in opset 10.
Items upsample(NodeContext& n) {
  Settings settings{n.choice("mode", {"nearest", "linear", "bilinear"})};
  if (settings.mode == "bilinear") settings.mode = "linear";
  const Value scales = n.has("scales") ? list_constant(n.b, n.get<std::vector<double>>("scales")) : n.input(1);
  return {resample(n, settings, by_scales(n, axes_between(0, n.input(0).rank()), scales))};
}

Items resize(NodeContext& n) {
  if (n.opset() < 11) return upsample(n);
  const Settings settings{
      .mode = n.choice("mode", {"nearest", "linear", "cubic"}),
      .transform = n.choice("coordinate_transformation_mode",
                            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                             "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .rounding = n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .cubic_a = n.real("cubic_coeff_a", -0.75),
      .extrapolation = n.real("extrapolation_value", 0),
      .antialias = n.flag("antialias"),
      .exclude_outside = n.flag("exclude_outside")};
  const int rank = n.input(0).rank();
  const Ints listed = checked_axes(n.get("axes", axes_between(0, rank)), rank);
  const std::string_view policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool sized = n.has(3) && product(n.input(3).shape()) != 0;
  std::vector<Axis> axes = sized ? by_sizes(n, listed, n.sizes(3), policy) : by_scales(n, listed, n.input(2));
  for (int i = 0; settings.crops() && i < std::ssize(axes); ++i) {
    const Value region = n.b.reshape(cast(n.input(1), DType::f64), {2 * std::ssize(axes)});
    axes[i].crop_start = pick(region, 0, i);
    axes[i].crop_end = pick(region, 0, i + std::ssize(axes));
  }
  return {resample(n, settings, axes)};
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize", resize, "`align_corners` ends on the last pixel, as in PyTorch and ONNX Runtime."},
      {"Upsample", upsample},
  };
}

}  // namespace ingot::importer
