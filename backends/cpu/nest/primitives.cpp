// Each operation takes the first of: a vectorised loop, a plain loop over a native type, and the IR's own definition.
#include "cpu/nest/primitives.h"

#include <cmath>
#include <limits>
#include <type_traits>

#include "cpu/simd/elementwise.h"
#include "ir/scalar.h"
#include "sym/interval.h"

namespace ingot::cpu {
namespace {

/// The loop that applies the stateless `Function` to one or two arrays of T.
template <class T, class Function>
void loop(void* out, Arguments in, std::int64_t count) {
  using Result = decltype(Function()(T(), T()));
  auto* to = static_cast<std::conditional_t<std::is_same_v<Result, bool>, std::uint8_t, Result>*>(out);
  const T *a = static_cast<const T*>(in[0]), *b = static_cast<const T*>(in[1]);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) to[i] = Function()(a[i], b[i]);
}

template <class T, class Function>
Primitive loop_of(Function /*function*/) {
  return loop<T, Function>;
}

template <class T>
void select(void* out, Arguments in, std::int64_t count) {
  const auto* condition = static_cast<const std::uint8_t*>(in[0]);
  const T *a = static_cast<const T*>(in[1]), *b = static_cast<const T*>(in[2]);
  for (std::int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = condition[i] != 0 ? a[i] : b[i];
}

/// `Wrapping` is the type of the same size in which overflow is defined.
template <class T, class Wrapping>
Primitive number_function(Fn fn) {
  // clang-format off
  switch (fn) {
    case Fn::select: return select<T>;
    case Fn::add: return loop<Wrapping, std::plus<>>;
    case Fn::subtract: return loop<Wrapping, std::minus<>>;
    case Fn::multiply: return loop<Wrapping, std::multiplies<>>;
    case Fn::min: return loop_of<T>([](T a, T b) { return std::isnan(a) || a < b ? a : b; });
    case Fn::max: return loop_of<T>([](T a, T b) { return std::isnan(a) || a > b ? a : b; });
    case Fn::equal: return loop<T, std::equal_to<>>;
    case Fn::less: return loop<T, std::less<>>;
    case Fn::less_equal: return loop<T, std::less_equal<>>;
    default: return nullptr;
  }
  // clang-format on
}

Primitive boolean_function(Fn fn) {
  using Byte = std::uint8_t;
  // clang-format off
  switch (fn) {
    case Fn::select: return select<Byte>;
    case Fn::bit_and: return loop_of<Byte>([](Byte a, Byte b) -> Byte { return a & b; });
    case Fn::bit_or: return loop_of<Byte>([](Byte a, Byte b) -> Byte { return a | b; });
    case Fn::bit_not: return loop_of<Byte>([](Byte a, Byte) -> Byte { return a ^ 1; });
    default: return nullptr;
  }
  // clang-format on
}

Primitive native_function(Fn fn, DType dtype) {
  switch (dtype) {
    case DType::f32:
      if (fn == Fn::power) return loop_of<float>([](float a, float b) { return b == 2 ? a * a : std::pow(a, b); });
      if (fn == Fn::log1p) return loop_of<float>([](float a, float) { return std::log1p(a); });
      if (fn == Fn::expm1) return loop_of<float>([](float a, float) { return std::expm1(a); });
      return elementwise_kernels().function(fn);
    case DType::f64:
      return fn == Fn::divide ? loop<double, std::divides<>> : number_function<double, double>(fn);
    case DType::i32:
      return number_function<std::int32_t, std::uint32_t>(fn);
    case DType::i64:
      return number_function<std::int64_t, std::uint64_t>(fn);
    case DType::boolean:
      return boolean_function(fn);
    default:
      return nullptr;
  }
}

/// As convert() defines it, for the types that C++ has.
template <class From, class To>
To cast(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<sizeof(To) == 8, std::int64_t, std::int32_t>;
    using Limits = std::numeric_limits<Wide>;
    if (value >= static_cast<From>(Limits::max())) return static_cast<To>(Limits::max());
    if (value <= static_cast<From>(Limits::min())) return static_cast<To>(Limits::min());
    return std::isnan(value) ? 0 : static_cast<To>(static_cast<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class Visit>
Primitive with_native_type(DType dtype, const Visit& visit) {
  // clang-format off
  switch (dtype) {
    case DType::boolean: return visit(bool());
    case DType::u8: return visit(std::uint8_t());
    case DType::i8: return visit(std::int8_t());
    case DType::i32: return visit(std::int32_t());
    case DType::i64: return visit(std::int64_t());
    case DType::f32: return visit(float());
    case DType::f64: return visit(double());
    default: return nullptr;
  }
  // clang-format on
}

Primitive native_conversion(DType from, DType to) {
  return with_native_type(from == DType::boolean ? DType::u8 : from, [&]<class From>(From) {
    return with_native_type(to,
                            []<class To>(To) { return loop_of<From>([](From a, From) { return cast<From, To>(a); }); });
  });
}

}  // namespace

Operation operation_of(Fn fn, DType dtype, DType result) {
  if (const Primitive native = native_function(fn, dtype)) return native;
  return [=, count = traits(fn).arity](void* out, Arguments in, std::int64_t lanes) {
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      std::array<Number, 3> args;
      for (int i = 0; i < count; ++i)
        args[i] = load_number(in[i], fn == Fn::select && i == 0 ? DType::boolean : dtype, lane);
      store_number(out, result, lane, apply(fn, dtype, result, std::span<const Number>(args).first(count)));
    }
  };
}

Operation conversion_of(DType from, DType to) {
  if (const Primitive vectorised = elementwise_kernels().conversion(from, to)) return vectorised;
  if (const Primitive native = native_conversion(from, to)) return native;
  return [=](void* out, Arguments in, std::int64_t lanes) {
    for (std::int64_t lane = 0; lane < lanes; ++lane)
      store_number(out, to, lane, convert(load_number(in[0], from, lane), from, to));
  };
}

Folding folding_of(Reduction reduction, DType dtype) {
  if (const Fold vectorised = dtype == DType::f32 ? elementwise_kernels().fold(reduction) : nullptr) return vectorised;
  // Combines one half with the other until one value is left.
  return [combine = operation_of(function_of(reduction), dtype, dtype), size = size_of(dtype)](
             void* total, const void* values, std::int64_t count) {
    alignas(std::int64_t) std::byte halves[kBlockLanes / 2 * sizeof(std::int64_t)];
    for (const auto* from = static_cast<const std::byte*>(values); count > 0; count /= 2, from = halves) {
      if (count % 2 != 0) combine(total, {total, from + (count - 1) * size}, 1);
      combine(halves, {from, from + count / 2 * size}, count / 2);
    }
  };
}

void floor_quotients(void* out, Arguments in, std::int64_t count) {
  loop_of<std::int64_t>([](std::int64_t a, std::int64_t b) { return floor_divide(a, b); })(out, in, count);
}

void floor_remainders(void* out, Arguments in, std::int64_t count) {
  loop_of<std::int64_t>([](std::int64_t a, std::int64_t b) { return floor_modulo(a, b); })(out, in, count);
}

}  // namespace ingot::cpu
