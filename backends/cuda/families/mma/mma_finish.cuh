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

/// What an epilogue works out from the row alone, for a warp's rows. That can be long, such as a norm's scale, so each
/// lane has it for other rows.
template <class P, class Epilogue>
class RowValues {
  using Warp = WarpTile<P>;
  using Row = typename Epilogue::Row;
  static constexpr int kCount = (Warp::kRows + 31) / 32, kMembers = sizeof(Row) / 4;

 public:
  static constexpr bool kExist = kMembers > 0;

  DEVICE void find(const Arguments& a, const Place& place) {
    EACH_LANE(kCount) rows_[lane] = compute(a, place, own_row(lane));
  }

  /// The whole block calls this, and works out each row only once. It borrows the shared memory at `room`.
  DEVICE void find_together(const Arguments& a, const Place& place, u8* room) {
    Row* const all = reinterpret_cast<Row*>(room);
    for (u32 y = threadIdx.x; y < P::kRows; y += P::kThreads) all[y] = compute(a, place, y);
    __syncthreads();
    EACH_LANE(kCount) rows_[lane] = all[own_row(lane)];
  }

  /// Of the row 8 * line + lane / 4.
  DEVICE Row of(int line) const {
    Row row = rows_[line / 4];
#pragma unroll
    for (int i = 0; i < kMembers; ++i) {
      float& member = reinterpret_cast<float*>(&row)[i];
      member = __shfl_sync(~0u, member, line % 4 * 8 + threadIdx.x % 32 / 4);
    }
    return row;
  }

 private:
  static DEVICE u32 own_row(int i) { return Warp::row() + min(32 * i + threadIdx.x % 32, Warp::kRows - 1u); }
  static DEVICE Row compute(const Arguments& a, const Place& place, u32 y) {
    const Index row = place.row_block * P::kRows + Index(y);
    return Epilogue::row(a, place.batch, P::kRowsFit ? row : min(row, P::rows(a) - 1));
  }

  Row rows_[kCount];
};

/// The right factor's columns were dealt out, so that each lane already has whole runs.
template <class P, class Epilogue>
class FinishInRegisters : Finish<P, Epilogue> {
  using Base = Finish<P, Epilogue>;
  using Base::a, Base::batch, Base::first_column, Base::row_at;
  using Warp = WarpTile<P>;
  static constexpr int kGroups = Warp::kBlocks / 4, kLines = 2 * Warp::kBands;
  static constexpr int kRuns = kGroups * kLines, kLoadedBytes = sizeof(typename Epilogue::Loaded);
  static constexpr bool kLoadsEarly = kLoadedBytes * kRuns <= P::kSpareBytes;
  /// What the fragments leave free, for a start. Each run that is finished then makes room for more.
  static constexpr int kFreeBytes = kRuns > 16 ? 64 : 128, kBytesOfRun = 16;
  static constexpr int loaded_before(int run) {
    const int count = run + (kFreeBytes + run * kBytesOfRun + kLoadedBytes - 1) / kLoadedBytes;
    return kLoadsEarly || count > kRuns ? kRuns : count;
  }

 public:
  DEVICE FinishInRegisters(const Arguments& arguments, const Place& place, const RowValues<P, Epilogue>& rows)
      : Base(arguments, place), rows_(rows) {
    if (8 * lane_ < Warp::kColumns) Epilogue::prefetch(a, first_column + 8 * lane_);
    if constexpr (kLoadsEarly) load(0, kRuns);
  }

  DEVICE void finish(const typename Warp::Sums& sums, u8*) {
    if constexpr (!kLoadsEarly) load(0, loaded_before(0));
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const auto constants = Epilogue::constants(a, first_column + x_of(group));
#pragma unroll
      for (int line = 0; line < kLines; ++line) {
        float run[8];
        EACH_LANE(8) run[lane] = sums[line / 2][4 * group + lane / 2][line % 2 * 2 + lane % 2];
        this->store(y_of(line), x_of(group), loaded_[group][line], constants, rows_.of(line), run);
        load(loaded_before(group * kLines + line), loaded_before(group * kLines + line + 1));
      }
    }
  }

 private:
  DEVICE int y_of(int line) const { return 8 * line + lane_ / 4; }
  DEVICE int x_of(int group) const { return 32 * group + lane_ % 4 * 8; }

  DEVICE void load(int first, int end) {
#pragma unroll
    for (int i = first; i < end; ++i)
      loaded_[i / kLines][i % kLines] =
          Epilogue::load(a, batch, row_at(y_of(i % kLines)), first_column + x_of(i / kLines));
  }

  const int lane_ = threadIdx.x % 32;
  const RowValues<P, Epilogue> rows_;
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
