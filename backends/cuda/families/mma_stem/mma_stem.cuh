// A convolution over an image of at most four channels, in whatever type and layout it comes, with mma.sync.
// mma_stem.cpp prints P.
//
// A block converts a patch of the image to pixels of four channels of 16 or 8 bits. Any order along the depth will do,
// so a step is 32 bytes of a window's row, of which each lane takes eight, and fragments are read straight from the
// patch. Each warp keeps the weights of 32 columns in its registers. A max pool may follow, by way of shared memory.
//
// Every later layer magnifies the first one's rounding errors. So with weights in FP32, pixels and weights are each a
// rounded value and a remainder, and the three products that matter are summed.
#pragma once

#include "tile.cuh"
#include "vector.cuh"

template <class P, class Epilogue>
class Stem {
  using Element = typename P::Element;
  using Pool = typename P::Pool;
  using Result = typename Pool::Element;
  static constexpr int kThreads = 128, kColumnWarps = P::kColumns / 32;
  static constexpr int kSteps = P::kTapsY * P::kRowSteps, kPlanes = kSame<typename P::Weight, float> ? 2 : 1;
  static constexpr int kPixels = P::kInputWidth * P::kInputHeight, kTrips = (kPixels + kThreads - 1) / kThreads;
  static constexpr int kLanePixels = 2 / sizeof(Element), kLaneElements = 4 * kLanePixels;
  static constexpr int kOutputs = P::kWidth * P::kHeight, kChunks = P::kColumns / kPerChunk<Result>;
  using Pixel = Vector<u32, sizeof(Element)>;

  struct Patch {
    int x, y, image;
  };

 public:
  static DEVICE void run(const Arguments& a) {
    release_next_kernel();
    Stem stem{a};
    stem.load_weights();
    const auto constants = Epilogue::constants(a, stem.column_);
    wait_for_previous_kernel();
    const u32 count = P::images(a) * P::down(a) * P::across(a);
    stem.fetch(stem.patch_at(blockIdx.x));
    for (u32 index = blockIdx.x; index < count; index += gridDim.x) {
      stem.land();
      __syncthreads();
      if (index + gridDim.x < count) stem.fetch(stem.patch_at(index + gridDim.x));
      const Patch patch = stem.patch_at(index);
#pragma unroll 1
      for (int first = threadIdx.x / 32 / kColumnWarps * 16; first < kOutputs; first += 64 / kColumnWarps)
        stem.convolve(patch, first, constants);
      __syncthreads();
      if constexpr (P::kPools) stem.pool(patch);
    }
  }

 private:
  DEVICE explicit Stem(const Arguments& arguments) : a(arguments) {}

  static DEVICE uint4* shared() {
    extern __shared__ uint4 chunks[];
    return chunks;
  }
  /// Rows of results have one chunk to spare, which spreads them over the banks.
  static DEVICE uint4& staged(int output, int chunk) { return shared()[output * (kChunks + 1) + chunk]; }
  static DEVICE Pixel& pixel(int plane, int index) {
    return reinterpret_cast<Pixel*>(&staged(P::kPools ? kOutputs : 0, 0))[plane * kPixels + index];
  }
  /// A lane's part of a step.
  static DEVICE uint2 pixels_from(int plane, int index) {
    return {pixel(plane, index).lanes[0], pixel(plane, index + kLanePixels - 1).lanes[sizeof(Element) - 1]};
  }

  /// Four values, or in the second plane what rounding takes from them.
  static DEVICE Pixel pack(const float (&values)[4], int plane) {
    float parts[4];
    EACH_LANE(4) parts[lane] = plane == 0 ? values[lane] : values[lane] - float(Element(values[lane]));
    Pixel packed;
    EACH_LANE(sizeof(Element)) packed.lanes[lane] = pack_word<Element>(parts + 2 * lane);
    return packed;
  }

  DEVICE Patch patch_at(u32 index) const {
    const u32 across = P::across(a), down = P::down(a);
    return {int(index % across) * Pool::kAcross * Pool::kStride - Pool::kPadX,
            int(index / across % down) * Pool::kDown * Pool::kStride - Pool::kPadY, int(index / across / down)};
  }

