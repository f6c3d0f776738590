#include "cpu/simd/elementwise.h"

#include <cmath>

#include "cpu/simd/targets.h"
#include "ir/ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// The lanes at `first` of arrays of any type: all kLanes if `kWhole`, and otherwise `count`.
template <bool kWhole>
struct Lanes {
  std::int64_t first, count;

  template <class T = float>
  HWY_INLINE auto get(const void* array) const {
    const T* from = static_cast<const T*>(array) + first;
    return kWhole ? hn::LoadU(hn::Rebind<T, Floats>(), from) : hn::LoadN(hn::Rebind<T, Floats>(), from, count);
  }
  template <class V>
  HWY_INLINE void put(void* array, V value) const {
    auto* to = static_cast<hn::TFromV<V>*>(array) + first;
    const hn::Rebind<hn::TFromV<V>, Floats> tag;
    kWhole ? hn::StoreU(value, tag, to) : hn::StoreN(value, tag, to, count);
  }
  HWY_INLINE Vector padded(Vector value, float padding) const {
    return kWhole ? value : hn::IfThenElse(hn::FirstN(kFloats, count), value, splat(padding));
  }
};

template <class Body>
HWY_INLINE void for_lanes(std::int64_t count, const Body& body) {
  std::int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) body(Lanes<true>{first, kLanes});
  if (first < count) body(Lanes<false>{first, count - first});
}

