// The two ways from a warp's sums to the epilogue, which takes runs of eight columns. Each is made before its tile is
// multiplied, and meanwhile fetches what there are registers for.
#pragma once

#include "moments.cuh"
#include "vector.cuh"

/// A warp's part of a tile. P::kDepthWarps warps share it, and each takes some of every stage's depth.
template <class P>
struct WarpTile {
  static constexpr int kRows = P::kRows / P::kRowWarps, kColumns = P::kColumns / P::kColumnWarps;
  static constexpr int kBands = kRows / 16, kBlocks = kColumns / 8, kCount = P::kRowWarps * P::kColumnWarps;
  using Sums = typename P::Sum[kBands][kBlocks][4];

  static DEVICE u32 number() { return P::kDepthWarps > 1 ? threadIdx.x / 32 % kCount : threadIdx.x / 32; }
  static DEVICE u32 layer() { return P::kDepthWarps > 1 ? threadIdx.x / 32 / kCount : 0; }
  static DEVICE u32 row() { return number() / P::kColumnWarps * kRows; }
  static DEVICE u32 column() { return number() % P::kColumnWarps * kColumns; }
};

/// Of a block's tile in the result.
struct Place {
  Index batch, row_block, column_block;
};

/// With several parts, the blocks of each take steps in turn, and leave their sums in the workspace.
template <class P>
struct Parts {
  static DEVICE Index own() { return P::kParts > 1 ? blockIdx.y : 0; }
  static DEVICE Vector<float, 8>& run(const Arguments& a, i64 part, Index batch, Index row, Index column) {
    const i64 line = (part * P::batches(a) + batch) * P::rows(a) + row;
    return static_cast<Vector<float, 8>*>(a.workspace)[line * ((P::columns(a) + 7) / 8) + column / 8];
  }

  /// A second kernel adds them up and runs the epilogue. A thread takes eight columns.
  template <class Epilogue>
  static DEVICE void combine(const Arguments& a) {
    release_next_kernel();
    wait_for_previous_kernel();
    const Index index = Index(blockIdx.x) * blockDim.x + threadIdx.x, across = (P::columns(a) + 7) / 8;
    const Index column = index % across * 8, row = index / across % P::rows(a), batch = index / across / P::rows(a);
    if (batch >= P::batches(a)) return;
    const auto loaded = Epilogue::load(a, batch, row, column);
    float sums[8] = {};
#pragma unroll 8
    for (int part = 0; part < P::kParts; ++part) {
      const Vector<float, 8> more = run(a, part, batch, row, column);
      EACH_LANE(8) sums[lane] += more.lanes[lane];
    }
    Epilogue::store(a, batch, row, column, loaded, sums);
  }
};

template <class P, class Epilogue>
struct Finish {
  using Warp = WarpTile<P>;
  const Arguments& a;
  const Index batch, first_row, first_column;

  DEVICE Finish(const Arguments& arguments, const Place& place)
      : a(arguments),
        batch(place.batch),
        first_row(place.row_block * P::kRows + Index(Warp::row())),
        first_column(place.column_block * P::kColumns + Index(Warp::column())) {
    if constexpr (P::kColumnsFit) __builtin_assume(u32(first_column) <= P::columns(a) - Warp::kColumns);
  }

  /// Rows past the end repeat the last, so that every lane takes the same path.
  DEVICE Index row_at(int y) const { return P::kRowsFit ? first_row + y : min(first_row + y, P::rows(a) - 1); }

  DEVICE void store(int y, int x, const auto& loaded, const auto& constants, const auto& row, float (&run)[8]) const {
    const Index column = first_column + x;
    const bool wanted = P::kRowsFit || first_row + y < P::rows(a);
    if constexpr (P::kParts > 1) {
      store_vector<8>(Parts<P>::run(a, Parts<P>::own(), batch, row_at(y), column).lanes, run,
                      wanted && column < P::columns(a));
    } else {
      Epilogue::finish(a, batch, row_at(y), column, loaded, constants, row, run, wanted);
      if constexpr (P::kMakesMoments)
        store_run_of_moments(a.out0, P::rows(a), P::columns(a), row_at(y), column, run, wanted);
    }
  }
};

