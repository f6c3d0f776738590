// A few rows of one panel of a result, held in registers, and the post-ops that finish them.
// Highway includes this file once for each instruction set, hence the unusual guard.
#if defined(INGOT_CPU_SIMD_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_SIMD_TILE_INL_H
#undef INGOT_CPU_SIMD_TILE_INL_H
#else
#define INGOT_CPU_SIMD_TILE_INL_H
#endif

#include <algorithm>
#include <type_traits>

#include "cpu/simd/gemm.h"
#include "cpu/simd/math-inl.h"

// Without this, a tile would live in memory.
#if HWY_COMPILER_MSVC
#define INGOT_INLINE_LAMBDA [[msvc::forceinline]]
#else
#define INGOT_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))
#endif

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

// Two vectors of sums for each row, and three for operands, must fit in the registers.
constexpr int kTileRows = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 8 : 6;

/// The post-ops that need too many registers to share them with a tile.
void apply_curve(PostOp op, float* values, int count);
/// GemmKernels::finish.
void finish_rows(const Finish& finish, float* sums, std::int64_t row, std::int64_t rows, std::int64_t column);
/// The same for any post-ops, in passes over `sums` that each do several.
void finish_in_passes(const Finish& finish, float* sums, std::int64_t row, std::int64_t rows, std::int64_t column);

template <int kRows = kTileRows, class Visit>
HWY_INLINE void with_constant(std::int64_t rows, const Visit& visit) {
  if (rows == kRows) return visit(std::integral_constant<int, kRows>());
  if constexpr (kRows > 1) with_constant<kRows - 1>(rows, visit);
}

/// Calls `visit(rows as a constant, first row)` for each tile.
template <class Visit>
HWY_INLINE void for_each_tile(std::int64_t count, const Visit& visit) {
  for (std::int64_t row = 0; row < count;) {
    // The last two tiles share their rows evenly, since a short tile cannot hide the latency of its sums.
    const std::int64_t left = count - row;
    const std::int64_t rows = left >= 2 * kTileRows ? kTileRows : left > kTileRows ? (left + 1) / 2 : left;
    with_constant(rows, [&](auto constant) INGOT_INLINE_LAMBDA { visit(constant, row); });
    row += rows;
  }
}

/// Fetches the next panel evenly over a product of `rows`, but no faster than a cache line at a time.
struct Prefetch {
  const char* at;
  std::int64_t step;

  /// Each tile reads `bytes` of the current panel between one fetch and the next.
  Prefetch(const void* current, const void* next, std::int64_t bytes, std::int64_t rows)
      : at(static_cast<const char*>(next ? next : current)),
        step(next ? std::min<std::int64_t>((bytes - 1) / ((rows + kTileRows - 1) / kTileRows) + 1, 64) : 0) {}
};

template <int kRows>
struct Tile {
  Vector values[2 * kRows];

  /// Calls `visit(vector, row, first column)` for each.
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
#pragma GCC unroll 16
    for (int i = 0; i < 2 * kRows; ++i) visit(values[i], i / 2, i % 2 * kLanes);
  }

  HWY_INLINE void clear() {
    each([](Vector& x, int, int) INGOT_INLINE_LAMBDA { x = splat(0); });
  }
  HWY_INLINE void read(const float* from, std::int64_t stride = kPanel) {
    each([=](Vector& x, int row, int lane) INGOT_INLINE_LAMBDA { x = load(from + row * stride + lane); });
  }
  HWY_INLINE void write(float* to, std::int64_t stride = kPanel) {
    each([=](Vector& x, int row, int lane) INGOT_INLINE_LAMBDA { store(to + row * stride + lane, x); });
  }

  /// As the block's rows from `first` and columns from `column`. `kWhole` says that the last column does not cut the
  /// panel short.
  template <bool kWhole>
  HWY_INLINE void finish(const Finish& finish, std::int64_t first, std::int64_t column) {
    const auto width = [&](int lane) INGOT_INLINE_LAMBDA -> std::size_t {
      return std::clamp<std::int64_t>(finish.columns - column - lane, 0, kLanes);
    };
    const auto combine = [&](const Finish::Matrix& operand, const auto& function) INGOT_INLINE_LAMBDA {
      const std::int64_t* offsets = operand.offsets + first;
      const auto* data = static_cast<const float*>(operand.data);
      if (operand.column_stride == 0) {
        return each([&](Vector& x, int row, int) INGOT_INLINE_LAMBDA { x = function(x, splat(data[offsets[row]])); });
      }
      each([&](Vector& x, int row, int lane) INGOT_INLINE_LAMBDA {
        const float* from = data + column + offsets[row] + lane;
        x = function(x, kWhole ? load(from) : hn::LoadN(kFloats, from, width(lane)));
      });
    };
    for (int i = 0; i < finish.count; ++i) {
      const PostOp& op = finish.ops[i];
      if (op.kind == PostOp::Kind::add) {
        combine(finish.operands[i], [](Vector x, Vector y) INGOT_INLINE_LAMBDA { return hn::Add(x, y); });
      } else if (op.kind == PostOp::Kind::clip) {
        each([&](Vector& x, int, int)
                 INGOT_INLINE_LAMBDA { x = at_most(at_least(x, splat(op.alpha)), splat(op.beta)); });
      } else if (op.kind == PostOp::Kind::leaky) {
        each([&](Vector& x, int, int)
                 INGOT_INLINE_LAMBDA { x = hn::IfNegativeThenElse(x, hn::Mul(x, splat(op.alpha)), x); });
      } else if (op.kind == PostOp::Kind::multiply) {
        combine(finish.operands[i], [](Vector x, Vector y) INGOT_INLINE_LAMBDA { return hn::Mul(x, y); });
      } else {
        HWY_ALIGN float spilled[kRows * kPanel];
        write(spilled);
        apply_curve(op, spilled, kRows * kPanel);
        read(spilled);
      }
    }
    float* data = static_cast<float*>(finish.destination.data) + column;
    float* rows[kRows];
    each([&](Vector&, int row, int)
             INGOT_INLINE_LAMBDA { rows[row] = data + finish.destination.offsets[first + row]; });
    each([&](Vector& x, int row, int lane) INGOT_INLINE_LAMBDA {
      kWhole ? store(rows[row] + lane, x) : hn::StoreN(x, kFloats, rows[row] + lane, width(lane));
    });
  }

  HWY_INLINE void finish(const Finish& how, std::int64_t first, std::int64_t column) {
    if (how.is_basic && how.columns - column >= kPanel) return finish<true>(how, first, column);
    HWY_ALIGN float spilled[kRows * kPanel];
    write(spilled);
    finish_rows(how, spilled, first, kRows, column);
  }
};

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
