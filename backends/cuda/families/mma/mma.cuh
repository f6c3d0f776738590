// The portable matrix product, for sm_80 and later. mma.cpp prints the problem, P, whose readers make a
// convolution look like a product too. A block computes one tile, with its factors streaming through a ring of stages.
#pragma once

#include "tile.cuh"

/// One stage's part of one factor: kOuter rows of the left one, or columns of the right one.
template <class P, class Element, Side kSide, int kOuter, bool kAlongDepth>
struct Factor {
  static constexpr int kWidth = kPerChunk<Element>;
  static constexpr int kRows = kAlongDepth ? kOuter : P::kChunks * kWidth;
  static constexpr int kChunks = kAlongDepth ? P::kChunks : kOuter / kWidth;
  u8* memory;

  DEVICE Tile<kRows, kChunks> tile() const { return {shared_address(memory)}; }
  DEVICE const float* floats(auto... place) const {
    return reinterpret_cast<const float*>(memory + Tile<kRows, kChunks>{0}.at(place...));
  }
  /// Of a tile whose rows run across the depth. `own` is less than 8, and `outer` is a multiple of that.
  DEVICE float element(u32 outer, u32 own, u32 depth) const { return floats(depth, own / 4, 0, outer / 4)[own % 4]; }

  template <class Reader>
  DEVICE void fill(const Arguments& a, Index batch, Index block, Index step) const {
    const Index first_row = (kAlongDepth ? block : step) * kRows, first_chunk = (kAlongDepth ? step : block) * kChunks;
    for_each_chunk<kRows, kChunks, 32 * P::kRowWarps * P::kColumnWarps>([&](int row, int chunk, int more) {
      fill_chunk<Element, Reader>(a, tile().at(row, chunk, more), batch, first_row + row + more, first_chunk + chunk);
    });
  }

  /// The fragment for 16 rows or columns from `outer`, and two chunks of depth from `chunk`.
  DEVICE void load(u32 (&to)[4], u32 outer, u32 chunk) const {
    if constexpr (kAlongDepth) {
      load_fragment<kSide, true>(to, tile(), outer, chunk);
    } else if constexpr (!kSame<Element, float>) {
      load_fragment<kSide, false>(to, tile(), chunk * kWidth, outer / kWidth);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const u32 lane = threadIdx.x % 32, across = kSide == Side::left ? i % 2 : i / 2;
        const u32 along = kSide == Side::left ? i / 2 : i % 2;
        to[i] = __float_as_uint(element(outer + 8 * across, lane / 4, 4 * (chunk + along) + lane % 4));
      }
    }
    if constexpr (kSame<Element, float>) {
#pragma unroll
      for (u32& word : to) word = to_tf32(__uint_as_float(word));
    }
  }

  /// One chunk of depth of one row or column of floats.
  DEVICE float4 load_floats(u32 outer, u32 own, u32 chunk) const {
    if constexpr (kAlongDepth) {
      return *reinterpret_cast<const float4*>(floats(own, 0, outer, chunk));
    } else {
      const auto at = [&](u32 i) { return element(outer, own, 4 * chunk + i); };
      return {at(0), at(1), at(2), at(3)};
    }
  }
};

template <class P, class Epilogue>
class Product {
  using Left = Factor<P, typename P::Element, Side::left, P::kRows, P::kLeftAlongDepth>;
  using Right = Factor<P, typename P::Weight, Side::right, P::kColumns, P::kRightAlongDepth>;
  static constexpr int kWarpRows = P::kRows / P::kRowWarps, kWarpColumns = P::kColumns / P::kColumnWarps;
  static constexpr int kBands = kWarpRows / 16, kBlocks = kWarpColumns / 8;
  static constexpr u32 kLeftBytes = P::kRows * P::kChunks * 16,
                       kStageBytes = (P::kRows + P::kColumns) * P::kChunks * 16;

