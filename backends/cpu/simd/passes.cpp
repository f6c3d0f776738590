// Finishing for quantised networks, whose products are too quick to hide a dispatch for each post-op. Their chains are
// mostly linear, so many ops collapse into one pass over the sums.
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/passes.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// One row of a panel.
struct Row {
  Vector left, right;
};

HWY_INLINE Row row_of(float value) { return {splat(value), splat(value)}; }
HWY_INLINE Row times(Row a, Row b) { return {hn::Mul(a.left, b.left), hn::Mul(a.right, b.right)}; }
HWY_INLINE Row times_plus(Row a, Row b, Row c) {
  return {hn::MulAdd(a.left, b.left, c.left), hn::MulAdd(a.right, b.right, c.right)};
}

/// The columns of a result that a panel holds. `kWhole` says that the last column does not cut it short.
template <bool kWhole>
struct Columns {
  std::int64_t first;
  std::size_t on_left, on_right;

  template <class T>
  HWY_INLINE Vector read_half(const T* from, std::size_t count) const {
    const hn::Rebind<T, Floats> tag;
    const auto values = kWhole ? hn::LoadU(tag, from) : hn::LoadN(tag, from, count);
    if constexpr (sizeof(T) == 1) {
      return hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, values));
    } else {
      return values;
    }
  }
  template <class T>
  HWY_INLINE Row read_as(const Finish::Matrix& matrix, std::int64_t row) const {
    const T* from = static_cast<const T*>(matrix.data) + matrix.offsets[row];
    if (HWY_UNLIKELY(matrix.column_stride == 0)) return row_of(*from);
    return {read_half(from + first, on_left), read_half(from + first + kLanes, on_right)};
  }
  HWY_INLINE Row read(const Finish::Matrix& matrix, std::int64_t row) const {
    if (matrix.dtype == DType::u8) return read_as<std::uint8_t>(matrix, row);
    return matrix.dtype == DType::i8 ? read_as<std::int8_t>(matrix, row) : read_as<float>(matrix, row);
  }

  template <class Code>
  HWY_INLINE void write_codes(Code* to, Vector left, Vector right) const {
    const hn::Repartition<std::int16_t, Floats> shorts;
    const hn::FixedTag<Code, kPanel> tag;
    const auto codes = hn::DemoteTo(tag, hn::OrderedDemote2To(shorts, hn::NearestInt(left), hn::NearestInt(right)));
    kWhole ? hn::StoreU(codes, tag, to) : hn::StoreN(codes, tag, to, on_left + on_right);
  }
  HWY_INLINE void write(const Finish::Matrix& matrix, std::int64_t row, Row x) const {
    const std::int64_t at = matrix.offsets[row] + first;
    // x86 converts NaN to the lowest integer, which saturates to zero only in a u8.
    if (matrix.dtype == DType::u8) return write_codes(static_cast<std::uint8_t*>(matrix.data) + at, x.left, x.right);
    if (matrix.dtype == DType::i8)
      return write_codes(static_cast<std::int8_t*>(matrix.data) + at, without_nan(x.left), without_nan(x.right));
    float* to = static_cast<float*>(matrix.data) + at;
    kWhole ? store(to, x.left) : hn::StoreN(x.left, kFloats, to, on_left);
    kWhole ? store(to + kLanes, x.right) : hn::StoreN(x.right, kFloats, to + kLanes, on_right);
  }
};

/// x * scale + bias + addend * weight, perhaps clamped and then rounded.
struct Pass {
  Row scale, bias, weight;
  Finish::Matrix addend;
  bool clamps = false, rounds = false;
  float low = -kInfinity, high = kInfinity;
};

