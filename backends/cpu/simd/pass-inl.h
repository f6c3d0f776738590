// Post-ops for quantised networks, whose products are too quick to hide a dispatch for each op. Their chains are mostly
// linear, so many ops collapse into one pass.
// Highway includes this file once for each instruction set, hence the unusual guard.
#if defined(INGOT_CPU_SIMD_PASS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_SIMD_PASS_INL_H
#undef INGOT_CPU_SIMD_PASS_INL_H
#else
#define INGOT_CPU_SIMD_PASS_INL_H
#endif

#include "cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

/// One row of a panel.
struct Row {
  Vector left, right;
};

HWY_INLINE Row row_of(float value) { return {splat(value), splat(value)}; }
HWY_INLINE Row times(Row a, Row b) { return {hn::Mul(a.left, b.left), hn::Mul(a.right, b.right)}; }
HWY_INLINE Row times_plus(Row a, Row b, Row c) {
  return {hn::MulAdd(a.left, b.left, c.left), hn::MulAdd(a.right, b.right, c.right)};
}

/// The columns of a result that one panel holds.
struct Columns {
  std::int64_t first, count;

  Columns(const Finish& finish, std::int64_t column)
      : first(column), count(std::min<std::int64_t>(finish.columns - column, kPanel)) {}
};

/// x * scale + bias + addend * weight, perhaps then times a slope below zero, then clamped, and then rounded.
struct Pass {
  Row scale, bias, weight, slope;
  const Finish::Matrix* addend;
  bool leaks, clamps, rounds;
  float low, high;

  bool reads_whole_rows(Columns columns) const {
    return !addend || (addend->column_stride == 1 && columns.count == kPanel);
  }
};

/// Makes a pass of the ops from `index` on for as long as they fit, and returns the first that does not.
int absorb(Pass& pass, const Finish& finish, int index, Columns columns);

/// From lanes of f32, i8 or u8.
template <class V>
HWY_INLINE Vector as_floats(V x) {
  if constexpr (sizeof(hn::TFromV<V>) == 1) {
    return hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, x));
  } else {
    return x;
  }
}

template <class T>
HWY_INLINE Vector load_floats(const T* from) {
  return as_floats(hn::LoadU(hn::Rebind<T, Floats>(), from));
}

/// Calls `visit` with the matrix's data, as a pointer to its own type.
template <class Visit>
HWY_INLINE void with_data(const Finish::Matrix& matrix, const Visit& visit) {
  if (matrix.dtype == DType::u8) return visit(static_cast<std::uint8_t*>(matrix.data));
  if (matrix.dtype == DType::i8) return visit(static_cast<std::int8_t*>(matrix.data));
  visit(static_cast<float*>(matrix.data));
}

/// From a matrix of any type and stride.
HWY_INLINE Row read_row(const Finish::Matrix& matrix, std::int64_t row, Columns columns) {
  Row result;
  with_data(matrix, [&]<class T>(const T* data) INGOT_INLINE_LAMBDA {
    data += matrix.offsets[row];
    if (matrix.column_stride == 0) return static_cast<void>(result = row_of(*data));
    data += columns.first;
    if (columns.count == kPanel) return static_cast<void>(result = {load_floats(data), load_floats(data + kLanes)});
    const hn::Rebind<T, Floats> tag;
    result = {as_floats(hn::LoadN(tag, data, columns.count)),
              as_floats(hn::LoadN(tag, data + kLanes, std::max<std::int64_t>(columns.count - kLanes, 0)))};
  });
  return result;
}

