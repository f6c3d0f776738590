// A convolution over an image of at most four channels, and the 3x3 max pool of stride 2 that follows, on Hopper.
//
// The weights are the left factor and stay in registers, so shared memory gives each pixel only once for each step. A
// warpgroup rolls down a *strip* of the image, a line of the convolution at a time. A thread has the same two channels
// of the same pixels in every line, so it pools them in its registers, and no line is worked out twice.
//
// A *turn* brings in the image's rows for two lines, and makes one pooled line. Each strip has kLead more turns at its
// start, and each warpgroup takes an equal run of all the turns.
#pragma once

#include "stem_entry.cuh"

/// Two channels of an even pixel and of the odd one after it, each in 16 bits that compare as the values do.
template <class T>
struct PixelPair {
  static constexpr u32 kLowest = Peak<T>::kLowest;
  u32 even = kLowest, odd = kLowest;

  static DEVICE PixelPair of(const float (&even)[2], const float (&odd)[2]) {
    if constexpr (sizeof(T) == 2) return {pack_word<T>(even), pack_word<T>(odd)};
    const float mixed[] = {even[0], odd[0], even[1], odd[1]};
    const u32 word = pack_word<T>(mixed);
    return {word << 8, word};
  }
  static DEVICE u32 larger(u32 a, u32 b) {
    if constexpr (sizeof(T) == 2) return T::max_pairs(a, b);
    if constexpr (sizeof(T) == 1) return Peak<T>::max_pairs(a, b);
  }
  static DEVICE void stage(u32 address, u32 channels) {
    if constexpr (sizeof(T) == 2) in_shared_memory<u32>(address) = channels;
    if constexpr (sizeof(T) == 1) in_shared_memory<u16>(address) = __byte_perm(channels, 0, 0x31);
  }
  DEVICE PixelPair with(PixelPair other) const { return {larger(even, other.even), larger(odd, other.odd)}; }
};

template <class S, class Epilogue>
struct RollingStem {
  using Source = typename S::Main;
  using Pool = typename S::Pool;
  using Entry = StemEntry<S>;
  using Pair = PixelPair<typename Pool::Element>;
  using Sums = wgmma::Sums<S, 1, S::kStripWidth>;
  static constexpr int kRowSteps = S::kSteps / Source::kTapsY, kEntryStep = Entry::kPixels / Source::kStrideX;
  static constexpr int kPitch = 16 * 128;  // Each thread makes one entry of a row.
  static constexpr int kTurnRows = 2 * Source::kStrideY, kLead = S::kLeadTurns;
  static constexpr int kPairs = S::kStripWidth / 8, kWindows = S::kStripWidth / 2;
  static constexpr int kPixelChunks = 4 * sizeof(typename Pool::Element), kStagedPitch = 20 * kPixelChunks;
  static constexpr int kStagedBytes = kWindows * kStagedPitch;

  /// A strip's first window lacks its left pixel, so it is the last of the strip before, unless that pixel is padding.
  struct Turn {
    int image, first_window, line;
    DEVICE int left() const { return 2 * first_window + 1 - Pool::kPadX; }
    /// The last of the three lines that it pools.
    DEVICE int bottom() const { return 2 * line + 2 - Pool::kPadY; }
  };

  const Arguments& a;
  const int group = warp_number() / 4, thread = threadIdx.x % 128;
  const int own_column = thread / 4 * 2, column = blockIdx.y * 64 + own_column;
  const u32 ring = aligned_shared_memory() + group * (S::kRingRows * kPitch + 2 * kStagedBytes);
  u32 weights[S::kSteps][4];
  typename Epilogue::Constants constants;
  Entry waiting[kTurnRows];
  Pair peaks[kPairs];

  DEVICE void run(const char* packed_weights) {
    release_next_kernel();
    __builtin_assume(u32(column) / 2 < S::kColumns / 2);
    load_weights(packed_weights);
    constants = Epilogue::constants(a, column);
    const u32 turns = S::images(a) * S::strips(a) * (S::pooled_height(a) + kLead);
    const u32 workers = gridDim.x * S::kGroups, worker = group * gridDim.x + blockIdx.x;
    const int begin = u64(turns) * worker / workers, end = u64(turns) * (worker + 1) / workers;
    wait_for_previous_kernel();
    if (begin == end) return;

    int index = max(begin - kLead, 0);
    Turn next = turn_at(index), unstored{.line = -1};
    fetch(next);
#pragma unroll 1
    for (; index < end; ++index) {
      const Turn turn = next;
      fill_ring(index);
      sync_warpgroup(group);
      if (index + 1 < end) fetch(next = turn_at(index + 1));
      if (unstored.line >= 0) store(unstored, index - 1);
      unstored = {turn.image, turn.first_window, index < begin ? -1 : turn.line};
      if (index < begin - 1 || turn.line < -1) continue;

      if (unstored.line >= 0) convolve(turn, index, 1, [&](int i, Pair pair) { peaks[i] = peaks[i].with(pair); });
      u32 odd_before = Pair::kLowest;
      convolve(turn, index, 0, [&](int i, Pair pair) {
        stage_window(turn, index, i, peaks[i].with(pair), odd_before);
        peaks[i] = pair;
      });
    }
    sync_warpgroup(group);
    if (unstored.line >= 0) store(unstored, end - 1);
  }

