// A convolution with one filter for each channel, over channels-last pixels. depthwise.cpp prints P.
//
// A thread sums a small patch of outputs for a few neighbouring channels in registers, so that it reads each pixel
// once for all the windows that hold it. Neighbouring threads take neighbouring channels. With a slab, a block first
// copies that many channels of the pixels under all its patches to shared memory, where neighbours share them.
#pragma once

#include "tile.cuh"
#include "vector.cuh"

template <class P, class Epilogue>
class Depthwise {
  static constexpr int kWidth = P::kWidth;
  static constexpr int kSpanY = (P::kRows - 1) * P::kStrideY + (P::kTapsY - 1) * P::kDilationY + 1;
  static constexpr int kSpanX = (P::kColumns - 1) * P::kStrideX + (P::kTapsX - 1) * P::kDilationX + 1;

  static constexpr bool kIsStaged = P::kSlab > 1;
  static constexpr int kStagedRows = kSpanY + (P::kDown - 1) * P::kRows * P::kStrideY;
  static constexpr int kStagedColumns = kSpanX + (P::kAcross - 1) * P::kColumns * P::kStrideX;
  using Element = typename P::Element;

 public:
  static DEVICE void run(const Arguments& a) {
    release_next_kernel();
    constexpr int kChannels = kIsStaged ? P::kSlab : kWidth, kRows = P::kDown * P::kRows;
    constexpr int kColumns = P::kAcross * P::kColumns;
    const Index across = (P::width(a) + kColumns - 1) / kColumns, down = (P::height(a) + kRows - 1) / kRows;
    const Index number = kIsStaged ? Index(blockIdx.x) : Index(blockIdx.x) * blockDim.x + threadIdx.x;
    const Index area = expr::divide(number, Index(P::kChannels / kChannels)), line = expr::divide(area, across);
    const Index image = expr::divide(line, down);
    if (image >= P::images(a)) return wait_for_previous_kernel();
    Depthwise(a, image, (line - image * down) * kRows, (area - line * across) * kColumns,
              (number - area * (P::kChannels / kChannels)) * kChannels)
        .convolve();
  }

 private:
  /// With a slab, the place is the block's.
  DEVICE Depthwise(const Arguments& arguments, Index image, Index y, Index x, Index channel)
      : a(arguments), image_(image), y_(y), x_(x), channel_(channel) {}

  DEVICE void convolve() {
    const Index first_y = y_, first_x = x_, first_channel = channel_;
    if constexpr (kIsStaged) {
      const u32 channel = threadIdx.x % (P::kSlab / kWidth) * kWidth, patch = threadIdx.x / (P::kSlab / kWidth);
      const u32 y = patch / P::kAcross * P::kRows, x = patch % P::kAcross * P::kColumns;
      y_ += y, x_ += x, channel_ += channel;
      staged_ = shared() + (y * P::kStrideY * kStagedColumns + x * P::kStrideX) * P::kSlab + channel;
    }
#pragma unroll
    for (int tap = 0; tap < P::kEarlyTapsY; ++tap) load_weights(tap);
    Epilogue::prefetch(a, channel_);
    wait_for_previous_kernel();
    if constexpr (kIsStaged) {
      stage(first_y * P::kStrideY - P::pad_y(a), first_x * P::kStrideX - P::pad_x(a), first_channel);
      if (y_ >= P::height(a) || x_ >= P::width(a)) return;
    }
#pragma unroll
    for (int row = 0; row < kSpanY; ++row) {
      const int tap = row / P::kDilationY;
      if (row % P::kDilationY == 0 && tap >= P::kEarlyTapsY && tap < P::kTapsY) load_weights(tap);
      fetch(row);
      take_in(row);
    }
    // No load could pass an earlier store, so these come last.
#pragma unroll
    for (int output = 0; output < P::kRows; ++output) store(output);
  }

  static DEVICE Element* shared() {
    extern __shared__ __align__(16) u8 bytes[];
    return reinterpret_cast<Element*>(bytes);
  }

