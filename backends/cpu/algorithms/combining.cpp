// Scans, and scatters that combine. Each element's terms come in order, so threads share only columns and lines.
#include <algorithm>
#include <limits>

#include <cmath>
#include "base/rounding.h"
#include "cpu/algorithms/algorithms.h"
#include "cpu/host/threads.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kColumnsAtOnce = 256;

/// Calls `visit` with a value of the compute type. Sums and products of integers wrap, so those are taken as unsigned.
BoundKernel with_type(DType dtype, Reduction reduction, const auto& visit) {
  if (is_float(dtype)) return dtype == DType::f32 ? visit(float()) : visit(double());
  if (reduction <= Reduction::product || !is_signed(dtype))
    return size_of(dtype) == 4 ? visit(std::uint32_t()) : visit(std::uint64_t());
  return size_of(dtype) == 4 ? visit(std::int32_t()) : visit(std::int64_t());
}

template <class T>
void combine_rows(Reduction reduction, T* totals, const auto* terms, std::int64_t count) {
  const auto each = [&](auto combine) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], T(terms[i]));
  };
  switch (reduction) {
    case Reduction::sum:
      return each(std::plus<T>());
    case Reduction::product:
      return each(std::multiplies<T>());
    case Reduction::min:
      return each([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    case Reduction::max:
      return each([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
  }
}

/// Of `width` neighbouring lines. Floats are added up in FP64, since a long line would drift.
template <class T>
void scan_lines(const op::Scan& scan, const T* from, T* to, std::int64_t length, std::int64_t stride,
                std::int64_t width) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  const bool sums = scan.reduction == Reduction::sum;
  std::int64_t at = scan.reverse ? (length - 1) * stride : 0;
  if (scan.reverse) stride = -stride;
  if (width == 1) {
    Total total = sums ? 0 : 1;
    for (std::int64_t step = 0; step < length; ++step, at += stride) {
      const Total before = std::exchange(total, sums ? total + from[at] : total * from[at]);
      to[at] = static_cast<T>(scan.exclusive ? before : total);
    }
    return;
  }
  std::array<Total, kColumnsAtOnce> totals;
  totals.fill(sums ? 0 : 1);
  for (std::int64_t step = 0; step < length; ++step, at += stride) {
    if (scan.exclusive) std::copy_n(totals.data(), width, to + at);
    combine_rows(scan.reduction, totals.data(), from + at, width);
    if (!scan.exclusive) std::copy_n(totals.data(), width, to + at);
  }
}

}  // namespace

BoundKernel bind_scan(const Task& task, const Bindings& symbols, int threads) {
  const op::Scan scan = *task.runs<op::Scan>();
  const Extents shape = evaluate(task.inputs[0].shape, symbols);
  const std::int64_t length = shape[1], inner = shape[2], strips = divide_up(inner, kColumnsAtOnce);
  return with_type(task.inputs[0].dtype, scan.reduction, [&]<class T>(T /*type*/) {
    return BoundKernel{
        0, [=, items = shape[0] * strips, limit = thread_limit(threads)](const Launch& launch) {
          for_each_item(thread_share(launch.threads, limit), items, [&](std::int64_t item, int /*thread*/) {
            const std::int64_t column = item % strips * kColumnsAtOnce, first = item / strips * length * inner + column;
            scan_lines(scan, static_cast<const T*>(launch.buffers[0]) + first,
                       static_cast<T*>(launch.buffers[1]) + first, length, inner,
                       std::min(kColumnsAtOnce, inner - column));
          });
        }};
  });
}

BoundKernel bind_scatter(const Task& task, const Bindings& symbols, int threads) {
  if (const DType stored = task.inputs[0].dtype; size_of(stored) == 2) {
    Task wide = task;
    wide.inputs[0].dtype = DType::f32;
    return {0, [=, bound = bind_scatter(wide, symbols, threads)](const Launch& launch) {
              const auto widened = [&](int slot) {
                return Tensor::borrow(launch.buffers[slot], stored, evaluate(task.inputs[slot].shape, symbols))
                    .to(DType::f32);
              };
              const Tensor data = widened(0), updates = widened(2), sums(DType::f32, data.shape());
              bound.launch({std::array{data.data(), launch.buffers[1], updates.data(), sums.data()}});
              const Tensor result = sums.to(stored);
              std::copy_n(static_cast<const std::byte*>(result.data()), result.bytes(),
                          static_cast<std::byte*>(launch.buffers[3]));
            }};
  }
  const Reduction reduction = task.runs<op::Scatter>()->reduction;
  const Extents shape = evaluate(task.inputs[0].shape, symbols);
  const std::int64_t rows = shape[0], width = shape[1], updates = task.inputs[1].shape[0].evaluate(symbols);
  return with_type(task.inputs[0].dtype, reduction, [&]<class T>(T /*type*/) {
    return BoundKernel{0, [=](const Launch& launch) {
                         auto* const result = static_cast<T*>(launch.buffers[3]);
                         std::copy_n(static_cast<const T*>(launch.buffers[0]), rows * width, result);
                         for (std::int64_t i = 0; i < updates; ++i) {
                           const std::int64_t row = static_cast<const std::int64_t*>(launch.buffers[1])[i];
                           if (row >= 0 && row < rows) {
                             combine_rows(reduction, result + row * width,
                                          static_cast<const T*>(launch.buffers[2]) + i * width, width);
                           } else if (std::is_floating_point_v<T>) {
                             std::fill_n(result, rows * width, std::numeric_limits<T>::quiet_NaN());
                             return;
                           }
                         }
                       }};
  });
}

}  // namespace ingot::cpu