  DEVICE void load_weights() {
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      const int block = i / kSteps, step = i % kSteps;
      const int filter = min(column_ / 32 * 32 + int(dealt_column(8 * block + lane_ / 4)), P::kFilters - 1);
      const auto* const from = reinterpret_cast<const typename P::Weight*>(a.in1);
      const auto own = load_vector<kLaneElements, kLaneElements, true>(
          from + ((filter * kSteps + step) * 4 + lane_ % 4) * kLaneElements);
      if constexpr (kPlanes == 1) {
        weights_[0][step][block] = reinterpret_cast<const Vector<u32, 2>&>(own);
      } else {
        weights_[0][step][block] = pack(own.lanes, 0), weights_[1][step][block] = pack(own.lanes, 1);
      }
    }
  }

  /// The next patch waits in registers, so that its loads are in flight while this one is multiplied.
  DEVICE void fetch(const Patch& patch) {
#pragma unroll
    for (int trip = 0; trip < kTrips; ++trip) {
      const u32 index = threadIdx.x + trip * kThreads;
      const Index y = patch.y * P::kStrideY - P::kPadY + int(index / P::kInputWidth);
      const Index x = patch.x * P::kStrideX - P::kPadX + int(index % P::kInputWidth);
      const bool is_inside = index < kPixels && is_within(y, P::input_height(a)) && is_within(x, P::input_width(a));
      EACH_LANE(4) waiting_[trip][lane] = is_inside && lane < P::kChannels ? P::input(a, patch.image, lane, y, x) : 0.f;
    }
  }

  DEVICE void land() const {
#pragma unroll
    for (int i = 0; i < kTrips * kPlanes; ++i) {
      const int index = threadIdx.x + i / kPlanes * kThreads;
      if (index < kPixels) pixel(i % kPlanes, index) = pack(waiting_[i / kPlanes], i % kPlanes);
    }
  }

  /// Sixteen of the patch's outputs, from `first` on.
  DEVICE void convolve(const Patch& patch, int first, const typename Epilogue::Constants& constants) const {
    const auto output_of = [&](int half) { return u32(min(first + 8 * half + lane_ / 4, kOutputs - 1)); };
    const auto window_of = [&](int half) {
      const u32 y = output_of(half) / P::kWidth, x = output_of(half) % P::kWidth;
      return y * P::kStrideY * P::kInputWidth + x * P::kStrideX + lane_ % 4 * kLanePixels;
    };
    const int windows[] = {int(window_of(0)), int(window_of(1))};
    typename P::Sum sums[4][4] = {};
#pragma unroll
    for (int term = 0; term < (2 * kPlanes - 1) * kSteps; ++term) {
      const int step = term % kSteps,
                tap = step / P::kRowSteps * P::kInputWidth + step % P::kRowSteps * 4 * kLanePixels;
      const int plane = term / kSteps == 2;
      const uint2 upper = pixels_from(plane, windows[0] + tap), lower = pixels_from(plane, windows[1] + tap);
      const u32 left[] = {upper.x, lower.x, upper.y, lower.y};
      EACH_LANE(4) multiply_fragments<Element>(sums[lane], left, weights_[term / kSteps == 1][step][lane].lanes);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Index y = patch.y + int(output_of(half) / P::kWidth), x = patch.x + int(output_of(half) % P::kWidth);
      const bool is_real = is_within(y, P::height(a)) && is_within(x, P::width(a));
      const bool is_own = first + 8 * half + lane_ / 4 < kOutputs;
      const Index row = is_real ? (patch.image * P::height(a) + y) * P::width(a) + x : 0;
      float run[8];
      EACH_LANE(8) run[lane] = sums[lane / 2][2 * half + lane % 2];
      Epilogue::finish(a, 0, row, column_, Epilogue::load(a, 0, row, column_), constants, Epilogue::row(a, 0, row), run,
                       is_real && is_own);
      if constexpr (P::kPools) {
        constexpr int kWords = 2 * sizeof(Result);
        Vector<u32, kWords> words;
        EACH_LANE(kWords)
        words.lanes[lane] = is_real ? pack_word<Result>(run + 8 / kWords * lane) : Peak<Result>::kLowest;
        if (is_own) reinterpret_cast<decltype(words)*>(&staged(output_of(half), 0))[column_ % P::kColumns / 8] = words;
      }
    }
  }

  DEVICE void pool(const Patch& patch) const {
    for (u32 item = threadIdx.x; item < Pool::kAcross * Pool::kDown * kChunks; item += kThreads) {
      const u32 chunk = item % kChunks, x = item / kChunks % Pool::kAcross, y = item / kChunks / Pool::kAcross;
      const int corner = (y * P::kWidth + x) * Pool::kStride;
      const uint4 first = staged(corner, chunk);
      Peak<Result> peaks[] = {Peak<Result>(first.x), Peak<Result>(first.y), Peak<Result>(first.z),
                              Peak<Result>(first.w)};
#pragma unroll
      for (int tap = 1; tap < Pool::kSize * Pool::kSize; ++tap) {
        const uint4 next = staged(corner + tap / Pool::kSize * P::kWidth + tap % Pool::kSize, chunk);
        peaks[0].include(next.x), peaks[1].include(next.y), peaks[2].include(next.z), peaks[3].include(next.w);
      }
      Pool::store(a, patch.image, blockIdx.y * P::kColumns + kPerChunk<Result> * chunk,
                  u32(patch.y + Pool::kPadY) / Pool::kStride + y, u32(patch.x + Pool::kPadX) / Pool::kStride + x,
                  {peaks[0].result(), peaks[1].result(), peaks[2].result(), peaks[3].result()});
    }
  }

  const Arguments& a;
  const int lane_ = threadIdx.x % 32;
  const int column_ = blockIdx.y * P::kColumns + threadIdx.x / 32 % kColumnWarps * 32 + lane_ % 4 * 8;
  Vector<u32, 2> weights_[kPlanes][kSteps][4];
  float waiting_[kTrips][4];
};
