// Layers that slide over an image or sample it.
#include "build/writer.h"

namespace ingot::nv {
namespace {

std::vector<Attribute> window_attributes(Writer& w) {
  std::vector<Attribute> attributes{{"kernel_shape", extents_of(w.s.size)}, {"strides", extents_of(w.s.stride)}};
  if (w.s.paddingMode >= PaddingMode::kSAME_UPPER) {
    attributes.emplace_back("auto_pad", w.s.paddingMode == PaddingMode::kSAME_UPPER ? "SAME_UPPER" : "SAME_LOWER");
    return attributes;
  }
  Extents pads = extents_of(w.s.prePadding);
  std::ranges::copy(extents_of(w.s.postPadding), std::back_inserter(pads));
  attributes.emplace_back("pads", pads);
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
  if (w.s.paddingMode == PaddingMode::kEXPLICIT_ROUND_UP && !transposed)
    fail("only a pool can round up. Add the padding with setPostPadding");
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

Name pooling(Writer& w) {
  return on_images(w, [&](const Name& x) {
    const auto pool = [&](bool averages) {
      std::vector<Attribute> attributes = window_attributes(w);
      attributes.emplace_back("ceil_mode", w.s.paddingMode == PaddingMode::kEXPLICIT_ROUND_UP);
      if (averages) attributes.emplace_back("count_include_pad", !w.s.flag);
      return w.op(averages ? "AveragePool" : "MaxPool", {x}, attributes);
    };
    const auto type = static_cast<PoolingType>(w.s.operation);
    if (type != PoolingType::kMAX_AVERAGE_BLEND) return pool(type == PoolingType::kAVERAGE);
    return w.op("Add",
                {w.op("Mul", {pool(false), w.number(1 - w.s.alpha)}), w.op("Mul", {pool(true), w.number(w.s.alpha)})});
  });
}

Name resize(Writer& w) {
  Names inputs{w.in(0), "", ""};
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
  if (w.has(1))
    inputs.push_back(w.cast(w.in(1), DType::i64));
  else if (w.s.nbScales > 0)
    inputs[2] = w.op("Constant", {}, {{"value_floats", std::vector(w.s.scales, w.s.scales + w.s.nbScales)}});
  else
    inputs.push_back(w.ints(extents_of(w.s.size)));
  return w.op("Resize", inputs, attributes);
}

Name grid_sample(Writer& w) {
  const auto mode = static_cast<SampleMode>(w.s.secondOperation);
  if (mode < SampleMode::kCLAMP) fail("its sample mode must be kFILL, kCLAMP or kREFLECT");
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