/// `kWhole` says that the pass reads_whole_rows().
template <bool kWhole, int kRows>
HWY_INLINE void apply(const Pass& pass, Tile<kRows>& tile, std::int64_t row, Columns columns) {
  const auto map = [&](const auto& function) INGOT_INLINE_LAMBDA {
    tile.each([&](Vector& x, int, int) INGOT_INLINE_LAMBDA { x = function(x); });
  };
  const auto half = [](const Row& of, int lane) INGOT_INLINE_LAMBDA { return lane == 0 ? of.left : of.right; };
  tile.each([&](Vector& x, int, int lane)
                INGOT_INLINE_LAMBDA { x = hn::MulAdd(x, half(pass.scale, lane), half(pass.bias, lane)); });
  if constexpr (kWhole) {
    if (pass.addend) {
      const std::int64_t* offsets = pass.addend->offsets + row;
      with_data(*pass.addend, [&](const auto* data) INGOT_INLINE_LAMBDA {
        tile.each([&](Vector& x, int i, int lane) INGOT_INLINE_LAMBDA {
          x = hn::MulAdd(load_floats(data + columns.first + offsets[i] + lane), half(pass.weight, lane), x);
        });
      });
    }
  } else if (pass.addend) {
    for (int i = 0; i < kRows; ++i) {
      Vector &left = tile.values[2 * i], &right = tile.values[2 * i + 1];
      const Row sum = times_plus(read_row(*pass.addend, row + i, columns), pass.weight, {left, right});
      left = sum.left;
      right = sum.right;
    }
  }
  if (pass.leaks) {
    tile.each([&](Vector& x, int, int lane)
                  INGOT_INLINE_LAMBDA { x = hn::IfNegativeThenElse(x, hn::Mul(x, half(pass.slope, lane)), x); });
  }
  if (!pass.clamps) return;
  const Vector low = splat(pass.low), high = splat(pass.high);
  if (!pass.rounds) return map([&](Vector x) INGOT_INLINE_LAMBDA { return at_most(at_least(x, low), high); });
  // Of NaN and a number, both x86 and Arm take the second as the larger.
  if (pass.low != 0) map(without_nan);
  map([&](Vector x) INGOT_INLINE_LAMBDA { return hn::Round(hn::Min(hn::Max(x, low), high)); });
}

/// The nearest codes to two rows, one after the other. NaN gives zero.
template <class Code>
HWY_INLINE auto saturated(Vector a, Vector b, Vector c, Vector d) {
  const auto nearest = [](Vector x) INGOT_INLINE_LAMBDA {
#if HWY_ARCH_X86  // It converts NaN, and whatever is out of range, to the lowest integer.
    return hn::NearestIntInRange(kIntegers, at_most(hwy::IsSigned<Code>() ? without_nan(x) : x, splat(255)));
#else
    return hn::NearestInt(without_nan(x));
#endif
  };
  const hn::Repartition<std::int16_t, Floats> shorts;
  const hn::Repartition<Code, Floats> codes;
  const auto packed = hn::ReorderDemote2To(codes, hn::ReorderDemote2To(shorts, nearest(a), nearest(b)),
                                           hn::ReorderDemote2To(shorts, nearest(c), nearest(d)));
  if constexpr (kLanes == 4) return packed;
  // Each block of 16 bytes now has four codes from each vector.
  static constexpr auto kOrder = [] {
    std::array<std::int32_t, kLanes> order{};
    for (int i = 0; i < kLanes; ++i) order[i] = i % (kLanes / 4) * 4 + i / (kLanes / 4);
    return order;
  }();
  const auto order = hn::SetTableIndices(kIntegers, kOrder.data());
  return hn::BitCast(codes, hn::TableLookupLanes(hn::BitCast(kIntegers, packed), order));
}

template <int kRows>
HWY_INLINE void write(const Finish::Matrix& destination, const Tile<kRows>& tile, std::int64_t row, Columns columns) {
  const std::int64_t* offsets = destination.offsets + row;
  const auto put = [&]<class T>(T* to, auto values, std::int64_t count) INGOT_INLINE_LAMBDA {
    const hn::DFromV<decltype(values)> tag;
    // Only AVX-512 has masks for bytes, and they cost less than a branch.
    const bool is_whole = HWY_TARGET != HWY_AVX3 && count >= static_cast<std::int64_t>(hn::MaxLanes(tag));
    is_whole ? hn::StoreU(values, tag, to) : hn::StoreN(values, tag, to, std::max<std::int64_t>(count, 0));
  };
  with_data(destination, [&]<class T>(T* data) INGOT_INLINE_LAMBDA {
    data += columns.first;
#pragma GCC unroll 8
    for (int i = 0; i < kRows; i += sizeof(T) == 1 ? 2 : 1) {
      const Vector *x = tile.values + 2 * i, *next = i + 1 < kRows ? x + 2 : x;
      if constexpr (sizeof(T) == 1) {
        const hn::FixedTag<T, kPanel> tag;
        const auto codes = saturated<T>(x[0], x[1], next[0], next[1]);
        put(data + offsets[i], hn::LowerHalf(tag, codes), columns.count);
        if (next != x) put(data + offsets[i + 1], hn::UpperHalf(tag, codes), columns.count);
      } else {
        put(data + offsets[i], x[0], columns.count);
        put(data + offsets[i] + kLanes, x[1], columns.count - kLanes);
      }
    }
  });
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
