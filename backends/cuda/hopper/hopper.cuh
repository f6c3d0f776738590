// Hopper's asynchronous machinery: barriers in shared memory, the copy engine (TMA), clusters and wgmma.
#pragma once

#include "neighbours.cuh"

struct alignas(64) TensorMap {
  u64 opaque[16];
};

/// A value that all lanes share, in a way that the compiler can see, so that what follows from it uses uniform
/// registers. Nor can it be worked out again inside a loop, which for a shared address would double a short step's
/// time.
DEVICE u32 uniform(u32 value) { return __shfl_sync(~0u, value, 0); }
DEVICE int warp_number() { return uniform(threadIdx.x / 32); }
/// True for one lane. Under any other condition, the compiler wraps each use of the copy engine in a loop over lanes.
DEVICE bool is_elected() {
  int elected;
  asm volatile("{.reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

/// Dynamic shared memory, aligned as the widest swizzle needs. Launches allow 1024 bytes for that.
DEVICE u32 aligned_shared_memory() {
  extern __shared__ char dynamic_shared[];
  return uniform((shared_address(dynamic_shared) + 1023) & ~1023u);
}

template <class T>
DEVICE T& in_shared_memory(u32 address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

/// A barrier among the four warps of one warpgroup.
DEVICE void sync_warpgroup(int group) { asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory"); }

/// Orders this thread's ordinary writes to shared memory before the reads of the copy engine and tensor cores.
DEVICE void fence_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE u32 cluster_rank() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}
/// It does not wait for stores to global memory, which would take most of a microsecond.
DEVICE void sync_cluster() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }
/// The same address in another block of the cluster.
DEVICE u32 in_block(u32 address, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// An mbarrier. A phase ends when all its arrivals and expected bytes have come.
struct Barrier {
  u32 address;

  DEVICE Barrier operator[](u32 index) const { return {address + 8 * index}; }
  DEVICE void init(u32 arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  DEVICE void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  DEVICE void arrive_in(u32 rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank)) : "memory");
  }
  DEVICE void arrive_expecting(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  /// Waits for the end of a phase, counted from 0. Only its parity is compared, so it must be the current or last one.
  DEVICE void wait(u32 phase) const {
    asm volatile("{.reg .pred p; L: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra L;}" ::"r"(address),
                 "r"(phase & 1)
                 : "memory");
  }
};

/// Makes new barriers visible to the copy engine and to the cluster.
DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  fence_async();
}

/// To an address and a barrier of another block, with no fence.
DEVICE void send_vector(u32 to, float4 values, Barrier done, u32 rank) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
                   in_block(to, rank)),
               "r"(in_block(done.address, rank)), "f"(values.x), "f"(values.y), "f"(values.z), "f"(values.w)
               : "memory");
}

namespace tma {

DEVICE void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }
DEVICE void prefetch_to_l2(const void* from, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

// With `kToPair`, a load goes to the same place in both blocks of a pair, and counts on the barrier of each.
#define BULK_LOAD(kind, mode, operands, ...)                                                                         \
  if constexpr (kToPair)                                                                                             \
    asm volatile("cp.async.bulk" kind ".shared::cluster.global" mode                                                 \
                 ".mbarrier::complete_tx::bytes.multicast::cluster [%0], " operands ", %2;" ::"r"(to),               \
                 "r"(done.address), "h"(u16(3)), __VA_ARGS__                                                         \
                 : "memory");                                                                                        \
  else                                                                                                               \
    asm volatile("cp.async.bulk" kind ".shared::cluster.global" mode ".mbarrier::complete_tx::bytes [%0], " operands \
                 ";" ::"r"(to),                                                                                      \
                 "r"(done.address), "h"(u16(3)), __VA_ARGS__                                                         \
                 : "memory")

template <bool kToPair = false>
DEVICE void load(u32 to, const void* from, u32 bytes, Barrier done) {
  BULK_LOAD("", "", "[%3], %4, [%1]", "l"(from), "r"(bytes));
}
/// From this block's shared memory to an address and a barrier of another block.
DEVICE void send(u32 to, u32 from, u32 bytes, Barrier done, u32 rank) {
  asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   in_block(to, rank)),
               "r"(from), "r"(bytes), "r"(in_block(done.address, rank))
               : "memory");
}
template <bool kToPair = false>
DEVICE void load_rows(u32 to, const TensorMap& map, int column, int row, Barrier done) {
  BULK_LOAD(".tensor.2d", "", "[%3, {%4, %5}], [%1]", "l"(&map), "r"(column), "r"(row));
}
template <bool kToPair = false>
DEVICE void load_patch(u32 to, const TensorMap& map, int channel, int x, int y, int image, Barrier done) {
  BULK_LOAD(".tensor.4d", "", "[%3, {%4, %5, %6, %7}], [%1]", "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image));
}
/// One tap of the windows of consecutive output pixels, the first window's corner being at (x, y).
template <bool kToPair = false>
DEVICE void load_tap(u32 to, const TensorMap& map, int channel, int x, int y, int image, u16 dx, u16 dy, Barrier done) {
  BULK_LOAD(".tensor.4d", ".im2col", "[%3, {%4, %5, %6, %7}], [%1], {%8, %9}", "l"(&map), "r"(channel), "r"(x), "r"(y),
            "r"(image), "h"(dx), "h"(dy));
}

// The same two for volumes.
template <bool kToPair = false>
DEVICE void load_patch(u32 to, const TensorMap& map, int channel, int x, int y, int z, int volume, Barrier done) {
  BULK_LOAD(".tensor.5d", "", "[%3, {%4, %5, %6, %7, %8}], [%1]", "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(z),
            "r"(volume));
}
template <bool kToPair = false>
DEVICE void load_tap(u32 to, const TensorMap& map, int channel, int x, int y, int z, int volume, u16 dx, u16 dy, u16 dz,
                     Barrier done) {
  BULK_LOAD(".tensor.5d", ".im2col", "[%3, {%4, %5, %6, %7, %8}], [%1], {%9, %10, %11}", "l"(&map), "r"(channel),
            "r"(x), "r"(y), "r"(z), "r"(volume), "h"(dx), "h"(dy), "h"(dz));
}

}  // namespace tma