 private:
  DEVICE Turn turn_at(u32 index) const {
    const u32 height = S::pooled_height(a) + kLead, strips = S::strips(a), strip = index / height;
    return {int(strip / strips), int(strip % strips) * (kWindows - 1) + Pool::kPadX - 1, int(index % height) - kLead};
  }

  DEVICE void load_weights(const char* packed) {
#pragma unroll
    for (int i = 0; i < 4 * S::kSteps; ++i) {
      const int row = i / 4 * S::kPackedColumns + column + i % 2, chunk = (i / 2 ^ column / 4) % 2;
      weights[i / 4][i % 4] = __ldg(reinterpret_cast<const u32*>(packed + 32 * row + 16 * chunk) + thread % 4);
    }
  }

  /// The rows wait in registers, so that their loads are in flight while the turn before is multiplied.
  DEVICE void fetch(const Turn& turn) {
    const int x = (turn.left() + thread) * Source::kStrideX - Source::kPadX - S::kLead;
    const int y = turn.bottom() * Source::kStrideY - Source::kPadY + Source::kTapsY - kTurnRows;
    const StemCorner<S> corner(a, turn.image, y, x);
#pragma unroll
    for (int row = 0; row < kTurnRows; ++row) waiting[row].load(corner, row);
  }

  /// `row` counts from the first that the turn brings in.
  DEVICE u32 in_ring(u32 index, int row) const { return ring + (index * kTurnRows + row) % S::kRingRows * kPitch; }
  DEVICE u32 staged(u32 index, int window) const {
    return ring + S::kRingRows * kPitch + index % 2 * kStagedBytes + window * kStagedPitch;
  }

  DEVICE void fill_ring(int index) const {
#pragma unroll
    for (int row = 0; row < kTurnRows; ++row) {
      const auto word = [&](int i) { return waiting[row].word(0, i); };
      in_shared_memory<uint4>(in_ring(index, row) + 16 * thread) = {word(0), word(1), word(2), word(3)};
    }
    fence_async();
  }

  /// Gives `take` each of the thread's pairs in the line that is so far `above` the turn's last.
  DEVICE void convolve(const Turn& turn, int index, int above, const auto& take) const {
    const int y = turn.bottom() - above, width = S::width(a), height = S::height(a);
    if (u32(y) >= u32(height)) {
#pragma unroll
      for (int i = 0; i < kPairs; ++i) take(i, Pair());
      return;
    }
    Sums sums;
    wgmma::begin();
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      const u32 row = in_ring(index, kTurnRows - Source::kTapsY - above * Source::kStrideY + step / kRowSteps);
      S::mma(sums.values[0], weights[step],
             wgmma::advance(wgmma::matrix<16, 128, 16 * kEntryStep>(row), step % kRowSteps * 32 * kEntryStep),
             step > 0);
    }
    wgmma::commit();
    wgmma::wait<0>();
    sums.settle();
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      float pixels[2][2];
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        const Index row = (Index(turn.image) * height + y) * width + min(u32(x_of(turn, i) + odd), width - 1);
        pixels[odd][0] = sums.values[0][4 * i + odd], pixels[odd][1] = sums.values[0][4 * i + 2 + odd];
        Epilogue::finish(a, 0, row, column, Epilogue::load(a, 0, row, column), constants, Epilogue::row(a, 0, row),
                         pixels[odd], false);
      }
      take(i, Pair::of(pixels[0], pixels[1]));
    }
  }

  DEVICE int x_of(const Turn& turn, int pair) const { return turn.left() + 8 * pair + thread % 4 * 2; }

  /// A window is a pair, and the odd pixel before it. That is the lane before's, or the last lane's of the pair before.
  DEVICE void stage_window(const Turn& turn, int index, int i, Pair pair, u32& odd_before) const {
    if constexpr (!S::kStripsFit) {
      if (u32(x_of(turn, i)) >= u32(S::width(a))) pair.even = Pair::kLowest;
      if (u32(x_of(turn, i) + 1) >= u32(S::width(a))) pair.odd = Pair::kLowest;
    }
    const u32 left = __shfl_sync(~0u, thread % 4 == 3 ? odd_before : pair.odd, thread + 3, 4);
    odd_before = pair.odd;
    Pair::stage(staged(index, 4 * i + thread % 4) + own_column * sizeof(typename Pool::Element),
                Pair::larger(Pair::larger(left, pair.even), pair.odd));
  }

  /// A warp has only 16 channels, so results go by way of shared memory to be stored in whole pixels.
  DEVICE void store(const Turn& turn, int index) const {
#pragma unroll
    for (int first = 0; first < kWindows * kPixelChunks; first += 128) {
      const int window = (first + thread) / kPixelChunks, chunk = thread % kPixelChunks;
      if (window >= kWindows || (window == 0 && turn.first_window != 0)) continue;
      Pool::store(a, turn.image, blockIdx.y * 64 + chunk * (64 / kPixelChunks), turn.line, turn.first_window + window,
                  in_shared_memory<uint4>(staged(index, window) + 16 * chunk));
    }
  }
};
