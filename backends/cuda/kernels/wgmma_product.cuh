// A matrix product or convolution with constant weights, on Hopper.
//
// One thread feeds a ring of stages in shared memory by TMA, and teams of warpgroups drain it with wgmma. Blocks
// persist and stride over the tiles, so the ring refills during each epilogue; with two teams, one multiplies while the
// other runs its epilogue. A cluster is either a pair of blocks that share their weights or their input, or
// several that split one tile's K.
#pragma once

#include "hopper.cuh"

struct ProductFeed {
  TensorMap sources[2];  ///< The activations, and those of a shortcut.
  const char* weights;   ///< [step][column][row bytes], swizzled.
  Neighbours neighbours;
};

/// `S` holds the settings, the product's shape and `mma`.
template <class S, class Epilogue>
struct WgmmaProduct {
  static constexpr int kGroupRows = 64 * S::kSlabs, kRows = kGroupRows * S::kGroups, kColumns = S::kTileColumns;
  static constexpr int kConsumerWarps = 4 * S::kGroups * S::kTeams;
  static constexpr int kInputBytes = kRows * S::kRowBytes, kWeightBytes = kColumns * S::kRowBytes;
  static constexpr int kStageBytes = kInputBytes + kWeightBytes;
  static constexpr int kColumnTiles = (S::kColumns + kColumns - 1) / kColumns;
  static constexpr int kPair = S::kDown * S::kAcross, kCluster = kPair * S::kSplit;
  static constexpr int kClustersAcross = kColumnTiles / S::kAcross;
  // With a split, each block sums and finishes some rows of the tile. Padding spreads the rows over the banks.
  static constexpr int kOwnedRows = (kRows + S::kSplit - 1) / S::kSplit, kPartialPitch = 4 * kColumns + 16;
  using Sums = wgmma::Sums<S::kSlabs, kColumns>;

  struct Tile {
    Index row;
    int column;
  };

  const Arguments& a;
  const ProductFeed& feed;
  const u32 ring;
  const Barrier full;
  const Barrier empty = full[S::kStages], team_turn = empty[S::kStages], partials_in = team_turn[2];
  const u32 rank = kCluster > 1 ? cluster_rank() : 0;
  const int first_step = S::kSplit > 1 ? S::kSteps* rank / S::kSplit : 0;
  const int steps = S::kSplit > 1 ? S::kSteps*(rank + 1) / S::kSplit - first_step : S::kSteps;
  const Index rows = S::rows(a);
  const int tiles = int((rows + kRows * S::kDown - 1) / (kRows * S::kDown)) * kClustersAcross;
  const int first_tile = blockIdx.x / kCluster, tile_stride = gridDim.x / kCluster;

  static DEVICE void run(const Arguments& a, const ProductFeed& feed) {
    __shared__ u64 barriers[2 * S::kStages + 3];
    release_next_kernel();
    WgmmaProduct block{a, feed, aligned_shared_memory(), {shared_address(barriers)}};
    const int warp = warp_number();
    if (threadIdx.x == 32 * kConsumerWarps) block.set_up();
    kCluster > 1 ? sync_cluster() : __syncthreads();

    if (warp >= kConsumerWarps) {
      if constexpr (S::kMovesRegisters)
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(S::kProducerRegisters));
      if (threadIdx.x == 32 * kConsumerWarps) block.produce();
      __syncwarp();
      // Neither block of a pair may leave while the other can still signal it.
      if constexpr (kPair > 1) sync_cluster();
    } else {
      if constexpr (S::kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(S::kRegisters));
      block.consume(warp / 4 / S::kGroups, warp / 4 % S::kGroups);
      if constexpr (kPair > 1) sync_cluster();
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
    if (S::kSplit > 1) partials_in.arrive_expecting(owned_rows() * 4 * kColumns * S::kSplit);
  }

  DEVICE int owned_rows() const { return min(kOwnedRows, kRows - int(rank) * kOwnedRows); }

  DEVICE Tile tile_at(int index) const {
    if (feed.neighbours.backwards) index = tiles - 1 - index;
    return {(Index(u32(index) / kClustersAcross) * S::kDown + int(rank % S::kDown)) * kRows,
            int(u32(index) % kClustersAcross * S::kAcross + rank % S::kAcross) * kColumns};
  }

  DEVICE const char* weights_of(int step, int column) const {
    return feed.weights + (u64(step) * S::kPackedColumns + column) * S::kRowBytes;
  }