 public:
  DEVICE Product(const Arguments& arguments, u8* shared) : a(arguments), shared_(shared) {
    const u32 across = (P::columns(a) + P::kColumns - 1) / P::kColumns, down = (P::rows(a) + P::kRows - 1) / P::kRows;
    column_block_ = blockIdx.x % across;
    row_block_ = blockIdx.x / across % down;
    batch_ = blockIdx.x / across / down;
  }

  DEVICE void run() {
    release_next_kernel();
    wait_for_previous_kernel();
#pragma unroll 1
    for (int step = 0; step < P::kStages - 1; ++step) fetch(step, step);
    u32 stage = 0, free_stage = P::kStages - 1;
#pragma unroll 1
    for (Index step = 0; step * P::kParts + part() < P::steps(a); ++step) {
      wait_for_copy_groups<P::kStages - 2>();
      __syncthreads();
      fetch(step + P::kStages - 1, free_stage);
      if constexpr (P::kExact) {
        multiply_exactly(left(stage), right(stage));
      } else {
        multiply(left(stage), right(stage));
      }
      free_stage = stage;
      stage = stage + 1 == P::kStages ? 0 : stage + 1;
    }
    __syncthreads();
    finish();
  }

  /// With several parts, a second kernel adds them up and runs the epilogue. A thread takes eight columns.
  static DEVICE void combine_parts(const Arguments& a) {
    release_next_kernel();
    wait_for_previous_kernel();
    const Index run = Index(blockIdx.x) * blockDim.x + threadIdx.x, across = (P::columns(a) + 7) / 8;
    const Index column = run % across * 8, row = run / across % P::rows(a), batch = run / across / P::rows(a);
    if (batch >= P::batches(a)) return;
    const auto loaded = Epilogue::load(a, batch, row, column);
    float sums[8] = {};
#pragma unroll 8
    for (int part = 0; part < P::kParts; ++part) {
      const Vector<float, 8> more = partial(a, part, batch, row, column);
      EACH_LANE(8) sums[lane] += more.lanes[lane];
    }
    Epilogue::store(a, batch, row, column, loaded, sums);
  }

 private:
  /// The parts take steps in turn.
  static DEVICE Index part() { return P::kParts > 1 ? blockIdx.y : 0; }
  static DEVICE Vector<float, 8>& partial(const Arguments& a, i64 part, Index batch, Index row, Index column) {
    const i64 line = (part * P::batches(a) + batch) * P::rows(a) + row;
    return static_cast<Vector<float, 8>*>(a.workspace)[line * ((P::columns(a) + 7) / 8) + column / 8];
  }

  DEVICE Left left(u32 stage) const { return {shared_ + stage * kStageBytes}; }
  DEVICE Right right(u32 stage) const { return {shared_ + stage * kStageBytes + kLeftBytes}; }

  template <class Term>
  DEVICE void fetch_term(Index step, u32 stage) const {
    left(stage).template fill<typename Term::Left>(a, batch_, row_block_, step);
    right(stage).template fill<typename Term::Right>(a, batch_, column_block_, step);
  }

  /// A convolution's shortcut is a second term, which follows the first in depth.
  DEVICE void fetch(Index own_step, u32 stage) const {
    const Index step = own_step * P::kParts + part(), first_steps = P::Term0::steps(a);
    if (step < first_steps) fetch_term<typename P::Term0>(step, stage);
    if constexpr (requires { typename P::Term1; }) {
      if (step >= first_steps && step < P::steps(a)) fetch_term<typename P::Term1>(step - first_steps, stage);
    }
    close_copy_group();
  }

  DEVICE void multiply(Left from_left, Right from_right) {
#pragma unroll
    for (int chunk = 0; chunk < P::kChunks; chunk += 2) {
      u32 rows[kBands][4], columns[kBlocks / 2][4];
#pragma unroll
      for (int m = 0; m < kBands; ++m) from_left.load(rows[m], warp_row_ + 16 * m, chunk);
#pragma unroll
      for (int n = 0; n < kBlocks / 2; ++n) from_right.load(columns[n], warp_column_ + 16 * n, chunk);
#pragma unroll
      for (int i = 0; i < kBands * kBlocks; ++i) {
        const int m = i % kBands, n = i / kBands;
        multiply_fragments<typename P::Element>(sums_[m][n], rows[m], columns[n / 2] + n % 2 * 2);
      }
    }
  }

