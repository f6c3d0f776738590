// TensorRT's other stock plugins, and the quantisation nodes that its parser knows.
#include "onnx/ops/tensorrt/fields.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

Items stock_roi_align(NodeContext& n) {
  const Fields fields(n);
  return apply_operator(
      n, "RoiAlign", {n.item(0), n.item(1), n.item(2)},
      {{"coordinate_transformation_mode",
        std::string(fields.flag("coordinate_transformation_mode", true) ? "half_pixel" : "output_half_pixel")},
       {"mode", std::string(fields.flag("mode", true) ? "avg" : "max")},
       {"output_height", fields.integer("output_height", 1)},
       {"output_width", fields.integer("output_width", 1)},
       {"sampling_ratio", fields.integer("sampling_ratio", 0)},
       {"spatial_scale", fields.real("spatial_scale", 1)}});
}

Items stock_crop_and_resize(NodeContext& n) {
  const Fields fields(n);
  const Value given = n.input(1, 3, 4);
  const Expr count = given.dim(0) * given.dim(1);
  const Value size = n.b.dims({fields.integer("crop_height"), fields.integer("crop_width")}, {2});
  const Items inputs{n.item(0), n.b.reshape(given, {count, 4}), iota(n.b, count) / to_value(n.b, given.dim(1)), size};
  const Value crops = as_tensor(apply_operator(n, "com.microsoft.CropAndResize", inputs)[0]);
  return {n.b.reshape(crops, joined(part(given.shape(), 0, 2), part(crops.shape(), 1)))};
}

Items modulated_deform_conv(NodeContext& n) {
  const Fields fields(n);
  const Ints pads = fields.pair("padding", 0);
  return apply_operator(n, "DeformConv", {n.item(0), n.item(3), n.item(1), n.item_or_none(4), n.item(2)},
                        {{"strides", fields.pair("stride", 1)},
                         {"dilations", fields.pair("dilation", 1)},
                         {"pads", Ints{pads[0], pads[1], pads[0], pads[1]}},
                         {"group", fields.integer("group", 1)},
                         {"offset_group", fields.integer("deformable_group", 1)}});
}

/// Each query sums weighted samples from every level of a pyramid, whose planes lie end to end.
Items deformable_attention(NodeContext& n) {
  [[maybe_unused]] const Fields fields(n);
  const Value features = n.input(0, 4, 4), weights = n.input(4, 5, 5);
  const Value places = n.b.reshape(n.input(3), joined(weights.shape(), {2}));
  const Value planes = cast(n.b.reshape(n.input(1), {weights.dim(3), 2}), DType::i32);
  const Value starts = cast(n.b.reshape(n.input(2), {weights.dim(3)}), DType::i32);
  n.b.require(both(equal(weights.dim(0), features.dim(0)), equal(weights.dim(2), features.dim(2))),
              "the weights must have the values' batch and heads");
  return {n.b.generate(with(features.shape(), 1, weights.dim(1)), [&](CustomBuilder& nest, const Coords& at) {
    const auto sample = [&](const Coords& point) {
      const Coords which = joined(part(at, 0, 3), point);
      const auto real = [&](Value tensor, const Coords& place) { return cast(nest.read(tensor, place), DType::f32); };
      const Scalar height = real(planes, {point[0], 0}), width = real(planes, {point[0], 1});
      const Scalar x = real(places, joined(which, {0})) * width - 0.5,
                   y = real(places, joined(which, {1})) * height - 0.5;
      Scalar sum = like(x, 0);
      for (const int corner : {0, 1, 2, 3}) {
        const Scalar row = call(Fn::floor, y) + (corner < 2 ? 0 : 1), column = call(Fn::floor, x) + corner % 2;
        const auto holds = [](Scalar i, Scalar size) {
          return call(Fn::bit_and, call(Fn::less_equal, like(i, 0), i), call(Fn::less, i, size));
        };
        const Expr pixel =
            clamped_index(nest.read(starts, {point[0]}) + cast(row * width + column, DType::i32), features.dim(1));
        const Scalar term =
            real(features, with(at, 1, pixel)) * (-call(Fn::abs, y - row) + 1) * (-call(Fn::abs, x - column) + 1);
        sum = sum + where(call(Fn::bit_and, holds(row, height), holds(column, width)), term, like(term, 0));
      }
      return sum * real(weights, which);
    };
    return cast(reduce_over(nest, part(weights.shape(), 3), Reduction::sum, sample), features.dtype());
  })};
}