HWY_INLINE Vector add(Vector a, Vector b) { return hn::Add(a, b); }
HWY_INLINE Vector subtract(Vector a, Vector b) { return hn::Sub(a, b); }
HWY_INLINE Vector multiply(Vector a, Vector b) { return hn::Mul(a, b); }
HWY_INLINE Vector divide(Vector a, Vector b) { return hn::Div(a, b); }
HWY_INLINE Vector min(Vector a, Vector b) { return keep_nan(b, at_most(a, b)); }
HWY_INLINE Vector max(Vector a, Vector b) { return keep_nan(b, at_least(a, b)); }
HWY_INLINE Vector negate(Vector x) { return hn::Neg(x); }
HWY_INLINE Vector abs(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector floor(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector ceil(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector round(Vector x) { return hn::Round(x); }
HWY_INLINE Vector sqrt(Vector x) { return hn::Sqrt(x); }

template <bool kSine>
HWY_INLINE Vector wave(Vector x) {
  // Highway's range reduction loses accuracy beyond this.
  if (hn::AllTrue(kFloats, hn::Lt(hn::Abs(x), splat(HWY_NATIVE_FMA ? 39000 : 100)))) {
    return kSine ? hn::Sin(kFloats, x) : hn::Cos(kFloats, x);
  }
  float lanes[kLanes];
  store(lanes, x);
  for (float& lane : lanes) lane = kSine ? std::sin(lane) : std::cos(lane);
  return load(lanes);
}

template <Vector (*kFunction)(Vector)>
void unary(void* out, Arguments in, std::int64_t count) {
  const void* x = in[0];
  for_lanes(count, [=](auto lanes) HWY_ATTR { lanes.put(out, kFunction(lanes.get(x))); });
}

template <Vector (*kFunction)(Vector, Vector)>
void binary(void* out, Arguments in, std::int64_t count) {
  const void *a = in[0], *b = in[1];
  for_lanes(count, [=](auto lanes) HWY_ATTR { lanes.put(out, kFunction(lanes.get(a), lanes.get(b))); });
}

template <Fn kFn>
void compare(void* out, Arguments in, std::int64_t count) {
  const void *left = in[0], *right = in[1];
  const hn::RebindToSigned<Floats> integers;
  for_lanes(count, [=](auto lanes) HWY_ATTR {
    const Vector a = lanes.get(left), b = lanes.get(right);
    const auto holds = kFn == Fn::equal ? hn::Eq(a, b) : kFn == Fn::less ? hn::Lt(a, b) : hn::Le(a, b);
    const auto ones = hn::IfThenElseZero(hn::RebindMask(integers, holds), hn::Set(integers, 1));
    lanes.put(out, hn::DemoteTo(hn::Rebind<std::uint8_t, Floats>(), ones));
  });
}

void select(void* out, Arguments in, std::int64_t count) {
  const void *condition = in[0], *if_true = in[1], *if_false = in[2];
  const hn::RebindToSigned<Floats> integers;
  for_lanes(count, [=](auto lanes) HWY_ATTR {
    const auto holds = hn::Gt(hn::PromoteTo(integers, lanes.template get<std::uint8_t>(condition)), hn::Zero(integers));
    lanes.put(out, hn::IfThenElse(hn::RebindMask(kFloats, holds), lanes.get(if_true), lanes.get(if_false)));
  });
}

Primitive function(Fn fn) {
  // clang-format off
  switch (fn) {
    case Fn::select: return select;
    case Fn::add: return binary<add>;
    case Fn::subtract: return binary<subtract>;
    case Fn::multiply: return binary<multiply>;
    case Fn::divide: return binary<divide>;
    case Fn::min: return binary<min>;
    case Fn::max: return binary<max>;
    case Fn::equal: return compare<Fn::equal>;
    case Fn::less: return compare<Fn::less>;
    case Fn::less_equal: return compare<Fn::less_equal>;
    case Fn::negate: return unary<negate>;
    case Fn::abs: return unary<abs>;
    case Fn::floor: return unary<floor>;
    case Fn::ceil: return unary<ceil>;
    case Fn::round: return unary<round>;
    case Fn::sqrt: return unary<sqrt>;
    case Fn::exp: return unary<exp>;
    case Fn::log: return unary<log>;
    case Fn::sin: return unary<wave<true>>;
    case Fn::cos: return unary<wave<false>>;
    case Fn::tanh: return unary<tanh>;
    case Fn::erf: return unary<erf>;
    case Fn::sigmoid: return unary<sigmoid>;
    case Fn::gelu: return unary<gelu>;
    case Fn::gelu_tanh: return unary<gelu_tanh>;
    default: return nullptr;
  }
  // clang-format on
}

template <class Narrow>
void widen(void* out, Arguments in, std::int64_t count) {
  const void* x = in[0];
  for_lanes(count, [=](auto lanes) HWY_ATTR {
    const auto narrow = hn::BitCast(hn::Rebind<Narrow, Floats>(), lanes.template get<std::uint16_t>(x));
    lanes.put(out, hn::PromoteTo(kFloats, narrow));
  });
}

template <class Narrow>
void narrow(void* out, Arguments in, std::int64_t count) {
  const void* x = in[0];
  for_lanes(count, [=](auto lanes) HWY_ATTR {
    const auto rounded = hn::DemoteTo(hn::Rebind<Narrow, Floats>(), lanes.get(x));
    lanes.put(out, hn::BitCast(hn::Rebind<std::uint16_t, Floats>(), rounded));
  });
}

/// As convert() defines it, between f32, i32, i8 and u8.
template <class From, class To>
void through_integers(void* out, Arguments in, std::int64_t count) {
  const void* x = in[0];
  for_lanes(count, [=](auto lanes) HWY_ATTR {
    hn::Vec<Integers> integers;
    if constexpr (std::is_same_v<From, float>) {
      integers = hn::ConvertTo(kIntegers, without_nan(lanes.get(x)));
    } else if constexpr (sizeof(From) == 1) {
      integers = hn::PromoteTo(kIntegers, lanes.template get<From>(x));
    } else {
      integers = lanes.template get<From>(x);
    }
    if constexpr (std::is_same_v<To, float>) {
      lanes.put(out, hn::ConvertTo(kFloats, integers));
    } else if constexpr (sizeof(To) == 1) {
      const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats>(), integers);
      lanes.put(out, hn::TruncateTo(hn::Rebind<std::uint8_t, Floats>(), bits));
    } else {
      lanes.put(out, integers);
    }
  });
}

template <class From>
Primitive integer_conversion(DType to) {
  if (to == DType::i8 || to == DType::u8) return through_integers<From, std::uint8_t>;
  if (to == DType::i32) return through_integers<From, std::int32_t>;
  return to == DType::f32 ? through_integers<From, float> : nullptr;
}

// An f8e4m3 has 20 fewer bits of fraction than an f32, and an exponent bias that is less by 120. Its subnormals are
// multiples of 2^-9, and its largest magnitude is NaN.
constexpr int kDroppedBits = 20, kRebias = 120 << 23, kNanCode = 0x7f, kSignCode = 0x80;

HWY_INLINE auto whole(int value) { return hn::Set(kIntegers, value); }

void widen_f8(void* out, Arguments in, std::int64_t count) {
  const void* x = in[0];
  for_lanes(count, [=](auto lanes) HWY_ATTR {
    const auto code = hn::PromoteTo(kIntegers, lanes.template get<std::uint8_t>(x)),
               size = hn::And(code, whole(kNanCode));
    const Vector normal = hn::BitCast(kFloats, hn::Add(hn::ShiftLeft<kDroppedBits>(size), whole(kRebias)));
    Vector value =
        hn::IfThenElse(hn::Lt(normal, splat(0x1p-6)), hn::Mul(hn::ConvertTo(kFloats, size), splat(0x1p-9)), normal);
    value = hn::IfThenElse(hn::Gt(value, splat(448)), hn::NaN(kFloats), value);
    lanes.put(out, hn::CopySign(value, hn::BitCast(kFloats, hn::ShiftLeft<24>(code))));
  });
}

void narrow_f8(void* out, Arguments in, std::int64_t count) {
  const void* x = in[0];
  for_lanes(count, [=](auto lanes) HWY_ATTR {
    const Vector value = lanes.get(x), size = hn::Abs(value);
    const auto bits = hn::Sub(hn::BitCast(kIntegers, size), whole(kRebias));
    const auto to_even =
        hn::Add(hn::And(hn::ShiftRight<kDroppedBits>(bits), whole(1)), whole((1 << (kDroppedBits - 1)) - 1));
    const auto normal = hn::Min(hn::ShiftRight<kDroppedBits>(hn::Add(bits, to_even)), whole(kNanCode));
    const auto is_tiny = hn::RebindMask(kIntegers, hn::Lt(size, splat(0x1p-6)));
    const auto code = hn::IfThenElse(is_tiny, hn::NearestInt(hn::Mul(size, splat(0x1p9))), normal);
    const auto sign = hn::And(hn::ShiftRight<24>(hn::BitCast(kIntegers, value)), whole(kSignCode));
    lanes.put(out, hn::DemoteTo(hn::Rebind<std::uint8_t, Floats>(), hn::Or(code, sign)));
  });
}

Primitive conversion(DType from, DType to) {
  // Without F16C, Highway's emulation mishandles infinities.
  constexpr bool kHasF16 = HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64;
  if (kHasF16 && from == DType::f16 && to == DType::f32) return widen<hwy::float16_t>;
  if (kHasF16 && from == DType::f32 && to == DType::f16) return narrow<hwy::float16_t>;
  if (from == DType::bf16 && to == DType::f32) return widen<hwy::bfloat16_t>;
  if (from == DType::f32 && to == DType::bf16) return narrow<hwy::bfloat16_t>;
  if (from == DType::f8e4m3 && to == DType::f32) return widen_f8;
  if (from == DType::f32 && to == DType::f8e4m3) return narrow_f8;
  if (from == DType::u8) return integer_conversion<std::uint8_t>(to);
  if (from == DType::i8) return integer_conversion<std::int8_t>(to);
  if (from == DType::i32) return integer_conversion<std::int32_t>(to);
  return from == DType::f32 && to != from ? integer_conversion<float>(to) : nullptr;
}

template <Vector (*kCombine)(Vector, Vector), int kIdentitySign>
void fold_with(void* total, const void* values, std::int64_t count) {
  constexpr float kIdentity = kIdentitySign == 0 ? 0 : kIdentitySign * kInfinity;
  // Taking turns hides the latency of combining.
  Vector a = splat(kIdentity), b = a, c = a;
  for_lanes(count, [&](auto lanes) HWY_ATTR {
    const Vector next = kCombine(a, lanes.padded(lanes.get(values), kIdentity));
    a = b;
    b = c;
    c = next;
  });
  float lanes[kLanes];
  store(lanes, kCombine(kCombine(a, b), c));
  Vector result = splat(*static_cast<float*>(total));
  for (const float lane : lanes) result = kCombine(result, splat(lane));
  *static_cast<float*>(total) = hn::GetLane(result);
}

Fold fold(Reduction reduction) {
  if (reduction == Reduction::product) return nullptr;
  if (reduction == Reduction::sum) return fold_with<add, 0>;
  return reduction == Reduction::min ? fold_with<min, 1> : fold_with<max, -1>;
}

template <class Code>
void saturate_to(void* out, Arguments in, std::int64_t count) {
  const void* x = in[0];
  for_lanes(count, [=](auto lanes) HWY_ATTR {
    const Vector clamped =
        hn::Clamp(without_nan(lanes.get(x)), splat(hwy::LimitsMin<Code>()), splat(hwy::LimitsMax<Code>()));
    lanes.put(out, hn::NearestInt(clamped));
  });
}

Primitive saturation(DType to) { return to == DType::i8 ? saturate_to<std::int8_t> : saturate_to<std::uint8_t>; }

float softmax_terms(float* scores, std::int64_t count, float scale, const float* bias, std::int64_t bias_stride) {
  const Vector same_bias = splat(bias && count > 0 ? *bias : 0);
  const bool bias_varies = bias && bias_stride != 0;
  Vector top = splat(-kInfinity);
  for_lanes(count, [&](auto lanes) HWY_ATTR {
    const Vector added = bias_varies ? lanes.get(bias) : same_bias;
    const Vector score =
        hn::IfThenElse(hn::Le(added, splat(op::Attention::kMasking)), added, axpy(scale, lanes.get(scores), added));
    lanes.put(scores, score);
    top = hn::Max(top, lanes.padded(score, -kInfinity));
  });
  // A finite floor makes a row of minus infinities give zeros and not NaN.
  top = at_least(hn::MaxOfLanes(kFloats, top), splat(std::numeric_limits<float>::lowest()));
  Vector sum = splat(0);
  for_lanes(count, [&](auto lanes) HWY_ATTR {
    const Vector term = decay(hn::Sub(lanes.get(scores), top));
    lanes.put(scores, term);
    sum = hn::Add(sum, lanes.padded(term, 0));
  });
  return hn::ReduceSum(kFloats, sum);
}

}  // namespace

const ElementwiseKernels* elementwise_table() {
  static constexpr ElementwiseKernels kTable{function, conversion, fold, saturation, softmax_terms};
  return &kTable;
}

const char* target_name() {
  return HWY_TARGET == HWY_AVX3 ? "AVX-512" : HWY_TARGET == HWY_NEON_WITHOUT_AES ? "NEON" : hwy::TargetName(HWY_TARGET);
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(elementwise_table);
HWY_EXPORT(target_name);

const ElementwiseKernels& elementwise_kernels() { return *HWY_DYNAMIC_DISPATCH(elementwise_table)(); }
std::string instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace ingot::cpu
#endif