/// The right factor's columns were dealt out, so that each lane already has whole runs.
template <class P, class Epilogue>
class FinishInRegisters : Finish<P, Epilogue> {
  using Base = Finish<P, Epilogue>;
  using Base::a, Base::batch, Base::first_column, Base::row_at;
  using Warp = WarpTile<P>;
  using Row = typename Epilogue::Row;
  static constexpr int kGroups = Warp::kBlocks / 4, kLines = 2 * Warp::kBands;
  static constexpr int kLoadedBytes = sizeof(typename Epilogue::Loaded) * kGroups * kLines;
  static constexpr bool kLoadsEarly = kLoadedBytes <= P::kSpareBytes, kLoadsAtOnce = kLoadedBytes <= 128;

 public:
  DEVICE FinishInRegisters(const Arguments& arguments, const Place& place) : Base(arguments, place) {
    // What depends on the row alone can be long, such as a norm's scale. So each lane works it out for other rows.
#pragma unroll
    for (int i = 0; i < (Warp::kRows + 31) / 32; ++i)
      rows_[i] = Epilogue::row(a, batch, row_at(min(32 * i + lane_, Warp::kRows - 1)));
    if (8 * lane_ < Warp::kColumns) Epilogue::prefetch(a, first_column + 8 * lane_);
    if constexpr (kLoadsEarly) load(0, kGroups);
  }

  DEVICE void finish(const typename Warp::Sums& sums, u8*) {
    if constexpr (!kLoadsEarly && kLoadsAtOnce) load(0, kGroups);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if constexpr (!kLoadsEarly && !kLoadsAtOnce) load(group, group + 1);
      const auto constants = Epilogue::constants(a, first_column + x_of(group));
#pragma unroll
      for (int line = 0; line < kLines; ++line) {
        float run[8];
        EACH_LANE(8) run[lane] = sums[line / 2][4 * group + lane / 2][line % 2 * 2 + lane % 2];
        this->store(y_of(line), x_of(group), loaded_[group][line], constants, row_of(line), run);
      }
    }
  }

 private:
  DEVICE int y_of(int line) const { return 8 * line + lane_ / 4; }
  DEVICE int x_of(int group) const { return 32 * group + lane_ % 4 * 8; }

  DEVICE void load(int first_group, int end) {
#pragma unroll
    for (int i = first_group * kLines; i < end * kLines; ++i)
      loaded_[i / kLines][i % kLines] =
          Epilogue::load(a, batch, row_at(y_of(i % kLines)), first_column + x_of(i / kLines));
  }

  DEVICE Row row_of(int line) const {
    Row row = rows_[line / 4];
#pragma unroll
    for (int i = 0; i < int(sizeof(Row) / 4); ++i) {
      float& member = reinterpret_cast<float*>(&row)[i];
      member = __shfl_sync(~0u, member, y_of(line) % 32);
    }
    return row;
  }

  const int lane_ = threadIdx.x % 32;
  Row rows_[(Warp::kRows + 31) / 32];
  typename Epilogue::Loaded loaded_[kGroups][kLines];
};

/// Sums pass through shared memory, where those of the warps that share a tile are added in a fixed order. A warp on
/// its own goes a band at a time, in a loop that stays rolled.
template <class P, class Epilogue>
class FinishInSharedMemory : Finish<P, Epilogue> {
  using Base = Finish<P, Epilogue>;
  using Base::a, Base::batch, Base::first_column, Base::first_row, Base::row_at;
  using Warp = WarpTile<P>;
  using Sum = typename P::Sum;
  static constexpr int kPasses = P::kDepthWarps > 1 ? 1 : Warp::kBands, kPassRows = Warp::kRows / kPasses;
  static constexpr int kPitch = Warp::kColumns + 8, kRuns = kPassRows * Warp::kBlocks, kTeam = 32 * P::kDepthWarps;
  static constexpr int kTrips = (kRuns + kTeam - 1) / kTeam;

