#include "onnx/ops/taps.h"

#include "onnx/rule/common.h"

namespace ingot::importer {

std::vector<Taps> exact_taps(const Coords& at) {
  std::vector<Taps> axes;
  for (const Expr& index : at) axes.push_back({{index}});
  return axes;
}

void for_each_tap(CustomBuilder& nest, Value x, const std::vector<Taps>& axes,
                  const std::function<void(Scalar)>& visit) {
  constexpr std::size_t kMaxTaps = 4096;
  std::size_t count = 1;
  for (const Taps& taps : axes) count = std::min(count * taps.size(), kMaxTaps + 1);
  if (count > kMaxTaps) unsupported("each element would need over {} neighbours", kMaxTaps);
  for (std::size_t combination = 0; combination < count; ++combination) {
    Coords at;
    std::optional<Scalar> weight;
    std::size_t rest = combination;
    for (const Taps& taps : axes) {
      const Tap& tap = taps[rest % taps.size()];
      rest /= taps.size();
      at.push_back(tap.index);
      if (tap.weight) weight = weight ? *weight * *tap.weight : *tap.weight;
    }
    const Scalar element = nest.read(x, at);
    visit(weight ? cast(element, weight->dtype) * *weight : element);
  }
}

Scalar interpolate(CustomBuilder& nest, Value x, const std::vector<Taps>& axes) {
  std::optional<Scalar> sum;
  for_each_tap(nest, x, axes, [&](Scalar term) { sum = sum ? *sum + term : term; });
  return *sum;
}

Scalar linear_weight(Scalar distance) { return call(Fn::max, -call(Fn::abs, distance) + 1, like(distance, 0)); }

Scalar cubic_weight(Scalar distance, double a) {
  const Scalar d = call(Fn::abs, distance);
  const Scalar near = (d * (a + 2) - (a + 3)) * d * d + 1, far = (((d - 5) * d + 8) * d - 4) * a;
  return where(call(Fn::less_equal, d, like(d, 1)), near, where(call(Fn::less, d, like(d, 2)), far, like(d, 0)));
}

Scalar lies_within(Scalar position, const Expr& extent, int slack) {
  const Scalar last = real_index(*position.builder, extent - 1 + slack, position.dtype);
  return call(Fn::bit_and, call(Fn::less_equal, like(position, -slack), position),
              call(Fn::less_equal, position, last));
}

Tap zero_padded(Scalar position, Scalar weight, const Expr& extent) {
  return {clamped_index(position, extent), where(lies_within(position, extent), weight, like(weight, 0))};
}

Taps linear_taps(Scalar position, const Expr& extent) {
  const Scalar below = call(Fn::floor, position), fraction = position - below;
  return {zero_padded(below, -fraction + 1, extent), zero_padded(below + 1, fraction, extent)};
}

}  // namespace ingot::importer