  DEVICE void load_weights(u32 stage, int step, int column) const {
    constexpr u32 kShare = kWeightBytes / S::kDown;
    const u32 to = ring + stage * kStageBytes + kInputBytes, mine = rank % S::kDown * kShare;
    full[stage].arrive_expecting(kStageBytes);
    tma::load<(S::kDown > 1)>(to + mine, weights_of(step, column) + mine, kShare, full[stage]);
  }

  template <class Source>
  DEVICE void load_input(u32 stage, const TensorMap& map, u32 step, int row, int x, int y, int image) const {
    constexpr bool kShared = S::kAcross > 1;
    const u32 to = ring + stage * kStageBytes + rank % S::kAcross * (kInputBytes / 2), tap = step / Source::kChannelSteps;
    const int channel = step % Source::kChannelSteps * (S::kRowBytes / 2);
    if constexpr (Source::kIsMatrix) {
      tma::load_rows<kShared>(to, map, channel, row, full[stage]);
    } else {
      tma::load_tap<kShared>(to, map, channel, x * Source::kStrideX - Source::kPadX, y * Source::kStrideY - Source::kPadY, image,
                    tap % Source::kTapsX * Source::kDilationX, tap / Source::kTapsX * Source::kDilationY, full[stage]);
    }
  }

  DEVICE void produce() const {
    // Weights do not depend on the kernel before, so they load while it is still running.
    const int first_column = tile_at(first_tile).column, early = min(steps, S::kStages);
    for (int step = 0; step < early; ++step) load_weights(step, first_step + step, first_column);
    // The blocks that will read the same weights share the work of fetching the rest.
    const int sharers = (min(tiles, tile_stride) + kClustersAcross - 1) / kClustersAcross;
    for (int step = early + first_tile / kClustersAcross; step < steps; step += sharers) {
      tma::prefetch_to_l2(weights_of(first_step + step, first_column), kWeightBytes);
    }

    u32 stage = 0, lap = 0;
    for (int index = first_tile; index < tiles; index += tile_stride) {
      const Tile tile = tile_at(index);
      // The second block of the last pair may have no rows. It loads some all the same, to keep in step.
      const u32 row = min(tile.row + Index(rank % S::kAcross * (kRows / 2)), rows - 1);
      const u32 width = S::width(a), height = S::height(a);
      const int x = row % width, y = row / width % height, image = row / width / height;
      if (index == first_tile) wait_for_previous_kernel();
#pragma unroll 1
      for (int step = first_step; step < first_step + steps; ++step) {
        if (lap > 0) empty[stage].wait(lap - 1);
        if (lap > 0 || stage >= early) load_weights(stage, step, tile.column);
        if (S::kMainSteps == S::kSteps || step < S::kMainSteps) {
          load_input<typename S::Main>(stage, feed.sources[0], step, row, x, y, image);
        } else {
          load_input<typename S::Shortcut>(stage, feed.sources[1], step - S::kMainSteps, row, x, y, image);
        }
        if (++stage == S::kStages) stage = 0, ++lap;
      }
    }
    feed.neighbours.prefetch_upcoming();
  }

