// A matrix product or convolution with constant weights, on Hopper.
//
// One thread feeds a ring of stages in shared memory by TMA, and teams of warpgroups drain it with wgmma. Blocks
// persist and stride over the tiles, so the ring refills during each epilogue; with two teams, one multiplies while the
// other runs its epilogue. A cluster is either a pair of blocks that share their weights or their input, or
// several that split one tile's K.
//
// A convolution of stride 1 may be *banded*. Its rows then number the pixels of the padded images, so that each tap is
// a fixed number of rows further on: a band of pixels is loaded once for all the taps, and only weights use the ring.
#pragma once

#include "moments.cuh"
#include "rows.cuh"

/// `S` holds the settings, the product's shape and `mma`. One step of a column's weights takes `kColumnBytes`.
template <class S, class Epilogue, int kTileRows = 64 * S::kSlabs * S::kGroups, int kColumnBytes = S::kRowBytes>
struct WgmmaProduct {
  static constexpr int kGroupRows = 64 * S::kSlabs, kRows = kTileRows, kColumns = S::kTileColumns;
  static constexpr int kConsumerWarps = 4 * S::kGroups * S::kTeams;
  static constexpr bool kBanded = S::kBands > 0, kSkipsRows = S::kHasSpareRows && !S::kHasOneTile;
  static constexpr int kBandSteps = kBanded ? S::Main::kTapsY * S::Main::kTapsX : 1;
  static constexpr int kBandBytes = kBanded ? (kRows + S::kHaloRows) * S::kRowBytes : 0;
  static constexpr int kBandPitch = (kBandBytes + 1023) / 1024 * 1024;
  static constexpr int kFewestSteps = S::kSteps / kBandSteps / S::kSplit * kBandSteps;
  static constexpr int kMostSteps = (S::kSteps / kBandSteps + S::kSplit - 1) / S::kSplit * kBandSteps;
  static constexpr int kInputBytes = kBanded ? 0 : kRows * S::kRowBytes, kWeightBytes = kColumns * kColumnBytes;
  static constexpr int kStageBytes = kInputBytes + kWeightBytes;
  static constexpr int kRingBytes = S::kStages * kStageBytes + S::kBands * kBandPitch;
  static constexpr int kColumnTiles = (S::kColumns + kColumns - 1) / kColumns;
  static constexpr int kPair = S::kDown * S::kAcross, kCluster = kPair * S::kSplit;
  static constexpr int kClustersAcross = kColumnTiles / S::kAcross;
  // With a split, each block sums and finishes some rows of the tile. Padding spreads the rows over the banks.
  static constexpr int kOwnedRows = (kRows + S::kSplit - 1) / S::kSplit, kPartialPitch = 4 * kColumns + 16;
  using Sums = wgmma::Sums<S, S::kSlabs, kColumns>;

  /// A place in the ring.
  struct Cursor {
    u32 stage = 0, lap = 0;
    DEVICE void advance() {
      if (++stage == S::kStages) stage = 0, ++lap;
    }
  };

  struct Tile {
    Index row;
    int column;
  };

  const Arguments& a;
  const ProductFeed& feed;
  const u32 ring;
  const Barrier full;
  const Barrier empty = full[S::kStages], team_turn = empty[S::kStages], partials_in = team_turn[2];
  const u32 rank = kCluster > 1 ? uniform(cluster_rank()) : 0;
  const int first_step = S::kSplit > 1 ? first_step_of(rank) : 0;
  const int steps = S::kSplit > 1 ? first_step_of(rank + 1) - first_step : S::kSteps;
  const Index rows = S::rows(a);
  int tiles = tiles_for(rows);
  const int first_tile = blockIdx.x / kCluster, tile_stride = gridDim.x / kCluster;