  struct Fetched {
    typename Epilogue::Loaded loaded;
    typename Epilogue::Constants constants;
    typename Epilogue::Row row;
  };
  static constexpr bool kFetchesEarly = kPasses == 1 && sizeof(Fetched) * kTrips <= P::kSpareBytes;

 public:
  DEVICE FinishInSharedMemory(const Arguments& arguments, const Place& place) : Base(arguments, place) {
    if constexpr (kFetchesEarly) {
      for_each_run(0, [&](int trip, int y, int x) { fetch(trip, y, x); });
    } else if (threadIdx.x % 32 * 8 < Warp::kColumns) {
      Epilogue::prefetch(a, first_column + threadIdx.x % 32 * 8);
    }
  }

  DEVICE void finish(const typename Warp::Sums& sums, u8* shared) {
    const auto at = [shared](u32 layer, int y, int x) {
      return reinterpret_cast<Sum*>(shared) + ((layer * Warp::kCount + Warp::number()) * kPassRows + y) * kPitch + x;
    };
#pragma unroll 1
    for (int pass = 0; pass < kPasses && (pass == 0 || first_row + pass * kPassRows < P::rows(a)); ++pass) {
      if constexpr (!kFetchesEarly) {
        for_each_run(pass, [&](int trip, int y, int x) {
          fetched_[trip].loaded = Epilogue::load(a, batch, row_at(y), first_column + x);
        });
      }
#pragma unroll
      for (int i = 0; i < Warp::kBands * Warp::kBlocks * 2; ++i) {
        const int band = i / 2 / Warp::kBlocks, block = i / 2 % Warp::kBlocks, lane = threadIdx.x % 32;
        if (16 * band / kPassRows != pass) continue;
        Sum* const to = at(Warp::layer(), 16 * band % kPassRows + i % 2 * 8 + lane / 4, 8 * block + lane % 4 * 2);
        *reinterpret_cast<Vector<Sum, 2>*>(to) = {sums[band][block][i % 2 * 2], sums[band][block][i % 2 * 2 + 1]};
      }
      P::kDepthWarps > 1 ? __syncthreads() : __syncwarp();
      for_each_run(pass, [&](int trip, int y, int x) {
        auto total = *reinterpret_cast<const Vector<Sum, 8>*>(at(0, y - pass * kPassRows, x));
#pragma unroll
        for (int layer = 1; layer < P::kDepthWarps; ++layer) {
          const auto more = *reinterpret_cast<const Vector<Sum, 8>*>(at(layer, y, x));
          EACH_LANE(8) total.lanes[lane] += more.lanes[lane];
        }
        float run[8];
        EACH_LANE(8) run[lane] = total.lanes[lane];
        if constexpr (!kFetchesEarly) fetch_small_parts(trip, y, x);
        this->store(y, x, fetched_[trip].loaded, fetched_[trip].constants, fetched_[trip].row, run);
      });
      __syncwarp();
    }
  }

 private:
  /// Whole warps call `visit(trip, y, x)`, with a place in the warp's tile.
  static DEVICE void for_each_run(int pass, auto visit) {
#pragma unroll
    for (int trip = 0; trip < kTrips; ++trip) {
      const u32 first = trip * kTeam + 32 * Warp::layer(), index = first + threadIdx.x % 32;
      if (kRuns % kTeam != 0 && first >= kRuns) continue;
      visit(trip, pass * kPassRows + (P::kStoresByRow ? index / Warp::kBlocks : index % kPassRows),
            8 * (P::kStoresByRow ? index % Warp::kBlocks : index / kPassRows));
    }
  }

  DEVICE void fetch_small_parts(int trip, int y, int x) {
    fetched_[trip].constants = Epilogue::constants(a, first_column + x);
    fetched_[trip].row = Epilogue::row(a, batch, row_at(y));
  }
  DEVICE void fetch(int trip, int y, int x) {
    fetched_[trip].loaded = Epilogue::load(a, batch, row_at(y), first_column + x);
    fetch_small_parts(trip, y, x);
  }

  Fetched fetched_[kTrips];
};