  /// In full FP32, which the tensor cores lack, but into the same places.
  DEVICE void multiply_exactly(Left from_left, Right from_right) {
#pragma unroll 2
    for (int chunk = 0; chunk < P::kChunks; ++chunk) {
      float4 rows[2 * kBands];
#pragma unroll
      for (int m = 0; m < 2 * kBands; ++m) rows[m] = from_left.load_floats(warp_row_ + 8 * m, lane_ / 4, chunk);
#pragma unroll
      for (int n = 0; n < 2 * kBlocks; ++n) {
        const float4 y = from_right.load_floats(warp_column_ + n / 2 * 8, lane_ % 4 * 2 + n % 2, chunk);
#pragma unroll
        for (int m = 0; m < 2 * kBands; ++m) {
          const float4 x = rows[m];
          float& sum = sums_[m / 2][n / 2][m % 2 * 2 + n % 2];
          sum = fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, sum))));
        }
      }
    }
  }

  /// Each band of 16 rows passes through shared memory, to give every lane eight neighbouring columns. The loop stays
  /// rolled because an epilogue can be long.
  DEVICE void finish() {
    constexpr int kPitch = kWarpColumns + 8, kRuns = kBlocks / 2;
    float* const band = reinterpret_cast<float*>(shared_) + threadIdx.x / 32 * 16 * kPitch;
    const Index first_row = row_block_ * P::kRows + Index(warp_row_);
    const Index first_column = column_block_ * P::kColumns + Index(warp_column_);
    if (first_column >= P::columns(a)) return;
#pragma unroll 1
    for (int m = 0; m < kBands && first_row + 16 * m < P::rows(a); ++m) {
      const auto for_each_run = [&](auto visit) {
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
          const u32 index = 32 * run + lane_;
          const int y = P::kStoresByRow ? index / kBlocks : index % 16;
          const int x = 8 * (P::kStoresByRow ? index % kBlocks : index / 16);
          const Index row = first_row + 16 * m + y, column = first_column + x;
          if (row < P::rows(a) && column < P::columns(a)) visit(run, row, column, band + y * kPitch + x);
        }
      };
      typename Epilogue::Loaded loaded[kRuns] = {};
      for_each_run(
          [&](int run, Index row, Index column, float*) { loaded[run] = Epilogue::load(a, batch_, row, column); });
#pragma unroll
      for (int i = 0; i < kBands * kBlocks * 2; ++i) {
        if (i / 2 / kBlocks != m) continue;
        const auto* pair = sums_[i / 2 / kBlocks][i / 2 % kBlocks] + i % 2 * 2;
        float* to = band + (lane_ / 4 + i % 2 * 8) * kPitch + i / 2 % kBlocks * 8 + lane_ % 4 * 2;
        *reinterpret_cast<float2*>(to) = {float(pair[0]), float(pair[1])};
      }
      __syncwarp();
      for_each_run([&](int run, Index row, Index column, const float* from) {
        const float4 low = *reinterpret_cast<const float4*>(from), high = *reinterpret_cast<const float4*>(from + 4);
        const float values[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
        if constexpr (P::kParts > 1) {
          store_vector<8>(partial(a, part(), batch_, row, column).lanes, values, true);
        } else {
          Epilogue::store(a, batch_, row, column, loaded[run], values);
        }
      });
      __syncwarp();
    }
  }

  const Arguments& a;
  u8* const shared_;
  const u32 lane_ = threadIdx.x % 32;
  const u32 warp_row_ = threadIdx.x / 32 / P::kColumnWarps * kWarpRows;
  const u32 warp_column_ = threadIdx.x / 32 % P::kColumnWarps * kWarpColumns;
  Index batch_, row_block_, column_block_;
  typename P::Sum sums_[kBands][kBlocks][4] = {};
};
