#include "cpu/simd/rows.h"

#include <cstring>

#include "base/platform/compiler.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

void softmax_row(const float* from, float* to, std::int64_t length) {
  const std::int64_t whole = length / kLanes * kLanes;
  const auto rest = static_cast<std::size_t>(length - whole);
  const Vector last = hn::LoadNOr(splat(-kInfinity), kFloats, from + whole, rest);
  Vector top = last;
  for (std::int64_t i = 0; i < whole; i += kLanes) top = hn::Max(top, load(from + i));
  top = hn::MaxOfLanes(kFloats, top);
  const Vector last_terms = decay(hn::Sub(last, top));
  float sum = hn::ReduceSum(kFloats, last_terms);
  constexpr std::int64_t kRun = 4096;  // Short sums lose fewer digits.
  for (std::int64_t first = 0; first < whole; first += kRun) {
    Vector sums = splat(0);
    for (std::int64_t i = first; i < std::min(first + kRun, whole); i += kLanes) {
      const Vector terms = decay(hn::Sub(load(from + i), top));
      store(to + i, terms);
      sums = hn::Add(sums, terms);
    }
    sum += hn::ReduceSum(kFloats, sums);
  }
  const Vector scale = splat(1 / sum);
  for (std::int64_t i = 0; i < whole; i += kLanes) store(to + i, hn::Mul(load(to + i), scale));
  hn::StoreN(hn::Mul(last_terms, scale), kFloats, to + whole, rest);
}

void dot_rows(const float* vector, Rows<const float> rows, float* products) {
  const std::int64_t whole = rows.length / kLanes * kLanes;
  const auto rest = static_cast<std::size_t>(rows.length - whole);
  for (std::int64_t row = 0; row < rows.count; ++row, rows.data += rows.stride) {
    Vector sums = rest == 0
                      ? splat(0)
                      : hn::Mul(hn::LoadN(kFloats, vector + whole, rest), hn::LoadN(kFloats, rows.data + whole, rest));
    for (std::int64_t i = 0; i < whole; i += kLanes) sums = hn::MulAdd(load(vector + i), load(rows.data + i), sums);
    products[row] = hn::ReduceSum(kFloats, sums);
  }
}

void add_weighted_rows(const float* weights, Rows<const float> rows, float* sums) {
  for (std::int64_t row = 0; row < rows.count; ++row, rows.data += rows.stride) {
    const float weight = weights[row];
    std::int64_t i = 0;
    for (; i + kLanes <= rows.length; i += kLanes) store(sums + i, axpy(weight, load(rows.data + i), load(sums + i)));
    for (; i < rows.length; ++i) sums[i] += weight * rows.data[i];
  }
}

void transpose_rows(Rows<const float> from, float* to, std::int64_t to_stride) {
  const hn::FixedTag<float, 4> four;
  const std::int64_t rows = from.count / 4 * 4, columns = from.length / 4 * 4;
  const auto move_square = [&](std::int64_t row, std::int64_t column) HWY_ATTR {
    const auto in = [&](int i) HWY_ATTR { return hn::LoadU(four, from.data + (row + i) * from.stride + column); };
    const auto a = hn::InterleaveLower(four, in(0), in(2)), b = hn::InterleaveLower(four, in(1), in(3));
    const auto c = hn::InterleaveUpper(four, in(0), in(2)), d = hn::InterleaveUpper(four, in(1), in(3));
    float* const out = to + column * to_stride + row;
    hn::StoreU(hn::InterleaveLower(four, a, b), four, out);
    hn::StoreU(hn::InterleaveUpper(four, a, b), four, out + to_stride);
    hn::StoreU(hn::InterleaveLower(four, c, d), four, out + 2 * to_stride);
    hn::StoreU(hn::InterleaveUpper(four, c, d), four, out + 3 * to_stride);
  };
  // The side whose rows lie far apart finishes with each cache line before the next can evict it.
  const bool reads_far = std::abs(from.stride) > std::abs(to_stride);
  for (std::int64_t outer = 0; outer < (reads_far ? rows : columns); outer += 4) {
    for (std::int64_t line = outer; line < outer + 4; ++line) {  // What a later call will most likely want.
      platform::prefetch<platform::Cache::second>(reads_far ? from.data + line * from.stride + 2 * from.length
                                                            : to + line * to_stride + 2 * from.count);
    }
    for (std::int64_t inner = 0; inner < (reads_far ? columns : rows); inner += 4)
      reads_far ? move_square(outer, inner) : move_square(inner, outer);
  }
  for (std::int64_t row = 0; row < from.count; ++row) {
    for (std::int64_t column = row < rows ? columns : 0; column < from.length; ++column) {
      std::memcpy(to + column * to_stride + row, from.data + row * from.stride + column, sizeof(float));
    }
  }
}

std::int64_t count_at_least(const float* row, std::int64_t length, float sign, float bar) {
  std::int64_t count = 0;
  while (count + kLanes <= length && hn::AllTrue(kFloats, hn::Ge(hn::Mul(load(row + count), splat(sign)), splat(bar))))
    count += kLanes;
  return count;
}

}  // namespace

const RowKernels* row_table() {
  static constexpr RowKernels kTable{softmax_row, dot_rows, add_weighted_rows, transpose_rows, count_at_least};
  return &kTable;
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(row_table);

const RowKernels& row_kernels() { return *HWY_DYNAMIC_DISPATCH(row_table)(); }

}  // namespace ingot::cpu
#endif
