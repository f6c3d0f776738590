// A convolution with one filter for each channel, over channels-last pixels. depthwise.cpp prints P.
//
// A thread sums a small patch of outputs for a few neighbouring channels in registers, so that it reads each pixel
// once for all the windows that hold it. Neighbouring threads take neighbouring channels.
#pragma once

#include "tile.cuh"
#include "vector.cuh"

template <class P, class Epilogue>
class Depthwise {
  static constexpr int kWidth = P::kWidth;
  static constexpr int kSpanY = (P::kRows - 1) * P::kStrideY + (P::kTapsY - 1) * P::kDilationY + 1;
  static constexpr int kSpanX = (P::kColumns - 1) * P::kStrideX + (P::kTapsX - 1) * P::kDilationX + 1;

 public:
  static DEVICE void run(const Arguments& a) {
    release_next_kernel();
    const Index across = (P::width(a) + P::kColumns - 1) / P::kColumns, down = (P::height(a) + P::kRows - 1) / P::kRows;
    const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
    const Index patch = expr::divide(thread, Index(P::kChannels / kWidth)), line = expr::divide(patch, across);
    const Index image = expr::divide(line, down);
    if (image >= P::images(a)) return wait_for_previous_kernel();
    Depthwise(a, image, (line - image * down) * P::kRows, (patch - line * across) * P::kColumns,
              (thread - patch * (P::kChannels / kWidth)) * kWidth)
        .convolve();
  }

 private:
  DEVICE Depthwise(const Arguments& arguments, Index image, Index y, Index x, Index channel)
      : a(arguments), image_(image), y_(y), x_(x), channel_(channel) {}

  DEVICE void convolve() {
#pragma unroll
    for (int tap = 0; tap < P::kEarlyTapsY; ++tap) load_weights(tap);
    Epilogue::prefetch(a, channel_);
    wait_for_previous_kernel();
    // Rows are fetched well before they are needed, or a thread would wait for memory once for each.
#pragma unroll
    for (int row = -P::kRowsAhead; row < kSpanY; ++row) {
      if (row + P::kRowsAhead < kSpanY) fetch(row + P::kRowsAhead);
      if (row < 0) continue;
      if (P::kRowsAhead > 0) asm volatile("" ::: "memory");
      const int tap = row / P::kDilationY;
      if (row % P::kDilationY == 0 && tap >= P::kEarlyTapsY && tap < P::kTapsY) load_weights(tap);
      take_in(row);
    }
    // No load could pass an earlier store, so these come last.
#pragma unroll
    for (int output = 0; output < P::kRows; ++output) store(output);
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
      if (is_within(y, P::input_height(a)) && is_within(first_x + x, P::input_width(a))) {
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
  const Index image_, y_, x_, channel_;
  Vector<float, kWidth> weights_[P::kTapsY][P::kTapsX];
  Vector<typename P::Element, kWidth> pixels_[kSpanY][kSpanX] = {};
  float sums_[P::kRows][P::kColumns][kWidth] = {};
};