Items stock_instance_norm(NodeContext& n) {
  const Fields fields(n);
  const Value x = n.input(0);
  const auto weights = [&](std::string_view field) { return list_constant(n.b, n.numbers(field), x.dtype()); };
  const Value y = as_tensor(apply_operator(n, "InstanceNormalization", {x, weights("scales"), weights("bias")},
                                           {{"epsilon", fields.real("epsilon", 1e-5F)}})[0]);
  const double slope = fields.real("alpha", 0);
  return {fields.flag("relu") ? where(is_negative(y), y * slope, y) : y};
}

Items stock_group_norm(NodeContext& n) {
  const Fields fields(n);
  const Value x = n.input(0);
  return apply_operator(n, "GroupNormalization", {x, cast(n.input(1), x.dtype()), cast(n.input(2), x.dtype())},
                        {{"num_groups", fields.integer("num_groups", 1)}, {"epsilon", fields.real("eps", 1e-5F)}});
}

/// The features are axis 2, and any later axes are 1.
Items stock_skip_layer_norm(NodeContext& n) {
  [[maybe_unused]] const Fields fields(n);
  n.ignore({"ld", "type_id"});
  Value x = n.input(0, 3, 5) + n.input(1);
  const auto weights = [&](std::string_view field) {
    return along(list_constant(n.b, n.numbers(field), x.dtype()), 2, x.rank());
  };
  if (n.has("bias")) x = x + weights("bias");
  return {n.b.norm(x, {axes_between(2, x.rank()), 1e-12}) * weights("gamma") + weights("beta")};
}

/// Pillars past each frame's count go to a spare place, which is then cut off.
Items scatter_pillars(NodeContext& n) {
  const Shape plane = to_shape(Fields(n).pair("dense_shape", 0));
  const Value pillars = n.input(0, 3, 3),
              places = cast(n.b.reshape(n.input(1), with(pillars.shape(), 2, 4)), DType::i64);
  const Value is_real = call(Fn::less, iota(n.b, pillars.dim(1)), along(cast(n.input(2), DType::i64), 0, 2));
  const Value cells =
      where(is_real, pick(places, 2, 2) * to_value(n.b, plane[1]) + pick(places, 2, 3), to_value(n.b, product(plane)));
  const Value canvas = filled(n.b, with(pillars.shape(), 1, product(plane) + 1), pillars.dtype(), 0);
  const Value indices = n.b.broadcast(n.b.reshape(cells, with(pillars.shape(), 2, 1)), pillars.shape());
  const Value all =
      as_tensor(apply_operator(n, "ScatterElements", {canvas, indices, pillars}, {{"axis", std::int64_t{1}}})[0]);
  return {
      n.b.reshape(transposed(n.b.slice(all, 1, 0, product(plane))), joined({pillars.dim(0), pillars.dim(2)}, plane))};
}

/// A vector of scales runs along axis 0 unless the node says otherwise, and scales of the input's rank are for blocks.
Attributes granularity_of(NodeContext& n) {
  const Value x = n.input(0), scale = n.input(1);
  std::int64_t axis = n.integer("axis", 0), block = n.integer("block_size", 0);
  for (int i = 0; x.rank() > 1 && scale.rank() == x.rank() && i < x.rank(); ++i) {
    if (scale.dim(i) == x.dim(i)) continue;
    axis = i;
    if (block == 0) block = ceil_div(x.dim(i), scale.dim(i)).constant().value_or(0);
  }
  return {{"axis", axis}, {"block_size", block}};
}

template <DType codes>
Items stock_quantise(NodeContext& n) {
  Attributes attributes = granularity_of(n);
  attributes["output_dtype"] = static_cast<std::int64_t>(codes);
  return apply_operator(n, "QuantizeLinear", {n.item(0), n.item(1)}, attributes);
}

Items stock_dequantise(NodeContext& n) {
  return apply_operator(n, "DequantizeLinear", {n.item(0), n.item(1)}, granularity_of(n));
}

}  // namespace

Operators stock_plugin_operators() {
  return {
      {"trt.CropAndResizeDynamic", stock_crop_and_resize},
      {"trt.CustomSkipLayerNormPluginDynamic", stock_skip_layer_norm},
      {"trt.GroupNormalizationPlugin", stock_group_norm},
      {"trt.InstanceNormalization_TRT", stock_instance_norm},
      {"trt.ModulatedDeformConv2d", modulated_deform_conv},
      {"trt.MultiscaleDeformableAttnPlugin_TRT", deformable_attention},
      {"trt.PillarScatterPlugin", scatter_pillars},
      {"trt.ROIAlign_TRT", stock_roi_align},
      {"trt.TRT_FP8DequantizeLinear", stock_dequantise},
      {"trt.TRT_FP8QuantizeLinear", stock_quantise<DType::f8e4m3>},
      {"trt.TRT_INT4DequantizeLinear", stock_dequantise},
      {"trt.TRT_INT4QuantizeLinear", stock_quantise<DType::i4>},
  };
}

}  // namespace ingot::importer
