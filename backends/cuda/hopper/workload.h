// What the cost models of Hopper's kernels share.
#pragma once

#include <cmath>

#include "cuda/hopper/steps.h"

namespace ingot::cuda {

// An H100's, as measured.
inline constexpr double kCyclesPerMicrosecond = 1700;
inline constexpr double kIngestBytesPerCycle = 68;  ///< From the L2 cache into one multiprocessor, multicast or not.
double memory_microseconds(double bytes);
/// The time of two activities that mostly overlap.
inline double blend(double a, double b) { return std::cbrt(a * a * a + b * b * b); }

/// A product at its typical size.
struct Workload {
  std::int64_t rows, columns, steps;
  int row_bytes;
  double bytes;
  double epilogue_instructions;       ///< For each element of the result.
  bool epilogue_reads;                ///< A whole tensor, such as a residual.
  bool has_long_runs = false;         ///< In tiles of a multiple of 64 columns.
  int band_steps = 0, halo_rows = 0;  ///< If it is banded.
};
Workload workload_of(const Task& task, const Product& product, const Bindings& typical);

}  // namespace ingot::cuda
