// Layers that slide over an image or sample it.
#include <cmath>

#include "build/writer.h"

namespace ingot::nv {
namespace {

/// The padding at the start of each axis, and then at the end of each.
Extents pads_of(const Writer& w) {
  const bool is_same = w.s.paddingMode >= PaddingMode::kSAME_UPPER;
  const bool rounds_up = w.s.paddingMode == PaddingMode::kEXPLICIT_ROUND_UP && w.layer.type == LayerType::kCONVOLUTION;
  const int rank = w.s.size.nbDims;
  if (!is_same && (w.s.prePadding.nbDims != rank || w.s.postPadding.nbDims != rank))
    fail("its padding must have {} dimensions, as its window does", rank);
  Extents pads(2 * static_cast<std::size_t>(rank));
  for (int i = 0; i < rank; ++i) {
    if (is_same) {  // Of a deconvolution, which unlike ONNX's never grows to fill a stride.
      const auto total = std::max<std::int64_t>(1 + w.s.dilation.d[i] * (w.s.size.d[i] - 1) - w.s.stride.d[i], 0);
      pads[i] = w.s.paddingMode == PaddingMode::kSAME_UPPER ? total / 2 : total - total / 2;
      pads[rank + i] = total - pads[i];
    } else {
      pads[i] = w.s.prePadding.d[i];
      pads[rank + i] = w.s.postPadding.d[i] + (rounds_up ? w.s.stride.d[i] - 1 : 0);
    }
  }
  return pads;
}

std::vector<Attribute> window_attributes(Writer& w) {
  std::vector<Attribute> attributes{{"kernel_shape", extents_of(w.s.size)}, {"strides", extents_of(w.s.stride)}};
  if (w.s.paddingMode >= PaddingMode::kSAME_UPPER && w.layer.type != LayerType::kDECONVOLUTION)
    attributes.emplace_back("auto_pad", w.s.paddingMode == PaddingMode::kSAME_UPPER ? "SAME_UPPER" : "SAME_LOWER");
  else
    attributes.emplace_back("pads", pads_of(w));
  return attributes;
}

// Axes before the channels are all part of the batch.
template <class Apply>
Name on_images(Writer& w, Apply apply) {
  const int leading = w.rank() - w.s.size.nbDims - 1;
  if (leading < 0) fail("its input has too few dimensions for the window");
  if (leading == 1) return apply(w.in(0));
  const auto reshaped = [&](const Name& x, const Name& front, int from) {
    return w.op("Reshape", {x, w.op("Concat", {front, w.op("Shape", {x}, {{"start", from}})}, {{"axis", 0}})});
  };
  return reshaped(apply(reshaped(w.in(0), w.ints({-1}), leading)), w.op("Shape", {w.in(0)}, {{"end", leading}}), 1);
}

Name convolution(Writer& w) {
  const bool transposed = w.layer.type == LayerType::kDECONVOLUTION;
  return on_images(w, [&](const Name& x) {
    const std::int64_t channels = w.shape().end()[-w.s.size.nbDims - 1], groups = w.s.groups;
    if (groups < 1 || channels < 0) fail("it needs a fixed number of channels, and at least one group");
    Extents shape = transposed ? Extents{channels, w.s.count / groups} : Extents{w.s.count, channels / groups};
    std::ranges::copy(extents_of(w.s.size), std::back_inserter(shape));
    Names inputs{x, w.has(1) ? w.in_like(1) : w.cast(w.weights(w.s.kernel, shape, WeightsRole::kKERNEL), w.dtype())};
    if (w.has(2))
      inputs.push_back(w.in_like(2));
    else if (w.s.bias.count > 0)
      inputs.push_back(w.cast(w.weights(w.s.bias, {w.s.count}, WeightsRole::kBIAS), w.dtype()));
    std::vector<Attribute> attributes = window_attributes(w);
    attributes.insert(attributes.end(), {{"group", groups}, {"dilations", extents_of(w.s.dilation)}});
    return w.op(transposed ? "ConvTranspose" : "Conv", inputs, attributes);
  });
}

// When it rounds up, ONNX leaves out the windows that start beyond the image. TensorRT keeps them, all padding.
Name with_empty_windows(Writer& w, const Name& x, const Name& pooled, float value) {
  const int rank = w.s.size.nbDims;
  Extents slack;
  bool may_have_any = false;
  for (int i = 0; i < rank; ++i) {
    const std::int64_t beyond = w.s.postPadding.d[i] + w.s.stride.d[i] - 1 - w.s.size.d[i];
    may_have_any |= beyond >= 0;
    slack.push_back(w.s.prePadding.d[i] + beyond + w.s.stride.d[i]);
  }
  if (!may_have_any) return pooled;
  const Name counts =
      w.op("Div", {w.op("Add", {w.extents(x, 2, 2 + rank), w.ints(slack)}), w.ints(extents_of(w.s.stride))});
  const Name missing = w.op("Sub", {counts, w.extents(pooled, 2, 2 + rank)});
  return w.op("Pad", {pooled, w.op("Concat", {w.ints(Extents(rank + 4, 0)), missing}, {{"axis", 0}}), w.number(value)});
}

Name pooling(Writer& w) {
  const auto type = static_cast<PoolingType>(w.s.operation);
  const float blend = type == PoolingType::kMAX_AVERAGE_BLEND ? w.s.alpha : type == PoolingType::kAVERAGE ? 1.0F : 0.0F;
  const bool rounds_up = w.s.paddingMode == PaddingMode::kEXPLICIT_ROUND_UP;
  return on_images(w, [&](const Name& x) {
    const auto pool = [&](bool averages) {
      std::vector<Attribute> attributes = window_attributes(w);
      attributes.emplace_back("ceil_mode", rounds_up);
      if (averages) attributes.emplace_back("count_include_pad", !w.s.flag);
      return w.op(averages ? "AveragePool" : "MaxPool", {x}, attributes);
    };
    const auto share = [&](bool averages) {
      return w.op("Mul", {pool(averages), w.number(averages ? blend : 1 - blend)});
    };
    const Name pooled = blend == 0 || blend == 1 ? pool(blend == 1) : w.op("Add", {share(false), share(true)});
    return rounds_up ? with_empty_windows(w, x, pooled, blend == 1 ? 0 : -INFINITY) : pooled;
  });
}

// TensorRT samples by the ratio of the two lengths, and ONNX by the scale itself. So ONNX is given only the lengths.
Name scaled_sizes(Writer& w) {
  if (w.s.nbScales != w.rank() - w.batch_axes) fail("it needs a scale for each of its input's dimensions");
  Names sizes;
  for (int i = 0; i < w.s.nbScales; ++i) {
    Name size = w.extents(w.in(0), w.axis(i), w.axis(i) + 1);
    if (w.s.scales[i] != 1) {
      const Name scale = w.op("Constant", {}, {{"value_float", w.s.scales[i]}});
      size = w.cast(w.op("Floor", {w.op("Mul", {w.cast(size, DType::f32), scale})}), DType::i64);
    }
    sizes.push_back(size);
  }
  return w.op("Concat", sizes, {{"axis", 0}});
}

Name resize(Writer& w) {
  std::vector<Attribute> attributes{
      {"mode", pick({"nearest", "linear", "cubic"}, w.s.operation)},
      {"nearest_mode",
       pick({"round_prefer_ceil", "round_prefer_floor", "floor", "ceil"}, static_cast<int>(w.s.rounding))},
      {"coordinate_transformation_mode",
       pick({"align_corners", "asymmetric",
             w.s.selector == ResizeSelector::kUPPER ? "pytorch_half_pixel" : "half_pixel"},
            static_cast<int>(w.s.transformation))},
      {"cubic_coeff_a", w.s.alpha},
      {"exclude_outside", w.s.flag}};
  if (w.batch_axes > 0) attributes.emplace_back("axes", w.axes((1U << (w.rank() - 1)) - 1));
  const Name sizes = w.has(1)           ? w.cast(w.in(1), DType::i64)
                     : w.s.nbScales > 0 ? scaled_sizes(w)
                                        : w.ints(extents_of(w.s.size));
  return w.op("Resize", {w.in(0), "", "", sizes}, attributes);
}

Name grid_sample(Writer& w) {
  return w.op("GridSample", {w.in(0), w.in(1)},
              {{"mode", pick({"nearest", "linear", "cubic"}, w.s.operation)},
               {"align_corners", w.s.flag},
               {"padding_mode", pick({"", "", "border", "zeros", "reflection"}, w.s.secondOperation)}});
}

}  // namespace

Names write_window(Writer& w) {
  using enum LayerType;
  // clang-format off
  switch (w.layer.type) {
    case kPOOLING: return {pooling(w)};
    case kRESIZE: return {resize(w)};
    case kGRID_SAMPLE: return {grid_sample(w)};
    case kLRN:
      return {w.op("LRN", {w.in(0)}, {{"size", w.s.count}, {"alpha", w.s.alpha}, {"beta", w.s.beta}, {"bias", w.s.k}})};
    default: return {convolution(w)};
  }
  // clang-format on
}

}  // namespace ingot::nv