/// Takes in the ops from `index` on for as long as they fit, and returns the first that does not.
template <bool kWhole>
HWY_INLINE int absorb(Pass& pass, const Finish& finish, int index, Columns<kWhole> columns) {
  using Kind = PostOp::Kind;
  for (; index < finish.count && !pass.rounds; ++index) {
    const auto [kind, alpha, beta] = finish.ops[index];
    const Finish::Matrix& operand = finish.operands[index];
    const bool multiplies = kind == Kind::multiply || kind == Kind::multiply_scaled;
    if (kind == Kind::clip || kind == Kind::quantise) {
      pass.low = std::clamp(pass.low, alpha, beta), pass.high = std::clamp(pass.high, alpha, beta);
      pass.clamps = true, pass.rounds = kind == Kind::quantise;
    } else if (pass.clamps || (kind != Kind::linear && !operand.data) || (multiplies && !operand.has_equal_rows)) {
      break;
    } else if (kind == Kind::linear || multiplies) {
      const Row by = multiplies ? times_plus(columns.read(operand, 0), row_of(alpha), row_of(beta)) : row_of(alpha);
      pass.scale = times(pass.scale, by), pass.weight = times(pass.weight, by);
      pass.bias = times_plus(pass.bias, by, row_of(multiplies ? 0 : beta));
    } else {
      if (pass.addend.data && !operand.has_equal_rows) break;
      Row weight = row_of(alpha);
      if (kind == Kind::add_product) weight = times(weight, columns.read(finish.factors[index], 0));
      if (operand.has_equal_rows) {
        pass.bias = times_plus(columns.read(operand, 0), weight, pass.bias);
      } else {
        pass.addend = operand, pass.weight = weight;
      }
    }
  }
  return index;
}

/// Results go to `destination` if it has data, and otherwise back to `sums`.
template <bool kWhole>
HWY_INLINE void run(const Pass pass, float* sums, std::int64_t row, std::int64_t end, Columns<kWhole> columns,
                    const Finish::Matrix destination) {
  const Vector low = splat(pass.low), high = splat(pass.high);
  for (; row < end; ++row, sums += kPanel) {
    Row x = times_plus({load(sums), load(sums + kLanes)}, pass.scale, pass.bias);
    if (pass.addend.data) x = times_plus(columns.read(pass.addend, row), pass.weight, x);
    if (pass.clamps) x = {at_most(at_least(x.left, low), high), at_most(at_least(x.right, low), high)};
    if (pass.rounds) x = {hn::Round(without_nan(x.left)), hn::Round(without_nan(x.right))};
    if (destination.data) {
      columns.write(destination, row, x);
    } else {
      store(sums, x.left), store(sums + kLanes, x.right);
    }
  }
}

template <bool kWhole>
HWY_NOINLINE void finish_columns(const Finish& finish, float* sums, std::int64_t row, std::int64_t rows,
                                 Columns<kWhole> columns) {
  for (int index = 0;;) {
    Pass pass;
    pass.scale = row_of(1), pass.bias = pass.weight = row_of(0);
    const int next = absorb(pass, finish, index, columns);
    const bool is_last = next == finish.count;
    if (next > index || is_last) {
      run(pass, sums, row, row + rows, columns, is_last ? finish.destination : Finish::Matrix());
      if (is_last) return;
      index = next;
      continue;
    }
    const PostOp op = finish.ops[index];
    const Finish::Matrix& gate = finish.operands[index++];
    if (!gate.data) apply_curve(op, sums, static_cast<int>(rows) * kPanel);
    for (std::int64_t i = 0; gate.data && i < rows; ++i) {
      float* at = sums + i * kPanel;
      const Row by = times_plus(columns.read(gate, row + i), row_of(op.alpha), row_of(op.beta));
      store(at, hn::Mul(load(at), by.left)), store(at + kLanes, hn::Mul(load(at + kLanes), by.right));
    }
  }
}

}  // namespace

void finish_in_passes(const Finish& finish, float* sums, std::int64_t row, std::int64_t rows, std::int64_t column) {
  const std::size_t count = finish.columns - column, on_left = std::min<std::size_t>(count, kLanes);
  count >= kPanel ? finish_columns<true>(finish, sums, row, rows, {column, kLanes, kLanes})
                  : finish_columns<false>(finish, sums, row, rows, {column, on_left, count - on_left});
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
