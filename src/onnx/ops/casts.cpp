// Changes of element type.
#include <cmath>

#include "onnx/rule/common.h"
#include "onnx/rule/element_types.h"

namespace ingot::importer {
namespace {

/// f8e8m0 holds powers of two. A plain cast gives the nearest, which is then corrected.
Value round_to_power_of_two(Value x, std::string_view mode, bool saturate) {
  const auto [lowest, highest] = bounds_of(DType::f8e8m0);
  x = cast(x, DType::f64);
  if (saturate) x = clamp(x, lowest, highest);
  Value power = cast(cast(x, DType::f8e8m0), DType::f64);
  if (mode == "up") power = where(call(Fn::less, power, x), power * 2, power);
  if (mode == "down") power = where(call(Fn::less, x, power), power / 2, power);
  return cast(power, DType::f8e8m0);
}

Value convert(NodeContext& n, DType to) {
  const Value x = n.input(0);
  const bool saturate = n.flag("saturate", true);
  const std::string_view rounding = n.choice("round_mode", {"up", "down", "nearest"});
  if (x.dtype() == to) return x;
  if (to == DType::f8e8m0) return round_to_power_of_two(x, rounding, saturate);
  if (!saturate || !is_float(to) || bit_width(to) != 8) return cast(x, to);
  const auto [lowest, highest] = bounds_of(to);
  return cast(clamp(is_float(x.dtype()) ? widen(x) : cast(x, DType::f32), lowest, highest), to);
}

/// The fields of an IEEE float. Nests have no instruction that reads a float's bits, so BitCast works them out with
/// multiplications by powers of two, which are exact.
class FloatFormat {
 public:
  explicit FloatFormat(DType dtype) : dtype_(dtype), width_(bit_width(dtype)) {
    if (width_ < 16) unsupported("BitCast of {} is not supported", name_of(dtype));
    exponent_bits_ = dtype == DType::f64 ? 11 : dtype == DType::f16 ? 5 : 8;
    mantissa_bits_ = width_ - 1 - exponent_bits_;
    bias_ = (1 << (exponent_bits_ - 1)) - 1;
  }

  Scalar decode(Scalar bits) const {
    const Scalar exponent = field(bits, mantissa_bits_, exponent_bits_), mantissa = field(bits, 0, mantissa_bits_);
    const Scalar subnormal = call(Fn::equal, exponent, like(exponent, 0));
    Scalar size = cast(mantissa, DType::f64) * std::ldexp(1, -mantissa_bits_);
    size = where(subnormal, size * 2, size + 1) * std::ldexp(1, -bias_);
    for (int bit = 0; bit < exponent_bits_; ++bit) {
      size = where(cast(field(exponent, bit, 1), DType::boolean), scaled(size, 1 << bit), size);
    }
    const Scalar special = where(cast(mantissa, DType::boolean), like(size, std::nan("")), like(size, kInfinity));
    size = where(call(Fn::equal, exponent, like(exponent, 2 * bias_ + 1)), special, size);
    return cast(where(cast(field(bits, width_ - 1, 1), DType::boolean), -size, size), dtype_);
  }

  Scalar encode(Scalar x) const {
    x = cast(x, DType::f64);
    Scalar size = call(Fn::abs, x), exponent = x.builder->constant(DType::u64, 0.0);
    for (int bit = exponent_bits_ - 1; bit >= 0; --bit) {
      const Scalar large = call(Fn::less_equal, like(size, std::ldexp(1, (1 << bit) + 1 - bias_)), size);
      size = where(large, scaled(size, -(1 << bit)), size);
      exponent = where(large, exponent + (1 << bit), exponent);
    }
    // The mantissa's leading one, which only normal numbers have, carries into the exponent.
    const Scalar mantissa = cast(scaled(size, bias_ - 1 + mantissa_bits_), DType::u64);
    const Scalar infinity = shifted(like(exponent, 2 * bias_ + 1), mantissa_bits_);
    Scalar bits = shifted(exponent, mantissa_bits_) + mantissa;
    bits = where(call(Fn::equal, size, like(size, kInfinity)), infinity, bits);
    bits = where(is_nan(x), infinity + shifted(like(bits, 1), mantissa_bits_ - 1), bits);
    const Scalar negative = call(Fn::bit_or, is_negative(x), is_negative(like(x, 1) / x));
    return bits + shifted(cast(negative, DType::u64), width_ - 1);
  }

 private:
  static Scalar shifted(Scalar bits, int count) { return call(Fn::shift_left, bits, like(bits, count)); }
  static Scalar field(Scalar bits, int first, int count) {
    return call(Fn::bit_and, call(Fn::shift_right, bits, like(bits, first)), like(bits, std::ldexp(1, count) - 1));
  }
  /// In two steps, since 2^power itself may be out of range.
  static Scalar scaled(Scalar x, int power) { return x * std::ldexp(1, power / 2) * std::ldexp(1, power - power / 2); }

  DType dtype_;
  int width_, exponent_bits_, mantissa_bits_, bias_;
};

Items bit_cast(NodeContext& n) {
  const Value x = n.input(0);
  const DType to = element_type(n.get<std::int64_t>("to"));
  if (bit_width(to) != bit_width(x.dtype())) invalid("{} and {} differ in width", name_of(x.dtype()), name_of(to));
  if (to == x.dtype()) return {x};
  return {n.b.generate(x.shape(), [&](CustomBuilder& nest, const Coords& at) {
    const Scalar element = nest.read(x, at);
    const Scalar bits = is_float(x.dtype()) ? FloatFormat(x.dtype()).encode(element) : cast(element, DType::u64);
    return is_float(to) ? FloatFormat(to).decode(bits) : cast(bits, to);
  })};
}

}  // namespace

Operators cast_operators() {
  return {
      {"BitCast", bit_cast, "Not for floats of under 16 bits. A NaN loses its payload."},
      {"Cast", [](NodeContext& n) -> Items { return {convert(n, element_type(n.get<std::int64_t>("to")))}; }},
      {"CastLike", [](NodeContext& n) -> Items { return {convert(n, n.input(1).dtype())}; }},
  };
}

}  // namespace ingot::importer