DEVICE void Neighbours::prefetch_upcoming() const {
  constexpr u32 kPiece = 4096;
  for (u32 at = blockIdx.x * kPiece; at + kPiece <= upcoming_bytes; at += gridDim.x * kPiece) {
    tma::prefetch_to_l2(upcoming + at, kPiece);
  }
}

namespace wgmma {

/// Describes a matrix whose rows are `kRowBytes` apart and swizzled to match, in groups of eight rows that are
/// `kGroupBytes` apart. Rows of 16 bytes are not swizzled, and continue `kChunkBytes` further on.
template <int kRowBytes, int kGroupBytes = 8 * kRowBytes, int kChunkBytes = 16>
DEVICE u64 matrix(u32 address) {
  constexpr u64 kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : kRowBytes == 32 ? 3 : 0;
  return (kSwizzle << 30 | kGroupBytes >> 4) << 32 | u32(kChunkBytes >> 4 << 16 | (address & 0x3ffff) >> 4);
}
/// The matrix that starts `bytes` further on, so many `times`.
DEVICE u64 advance(u64 matrix, u32 bytes, u32 times = 1) {
  return (matrix & ~0ull << 32) | (u32(matrix) + (bytes >> 4) * times);
}

DEVICE void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kStillRunning>
DEVICE void wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillRunning) : "memory");
}

/// A warpgroup's sums for `kSlabs` slabs of 64 rows. Weights are packed so that each thread holds runs of `S::kRun`
/// neighbouring columns, which go to memory in one piece.
template <class S, int kSlabs, int kColumns>
struct Sums {
  static constexpr int kRun = S::kRun, kRuns = kColumns / (4 * kRun);
#if __CUDACC_VER_MAJOR__ >= 13
  typename S::Sum values[kSlabs][kColumns / 2];
#else
  typename S::Sum values[kSlabs][kColumns / 2] = {};  // Left undefined, they make its assembler serialise the wgmmas.
#endif

  /// Call after wait(): it stops the compiler from reading the sums any sooner.
  DEVICE void settle() {
#pragma unroll
    for (int i = 0; i < kSlabs * kColumns / 2; ++i) {
      auto& value = values[i / (kColumns / 2)][i % (kColumns / 2)];
      if constexpr (kSame<typename S::Sum, int>) asm volatile("" : "+r"(value)::"memory");
      if constexpr (kSame<typename S::Sum, float>) asm volatile("" : "+f"(value)::"memory");
    }
  }

  /// This thread has one run in each of kPieces pieces.
  static constexpr int kPiecesInRun = 2 * kSlabs, kPieces = kRuns * kPiecesInRun;
  static DEVICE int row(int piece) {
    return piece / 2 % kSlabs * 64 + threadIdx.x % 128 / 32 * 16 + piece % 2 * 8 + threadIdx.x % 32 / 4;
  }
  static DEVICE int column(int piece) { return (piece / kPiecesInRun * 4 + threadIdx.x % 4) * kRun; }
  DEVICE void get(int piece, float (&run)[kRun]) const {
#pragma unroll
    for (int i = 0; i < kRun; ++i)
      run[i] = values[piece / 2 % kSlabs][piece / kPiecesInRun * 2 * kRun + i / 2 * 4 + piece % 2 * 2 + i % 2];
  }
};