  DEVICE void stage(Index top, Index left, Index channel) const {
    constexpr u32 kChunks = P::kSlab / kPerChunk<Element>,
                  kAtOnce = P::kSlab / kWidth * P::kDown * P::kAcross / kChunks;
    const u32 first = threadIdx.x / kChunks;
    const Element* const from = P::pixel(a, image_, 0, 0) + channel + threadIdx.x % kChunks * kPerChunk<Element>;
#pragma unroll
    for (u32 more = 0; more < kStagedRows * kStagedColumns; more += kAtOnce) {
      const u32 pixel = first + more;
      if (more + kAtOnce > kStagedRows * kStagedColumns && pixel >= kStagedRows * kStagedColumns) break;
      const Index y = top + int(pixel / kStagedColumns), x = left + int(pixel % kStagedColumns);
      const bool is_inside = is_within(y, P::input_height(a)) && is_within(x, P::input_width(a));
      copy_async<16>(shared_address(shared()) + 16 * (threadIdx.x + more * kChunks),
                     from + (is_inside ? y * P::line_stride(a) + x * P::pixel_stride(a) : 0), is_inside ? 16 : 0);
    }
    close_copy_group();
    wait_for_copy_groups<0>();
    __syncthreads();
  }

  DEVICE void load_weights(int tap_y) {
#pragma unroll
    for (int tap_x = 0; tap_x < P::kTapsX; ++tap_x) {
      const float* from = a.in1 + (tap_y * P::kTapsX + tap_x) * P::kChannels + channel_;
      weights_[tap_y][tap_x] = load_vector<kWidth, kWidth, true>(from);
    }
  }

  /// The compiler drops the loads of pixels that a stride or dilation skips.
  DEVICE void fetch(int row) {
    const Index y = y_ * P::kStrideY - P::pad_y(a) + row, first_x = x_ * P::kStrideX - P::pad_x(a);
    const auto* const from = P::pixel(a, image_, y, first_x) + channel_;
#pragma unroll
    for (int x = 0; x < kSpanX; ++x) {
      if constexpr (kIsStaged) {
        pixels_[row][x] = load_vector<kWidth, kWidth, false>(staged_ + (row * kStagedColumns + x) * P::kSlab);
      } else if (is_within(y, P::input_height(a)) && is_within(first_x + x, P::input_width(a))) {
        pixels_[row][x] = load_vector<kWidth, kWidth, false>(from + x * P::pixel_stride(a));
      }
    }
  }

  /// Adds one row of pixels to the outputs whose windows hold it.
  DEVICE void take_in(int row) {
#pragma unroll
    for (int output = 0; output < P::kRows; ++output) {
      const int distance = row - output * P::kStrideY, tap_y = distance / P::kDilationY;
      if (distance < 0 || distance % P::kDilationY != 0 || tap_y >= P::kTapsY) continue;
#pragma unroll
      for (int i = 0; i < P::kTapsX * P::kColumns; ++i) {
        const int tap_x = i / P::kColumns, x = i % P::kColumns;
        const auto& pixel = pixels_[row][x * P::kStrideX + tap_x * P::kDilationX];
        EACH_LANE(kWidth) sums_[output][x][lane] += as_float(pixel, lane) * weights_[tap_y][tap_x].lanes[lane];
      }
    }
  }

  DEVICE void store(int output) const {
    const auto for_each_column = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < P::kColumns; ++i) {
        const bool is_wanted = (P::kRowsFit || y_ + output < P::height(a)) && (P::kColumnsFit || x_ + i < P::width(a));
        if (is_wanted) visit(i, image_ * P::height(a) + y_ + output, x_ + i);
      }
    };
    typename Epilogue::Loaded loaded[P::kColumns] = {};
    for_each_column([&](int i, Index line, Index x) { loaded[i] = Epilogue::load(a, line, x, channel_); });
    for_each_column(
        [&](int i, Index line, Index x) { Epilogue::store(a, line, x, channel_, loaded[i], sums_[output][i]); });
  }

  const Arguments& a;
  Index image_, y_, x_, channel_;
  const Element* staged_ = nullptr;
  Vector<float, kWidth> weights_[P::kTapsY][P::kTapsX];
  Vector<Element, kWidth> pixels_[kSpanY][kSpanX] = {};
  float sums_[P::kRows][P::kColumns][kWidth] = {};
};