  /// A derived `Block` may consume() in its own way.
  template <class Block = WgmmaProduct>
  static DEVICE void run(const Arguments& a, const ProductFeed& feed) {
    __shared__ u64 barriers[2 * S::kStages + 3];
    release_next_kernel();
    Block block{WgmmaProduct{a, feed, aligned_shared_memory(), {uniform(shared_address(barriers))}}};
    const int warp = warp_number();
    if (threadIdx.x == 32 * kConsumerWarps) block.set_up();
    kCluster > 1 ? sync_cluster() : __syncthreads();

    if (warp >= kConsumerWarps) {
      if constexpr (S::kMovesRegisters)
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(S::kProducerRegisters));
      if (warp == kConsumerWarps && is_elected()) block.produce();
      __syncwarp();
      // No block may leave while it is still sending.
      if constexpr (S::kSplit > 1) sync_cluster();
    } else {
      if constexpr (S::kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(S::kRegisters));
      block.consume(warp / 4 / S::kGroups, warp / 4 % S::kGroups);
      if constexpr (S::kSplit > 1) sync_cluster();
    }
  }

  DEVICE void set_up() const {
    tma::prefetch(feed.sources[0]);
    if (S::kMainSteps < S::kSteps) tma::prefetch(feed.sources[1]);
    for (int stage = 0; stage < S::kStages; ++stage) {
      full[stage].init(1);
      empty[stage].init(4 * S::kGroups * kPair);
    }
    team_turn[0].init(4 * S::kGroups);
    team_turn[1].init(4 * S::kGroups);
    partials_in.init(1);
    publish_barriers();
    if (S::kSplit > 1) partials_in.arrive_expecting(rows_of(rank) * kPartialPitch * (S::kSplit - 1));
  }

  static DEVICE int tiles_for(Index rows) {
    return int((rows + kRows * S::kDown - 1) / (kRows * S::kDown)) * kClustersAcross;
  }

  /// Each block keeps a tile in the columns of its first, since it has started to load their weights.
  DEVICE void drop_spare_tiles(Index spare_rows) {
    const int first_round = (tile_stride + kClustersAcross - 1) / kClustersAcross * kClustersAcross;
    tiles = min(tiles, max(tiles_for(rows - spare_rows), first_round));
  }

  static DEVICE int first_step_of(u32 rank) { return S::kSteps / kBandSteps * rank / S::kSplit * kBandSteps; }
  static DEVICE int rows_of(u32 rank) { return min(kOwnedRows, kRows - int(rank) * kOwnedRows); }
  /// For a step that is counted across all the block's tiles.
  DEVICE u32 band_of(u32 turn) const {
    return ring + S::kStages * kStageBytes + turn / kBandSteps % max(S::kBands, 1) * kBandPitch;
  }

  DEVICE bool takes_tile(int count) const {
    return S::kHasOneTile ? count == 0 : first_tile + count * tile_stride < tiles;
  }

  DEVICE Tile tile_at(int index) const {
    if (feed.neighbours.backwards) index = tiles - 1 - index;
    return {(Index(u32(index) / kClustersAcross) * S::kDown + int(rank % S::kDown)) * kRows,
            int(u32(index) % kClustersAcross * S::kAcross + rank % S::kAcross) * kColumns};
  }

  DEVICE const char* weights_of(u32 step, int column) const {
    if constexpr (kBanded) step = step % kBandSteps * S::Main::kChannelSteps + step / kBandSteps;
    return feed.weights + (u64(step) * S::kPackedColumns + column) * kColumnBytes;
  }

  DEVICE void load_weights(u32 stage, u32 step, int column) const {
    constexpr u32 kShare = kWeightBytes / S::kDown;
    const u32 to = ring + stage * kStageBytes + kInputBytes, mine = rank % S::kDown * kShare;
    full[stage].arrive_expecting(kStageBytes + (step % kBandSteps == 0 ? kBandBytes : 0));
    tma::load<(S::kDown > 1)>(to + mine, weights_of(step, column) + mine, kShare, full[stage]);
  }

  DEVICE void produce() {
    if constexpr (kSkipsRows) asm volatile("prefetch.global.L2 [%0];" ::"l"(S::spare_rows(a)));
    // Weights do not depend on the kernel before, so they load while it is still running.
    const int first_column = tile_at(first_tile).column, early = min(steps, S::kStages);
    for (int step = 0; step < early; ++step) load_weights(step, first_step + step, first_column);
    // The blocks that will read the same weights share the work of fetching the rest.
    const int sharers = (min(tiles, tile_stride) + kClustersAcross - 1) / kClustersAcross;
    for (int step = early + first_tile / kClustersAcross; step < steps; step += sharers) {
      tma::prefetch_to_l2(weights_of(first_step + step, first_column), kWeightBytes);
    }

    if constexpr (kSkipsRows) {
      wait_for_previous_kernel();
      drop_spare_tiles(*S::spare_rows(a));
    }
    Cursor at;
    for (int count = 0; takes_tile(count); ++count) {
      const Tile tile = tile_at(first_tile + count * tile_stride);
      // The second block of the last pair may have no rows. It loads some all the same, to keep in step.
      const RowLoader<S> loader(a, feed, min(tile.row + Index(rank % S::kAcross * (kRows / 2)), rows - 1));
      const auto load_input = [&](u32 step, Cursor at) {
        if constexpr (!kBanded) {
          const u32 to = ring + at.stage * kStageBytes + rank % S::kAcross * (kInputBytes / 2);
          loader.template load<(S::kAcross > 1)>(to, step, full[at.stage]);
        } else if (step % kBandSteps == 0) {
          // The ring is too short for this band's place to be still in use.
          loader.load(band_of(at.lap * S::kStages + at.stage), step / kBandSteps, full[at.stage]);
        }
      };
      int step = first_step;
      if (count == 0) {
        wait_for_previous_kernel();
#pragma unroll
        for (int stage = 0; stage < S::kStages && stage < kMostSteps; stage += kBandSteps) {
          if (stage < kFewestSteps || stage < steps) load_input(first_step + stage, {u32(stage)});
        }
        step += early;
        at = {u32(early) % S::kStages, u32(early) / S::kStages};
      }
#pragma unroll 1
      for (; step < first_step + steps; ++step, at.advance()) {
        if (at.lap > 0) empty[at.stage].wait(at.lap - 1);
        load_weights(at.stage, step, tile.column);
        load_input(step, at);
      }
    }
    feed.neighbours.prefetch_upcoming();
    // A block must stay until the last signals from the other of its pair have come.
    for (int i = 0; i < S::kStages && kPair > 1; ++i, at.advance()) {
      if (at.lap > 0) empty[at.stage].wait(at.lap - 1);
    }
  }

  DEVICE void consume(int team, int group) {
    if (threadIdx.x % 128 * 8 < kColumns) Epilogue::prefetch(a, tile_at(first_tile).column + threadIdx.x % 128 * 8);
    wait_for_previous_kernel();
    if constexpr (kSkipsRows) drop_spare_tiles(uniform(*S::spare_rows(a)));
    for (int count = S::kTeams > 1 ? team : 0; takes_tile(count); count += S::kTeams) {
      const Tile tile = tile_at(first_tile + count * tile_stride);
      Sums sums;
      if constexpr (S::kSplit > 1) {
        return finish_owned_rows(tile, [&] {
          multiply(sums, 0, team, group);
          send_partials(sums, group);
        });
      } else {
        const auto spot_of = [&](int piece) {
          return spot_at(tile.row + group * kGroupRows + Sums::row(piece), tile.column + Sums::column(piece));
        };
        wgmma::Finisher<Epilogue, Sums, S::kRegisters - S::kSlabs * kColumns / 2 - 40> finisher;
        finisher.fetch(a, tile.column, spot_of);
        multiply(sums, count, team, group);
        finisher.finish(a, sums, spot_of, [&](int, const auto& spot, const auto& run) { store_moments(spot, run); });
      }
    }
  }

  DEVICE wgmma::Spot<Index> spot_at(Index row, int column) const {
    if constexpr (S::kColumns % kColumns == 0) __builtin_assume(u32(column) / S::kRun < S::kColumns / S::kRun);
    if constexpr (kBanded) {
      const u32 width = S::width(a), height = S::height(a), x = u32(row) % width, line = u32(row) / width;
      const bool is_real = x < S::result_width(a) && line % height < S::result_height(a) && row < rows;
      const Index result_line = Index(line / height) * S::result_height(a) + line % height;
      return {is_real ? Index(result_line * S::result_width(a) + x) : 0, column, is_real};
    } else if constexpr (S::kRowMultiple % (kRows * S::kDown) == 0) {
      return {row, column, true};
    } else {
      return {min(row, rows - 1), column, row < rows};
    }
  }

  DEVICE void store_moments(const wgmma::Spot<Index>& spot, const auto& results) const {
    if constexpr (S::kMakesMoments)
      store_run_of_moments(a.out0, rows, S::kColumns, spot.row, spot.column, results, spot.wanted);
  }

  /// The products of the block's tile number `count`.
  DEVICE void multiply(Sums& sums, u32 count, int team, int group) const {
    // Steps that are still running while the next is issued. Short ones need two to keep the tensor cores busy.
    constexpr int kLag = S::kSlabs * kColumns * S::kRowBytes <= 64 * 128 && S::kStages >= 6 ? 2 : 1;
    // With one short tile, every stage's address is a constant, and only those that will be refilled need releasing.
    // Wide tiles would gain nothing from it, and take seconds to compile.
    constexpr bool kIsNarrow = S::kSlabs * kColumns <= 64;
    constexpr bool kIsUnrolled = S::kHasOneTile && kIsNarrow && kMostSteps <= 18 && kBandSteps <= 9,
                   kReleasesAll = !S::kHasOneTile || kPair > 1;
    const int lane = threadIdx.x % 32;
    Cursor at{count * steps % S::kStages, count * steps / S::kStages}, finished = at;
    const auto release = [&] {
      if constexpr (kPair > 1) {
        if (lane < 2) empty[finished.stage].arrive_in(lane);
      } else {
        if (lane == 0) empty[finished.stage].arrive();
      }
      finished.advance();
    };
    const u64 first_stage = wgmma::matrix<S::kRowBytes>(ring);
    const u32 own_rows = group * kGroupRows * S::kRowBytes;
    if (S::kTeams > 1 && count > 0) team_turn[team].wait((count - 1) / 2);
#pragma unroll(kIsUnrolled ? kMostSteps / kBandSteps : 1)
    for (int first = 0; first < kMostSteps; first += kBandSteps) {
      if (first >= kFewestSteps && first >= steps) break;
      const u64 band = wgmma::matrix<S::kRowBytes>(band_of(count * steps + first) + own_rows);
#pragma unroll(kIsNarrow&& kBandSteps <= 9 ? kBandSteps : 1)
      for (int tap = 0; tap < kBandSteps; ++tap) {
        const u64 stage = wgmma::advance(first_stage, kStageBytes, at.stage);
        const u32 shift = u32(tap) / S::Main::kTapsX * S::Main::kDilationY * S::width(a) +
                          u32(tap) % S::Main::kTapsX * S::Main::kDilationX;
        const u64 input = kBanded ? wgmma::advance(band, shift * S::kRowBytes) : wgmma::advance(stage, own_rows);
        full[at.stage].wait(at.lap);
        wgmma::begin();
#pragma unroll
        for (int k = 0; k < S::kRowBytes; k += 32) {
#pragma unroll
          for (int slab = 0; slab < S::kSlabs; ++slab) {
            S::mma(sums.values[slab], wgmma::advance(input, slab * 64 * S::kRowBytes + k),
                   wgmma::advance(stage, kInputBytes + k), first + tap + k > 0);
          }
        }
        wgmma::commit();
        at.advance();
        if (kIsUnrolled && !kReleasesAll && (first + tap < kLag || first + tap - kLag + S::kStages >= kMostSteps))
          continue;
        wgmma::wait<kLag>();
        if (first + tap >= kLag) release();
      }
    }
    if (S::kTeams > 1 && lane == 0) team_turn[1 - team].arrive();
    wgmma::wait<0>();
    sums.settle();
#pragma unroll
    for (int i = 0; i < kLag && kReleasesAll; ++i) {
      if (i < steps) release();
    }
  }

  /// A block stages its sums where its ring was. What the others send it lies after that.
  DEVICE u32 partials_of(u32 from, u32 owner) const {
    return ring + (from == owner ? owner * kOwnedRows * kPartialPitch
                                 : kRingBytes + (from - (from > owner)) * kOwnedRows * kPartialPitch);
  }

  DEVICE void send_partials(const Sums& sums, int group) const {
    const auto sync_consumers = [] { asm volatile("bar.sync 1, %0;" ::"n"(32 * kConsumerWarps) : "memory"); };
    sync_consumers();
#pragma unroll
    for (int piece = 0; piece < Sums::kPieces; ++piece) {
      float run[8];
      sums.get(piece, run);
      const u32 to = ring + (group * kGroupRows + Sums::row(piece)) * kPartialPitch + 4 * Sums::column(piece);
      in_shared_memory<float4>(to) = {run[0], run[1], run[2], run[3]};
      in_shared_memory<float4>(to + 16) = {run[4], run[5], run[6], run[7]};
    }
    fence_async();
    sync_consumers();
    for (u32 owner = threadIdx.x / 32; owner < S::kSplit && threadIdx.x % 32 == 0; owner += kConsumerWarps) {
      if (owner != rank)
        tma::send(partials_of(rank, owner), partials_of(owner, owner), rows_of(owner) * kPartialPitch, partials_in,
                  owner);
    }
  }

  /// Sums in the order of the ranks, so that every run gives the same bits.
  DEVICE void finish_owned_rows(const Tile& tile, const auto& contribute) const {
    constexpr int kThreads = 32 * kConsumerWarps, kRuns = kColumns / 8;
    constexpr int kTrips = (kOwnedRows * kRuns + kThreads - 1) / kThreads;
    const auto row_of = [&](int trip) { return int(threadIdx.x + trip * kThreads) / kRuns; };
    const auto column_of = [&](int trip) { return int(threadIdx.x + trip * kThreads) % kRuns * 8; };
    const auto spot_of = [&](int trip) {
      auto spot =
          spot_at(tile.row + rank * kOwnedRows + min(row_of(trip), rows_of(rank) - 1), tile.column + column_of(trip));
      spot.wanted &= row_of(trip) < rows_of(rank);
      return spot;
    };
    struct {
      typename Epilogue::Loaded loaded;
      typename Epilogue::Constants constants;
      typename Epilogue::Row row;
    } fetched[kTrips];
    const auto fetch = [&] {
#pragma unroll
      for (int trip = 0; trip < kTrips; ++trip) {
        const auto spot = spot_of(trip);
        fetched[trip] = {Epilogue::load(a, 0, spot.row, spot.column), Epilogue::constants(a, spot.column),
                         Epilogue::row(a, 0, spot.row)};
      }
    };
    constexpr bool kFetchesEarly = (sizeof(fetched) + sizeof(Sums)) / 4 + 32 <= S::kRegisters;
    if (kFetchesEarly) fetch();
    contribute();
    if (!kFetchesEarly) fetch();
    partials_in.wait(0);
#pragma unroll
    for (int trip = 0; trip < kTrips; ++trip) {
      const u32 offset = min(row_of(trip), rows_of(rank) - 1) * kPartialPitch + 4 * column_of(trip);
      float run[8] = {};
#pragma unroll
      for (int from = 0; from < S::kSplit; ++from) {
        const auto part = in_shared_memory<Vector<float, 8>>(partials_of(from, rank) + offset);
        EACH_LANE(8) run[lane] += part.lanes[lane];
      }
      const auto spot = spot_of(trip);
      const auto& [loaded, constants, row] = fetched[trip];
      Epilogue::finish(a, 0, spot.row, spot.column, loaded, constants, row, run, spot.wanted);
      store_moments(spot, run);
    }
  }
};
