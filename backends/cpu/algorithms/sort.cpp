// Sorting FP32, one line to a thread at a time. A key and its index share a word, so that ties keep their order.
#include <algorithm>
#include <bit>
#include <cmath>

#include <numeric>
#include "base/fail.h"
#include "base/memory.h"
#include "cpu/algorithms/algorithms.h"
#include "cpu/host/memory.h"
#include "cpu/host/threads.h"
#include "cpu/simd/rows.h"
#include "reference/memory.h"

namespace ingot::cpu {
namespace {

std::uint32_t ordered_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value + 0.F);  // Adding zero makes -0 equal to 0.
  return std::isnan(value) ? UINT32_MAX : bits ^ ((0 - (bits >> 31)) | 1U << 31);
}

/// By the upper halves of the words. `spare` is as long as `items`.
void sort_by_digits(std::span<std::uint64_t> items, std::uint64_t* spare) {
  std::uint64_t* from = items.data();
  for (int shift = 32; shift < 64; shift += 8, std::swap(from, spare)) {
    std::array<std::uint32_t, 256> starts{};
    for (const std::uint64_t item : std::span(from, items.size())) ++starts[item >> shift & 255];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    for (const std::uint64_t item : std::span(from, items.size())) spare[starts[item >> shift & 255]++] = item;
  }
}

/// Leaves the first `kept` of a line in order at the start of `items`, which has room for twice that and 256 more.
void find_first(const float* line, std::int64_t length, std::int64_t stride, std::uint32_t flip, std::int64_t kept,
                std::uint64_t* items) {
  const std::int64_t room = 2 * kept + 256;
  std::int64_t count = 0;
  std::uint64_t bar = UINT64_MAX;  // What is not before this has no chance.
  const float sign = flip == 0 ? 1 : -1;
  for (std::int64_t i = 0; i < length; ++i) {
    if (stride == 1 && bar != UINT64_MAX && i % 16 == 0) {
      i += row_kernels().count_at_least(line + i, length - i, sign, sign * line[static_cast<std::uint32_t>(bar)]);
      if (i == length) break;
    }
    const std::uint64_t item = std::uint64_t{ordered_bits(line[i * stride]) ^ flip} << 32 | i;
    if (item >= bar) continue;
    items[count++] = item;
    if (count < room) continue;
    std::nth_element(items, items + kept, items + count);
    bar = items[count = kept];
  }
  constexpr std::int64_t kFewestForDigits = 512;
  if (kept == length && length >= kFewestForDigits) return sort_by_digits({items, items + length}, items + length);
  std::nth_element(items, items + kept, items + count);
  std::sort(items, items + kept);
}

}  // namespace

BoundKernel bind_sort(const Task& task, const Bindings& symbols, int threads) {
  const op::Sort sort = *task.runs<op::Sort>();
  const Extents shape = evaluate(task.inputs[0].shape, symbols);
  const std::int64_t length = shape[sort.axis], kept = task.outputs[0].shape[sort.axis].evaluate(symbols);
  if (length > INT32_MAX) fail(ErrorCode::unsupported, "an axis of {} elements is too long to sort", length);
  const std::int64_t inner = task.inputs[0].strides[sort.axis].evaluate(symbols);
  const std::int64_t lines = kept == 0 ? 0 : reference::count_of(shape) / length;
  const int limit = thread_limit(threads);
  Workspace workspace;
  const auto items = workspace.reserve<std::uint64_t>(2 * kept + 256, limit);
  return {workspace.bytes(), [=](const Launch& launch) {
            for_each_item(thread_share(launch.threads, limit), lines, [&](std::int64_t line, int thread) {
              const std::int64_t outer = line / inner * inner, offset = line % inner;
              std::uint64_t* const own = items.in(launch, thread);
              find_first(static_cast<const float*>(launch.buffers[0]) + outer * length + offset, length, inner,
                         sort.descending ? UINT32_MAX : 0, kept, own);
              auto* const indices = static_cast<std::int64_t*>(launch.buffers[1]) + outer * kept + offset;
              for (std::int64_t i = 0; i < kept; ++i) indices[i * inner] = static_cast<std::uint32_t>(own[i]);
            });
          }};
}

}  // namespace ingot::cpu