  DEVICE void consume(int team, int group) const {
    if (threadIdx.x % 128 * 8 < kColumns) Epilogue::prefetch(a, tile_at(first_tile).column + threadIdx.x % 128 * 8);
    wait_for_previous_kernel();
    for (int count = team, index; (index = first_tile + count * tile_stride) < tiles; count += S::kTeams) {
      const Tile tile = tile_at(index);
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
        finisher.finish(a, sums, spot_of);
      }
    }
  }

  DEVICE wgmma::Spot<Index> spot_at(Index row, int column) const {
    if constexpr (S::kColumns % kColumns == 0) __builtin_assume(u32(column) / 8 < S::kColumns / 8);
    if constexpr (S::kRowMultiple % (kRows * S::kDown) == 0)
      return {row, column, true};
    else
      return {min(row, rows - 1), column, row < rows};
  }

  /// The products of the block's tile number `count`.
  DEVICE void multiply(Sums& sums, u32 count, int team, int group) const {
    const int lane = threadIdx.x % 32;
    const auto release = [&](u32 stage) {
      if constexpr (kPair > 1) {
        if (lane < 2) empty[stage].arrive_in(lane);
      } else {
        if (lane == 0) empty[stage].arrive();
      }
    };
    u32 stage = count * steps % S::kStages, lap = count * steps / S::kStages, previous = 0;
    if (S::kTeams > 1 && count > 0) team_turn[team].wait((count - 1) / 2);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const u64 input = wgmma::matrix<S::kRowBytes>(ring + stage * kStageBytes + group * kGroupRows * S::kRowBytes);
      const u64 weights = wgmma::matrix<S::kRowBytes>(ring + stage * kStageBytes + kInputBytes);
      full[stage].wait(lap);
      wgmma::begin();
#pragma unroll
      for (int k = 0; k < S::kRowBytes; k += 32) {
#pragma unroll
        for (int slab = 0; slab < S::kSlabs; ++slab) {
          S::mma(sums.values[slab], wgmma::advance(input, slab * 64 * S::kRowBytes + k), wgmma::advance(weights, k),
                 step + k > 0);
        }
      }
      wgmma::commit();
      wgmma::wait<1>();
      if (step > 0) release(previous);
      previous = stage;
      if (++stage == S::kStages) stage = 0, ++lap;
    }
    if (S::kTeams > 1 && lane == 0) team_turn[1 - team].arrive();
    wgmma::wait<0>();
    sums.settle();
    release(previous);
  }

  DEVICE u32 partial_address(u32 from_rank, u32 owned_row, u32 column) const {
    return ring + S::kStages * kStageBytes + (from_rank * kOwnedRows + owned_row) * kPartialPitch + 4 * column;
  }

  DEVICE void send_partials(const Sums& sums, int group) const {
#pragma unroll
    for (int piece = 0; piece < Sums::kPieces; ++piece) {
      const u32 row = group * kGroupRows + Sums::row(piece), owner = row / kOwnedRows;
      const u32 to = in_block(partial_address(rank, row % kOwnedRows, Sums::column(piece)), owner);
      float run[8];
      sums.get(piece, run);
#pragma unroll
      for (int i = 0; i < 8; i += 4) {
        asm volatile(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
                to + 4 * i),
            "r"(in_block(partials_in.address, owner)), "f"(run[i]), "f"(run[i + 1]), "f"(run[i + 2]), "f"(run[i + 3])
            : "memory");
      }
    }
  }

  /// Sums in the order of the ranks, so that every run gives the same bits.
  template <class Contribute>
  DEVICE void finish_owned_rows(const Tile& tile, const Contribute& contribute) const {
    constexpr int kThreads = 32 * kConsumerWarps, kRuns = kColumns / 8;
    constexpr int kTrips = (kOwnedRows * kRuns + kThreads - 1) / kThreads;
    const auto row_of = [&](int trip) { return int(threadIdx.x + trip * kThreads) / kRuns; };
    const auto column_of = [&](int trip) { return int(threadIdx.x + trip * kThreads) % kRuns * 8; };
    const auto spot_of = [&](int trip) {
      return spot_at(tile.row + rank * kOwnedRows + min(row_of(trip), owned_rows() - 1), tile.column + column_of(trip));
    };
    typename Epilogue::Loaded loaded[kTrips];
    typename Epilogue::Constants constants[kTrips];
    const auto fetch = [&] {
#pragma unroll
      for (int trip = 0; trip < kTrips; ++trip) {
        loaded[trip] = Epilogue::load(a, 0, spot_of(trip).row, spot_of(trip).column);
        constants[trip] = Epilogue::constants(a, spot_of(trip).column);
      }
    };
    constexpr bool kFetchesEarly = (sizeof(loaded) + sizeof(constants) + sizeof(Sums)) / 4 + 32 <= S::kRegisters;
    if (kFetchesEarly) fetch();
    contribute();
    if (!kFetchesEarly) fetch();
    partials_in.wait(0);
#pragma unroll
    for (int trip = 0; trip < kTrips; ++trip) {
      if (row_of(trip) >= owned_rows()) break;
      float run[8] = {};
#pragma unroll
      for (int from = 0; from < S::kSplit; ++from) {
        const auto* part =
            static_cast<const float4*>(__cvta_shared_to_generic(partial_address(from, row_of(trip), column_of(trip))));
        const float4 low = part[0], high = part[1];
        const float values[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
        for (int i = 0; i < 8; ++i) run[i] += values[i];
      }
      const auto spot = spot_of(trip);
      Epilogue::store(a, 0, spot.row, spot.column, loaded[trip], constants[trip], run, spot.wanted);
    }
  }
};