/// Where one piece of a thread's sums belongs in the result. A piece that is not `wanted` still has a valid row.
template <class Index>
struct Spot {
  Index row, column;
  bool wanted;
};

/// `value` as another lane holds it.
template <class T>
DEVICE T from_lane(T value, int lane) {
#pragma unroll
  for (int i = 0; i < int(sizeof(T) / 4); ++i) {
    u32& word = reinterpret_cast<u32*>(&value)[i];
    word = __shfl_sync(~0u, word, lane);
  }
  return value;
}

/// Runs the epilogue over a thread's sums. What it reads is fetched before the products if `kSpareRegisters` can hold
/// it, and otherwise a few pieces ahead.
template <class Epilogue, class Sums, int kSpareRegisters>
struct Finisher {
  using Constants = typename Epilogue::Constants;
  using Loaded = typename Epilogue::Loaded;
  // In a wide tile, each lane holds the constants of one run for its whole warp. For long runs that would take too many
  // registers, so they come from the L1 cache as they are needed.
  static constexpr bool kIsWide = Sums::kRuns * Sums::kRun > 16;
  static constexpr bool kHasTable = requires { Epilogue::kHasTable; };
  static constexpr bool kRereadsConstants = kHasTable || (kIsWide && Sums::kRun > 8),
                        kSharesConstants = kIsWide && !kRereadsConstants;
  static constexpr int kHeld = kIsWide || kHasTable ? 1 : Sums::kRuns;
  // Four lanes have the same rows, and each holds one if that is enough.
  static constexpr bool kSharesRows = Sums::kPiecesInRun <= 4;
  Constants held[kHeld];
  typename Epilogue::Row row;
  static constexpr int kFit = (kSpareRegisters * 4 - (kHasTable ? 0 : int(sizeof(held)))) / int(sizeof(Loaded));
  static constexpr int kAhead = kFit < 1 ? 1 : kFit < Sums::kPieces ? kFit : Sums::kPieces;
  Loaded loaded[kAhead];

  DEVICE void fetch(const auto& a, int first_column, const auto& spot_of) {
#pragma unroll
    for (int run = 0; run < kHeld && !kRereadsConstants; ++run) {
      const int column =
          kSharesConstants ? min(threadIdx.x % 32, 4u * Sums::kRuns - 1) * 8 : Sums::column(run * Sums::kPiecesInRun);
      held[run] = Epilogue::constants(a, first_column + column);
    }
#pragma unroll
    for (int piece = 0; piece < kAhead; ++piece) load(a, spot_of, piece);
    if (kRereadsConstants && !kHasTable)
      Epilogue::prefetch(a, first_column + threadIdx.x % (4 * Sums::kRuns) * Sums::kRun);
    if (kSharesRows) row = Epilogue::row(a, 0, spot_of(threadIdx.x % Sums::kPiecesInRun).row);
  }

  /// `then(piece, spot, results)` follows each piece.
  DEVICE void finish(const auto& a, const Sums& sums, const auto& spot_of, const auto& then) {
    Constants constants;
    typename Epilogue::Row rows[Sums::kPiecesInRun];
#pragma unroll
    for (int i = 0; i < Sums::kPiecesInRun; ++i) {
      rows[i] = kSharesRows ? from_lane(row, threadIdx.x % 32 / 4 * 4 + i) : Epilogue::row(a, 0, spot_of(i).row);
    }
#pragma unroll
    for (int piece = 0; piece < Sums::kPieces; ++piece) {
      const auto spot = spot_of(piece);
      if (piece % Sums::kPiecesInRun == 0) {
        constants = kRereadsConstants  ? Epilogue::constants(a, spot.column)
                    : kSharesConstants ? from_lane(held[0], Sums::column(piece) / 8)
                                       : held[piece / Sums::kPiecesInRun % kHeld];
      }
      float run[Sums::kRun];
      sums.get(piece, run);
      Epilogue::finish(a, 0, spot.row, spot.column, loaded[piece % kAhead], constants, rows[piece % Sums::kPiecesInRun],
                       run, spot.wanted);
      then(piece, spot, run);
      if (piece + kAhead < Sums::kPieces) load(a, spot_of, piece + kAhead);
    }
  }
  DEVICE void finish(const auto& a, const Sums& sums, const auto& spot_of) {
    finish(a, sums, spot_of, [](auto&&...) {});
  }

 private:
  DEVICE void load(const auto& a, const auto& spot_of, int piece) {
    const auto spot = spot_of(piece);
    loaded[piece % kAhead] = Epilogue::load(a, 0, spot.row, spot.column);
  }
};

}  // namespace wgmma
