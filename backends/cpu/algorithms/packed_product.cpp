// Products with weights of a few bits. A few rows read the codes as they are; more share a piece expanded in the cache.
#include <cstring>
#include <numeric>

#include "cpu/algorithms/algorithms.h"
#include "cpu/host/memory.h"
#include "cpu/host/threads.h"
#include "cpu/simd/gemm.h"
#include "cpu/simd/packed_gemm.h"

namespace ingot::cpu {
namespace {

struct PackedWeights {
  PackedWeights(const Task& task, Constants constants)
      : op(*task.runs<op::PackedProduct>()),
        depth(task.inputs[0].shape[1].offset()),
        columns(task.inputs[1].shape[0].offset()) {
    const auto* codes = static_cast<const std::byte*>(constants[1]);
    for_each_item(thread_limit(0), panels, [&](std::int64_t panel, int /*thread*/) {
      for (std::int64_t lane = 0; lane < width; ++lane) {
        const std::int64_t column = std::min(panel * width + lane, columns - 1);
        for (std::int64_t word = 0; word < words_in_column; ++word) {
          std::memcpy(words.get() + (panel * words_in_column + word) * width + lane,
                      codes + 4 * (column * words_in_column + word), 4);
        }
        for (std::int64_t i = 0; i < 2 * blocks; ++i) {
          parameters.get()[(panel * 2 * blocks + i) * width + lane] =
              static_cast<const float*>(constants[2 + i % 2])[column * blocks + i / 2];
        }
      }
    });
  }

  PackedBlocks part(std::int64_t panel, std::int64_t first, std::int64_t count) const {
    const std::int64_t in_each = words_in_column / blocks, block = panel * blocks + first;
    return {words.get() + block * in_each * width, parameters.get() + block * 2 * width, count, in_each};
  }

  void store(const float* sums, float* result, std::int64_t panel) const {
    std::copy_n(sums, std::min(width, columns - panel * width), result + panel * width);
  }

  op::PackedProduct op;
  std::int64_t depth, columns, width = gemm_kernels().panel, panels = divide_up(columns, width);
  std::int64_t blocks = depth / op.block, words_in_column = depth * op.bits / 32;
  std::shared_ptr<std::uint32_t> words =
      std::static_pointer_cast<std::uint32_t>(allocate(4 * panels * width * words_in_column));
  std::shared_ptr<float> parameters = allocate_floats(panels * width * 2 * blocks);
};

constexpr std::int64_t kPanelsInItem = 8;

BoundKernel bind_few_rows(const PackedWeights& w, std::int64_t rows, int limit) {
  Workspace workspace;
  const auto divided = workspace.reserve<float>(rows * w.depth), totals = workspace.reserve<float>(rows * w.blocks);
  std::array<float, op::PackedProduct::kLeastBlock> shares{};
  for (std::size_t k = 0; k < shares.size(); ++k) shares[k] = 1.0F / static_cast<float>(1 << (k * w.op.bits % 16));
  return {workspace.bytes(), [=, &w, &kernels = packed_kernels(w.op.bits)](const Launch& launch) {
            const auto* x = static_cast<const float*>(launch.buffers[0]);
            for (std::int64_t at = 0; at < rows * w.depth; at += std::ssize(shares)) {
              std::transform(shares.begin(), shares.end(), x + at, divided.in(launch) + at, std::multiplies());
            }
            for (std::int64_t block = 0; block < rows * w.blocks; ++block) {
              totals.in(launch)[block] = std::reduce(x + block * w.op.block, x + (block + 1) * w.op.block);
            }
            const Split ranges{w.panels, divide_up(w.panels, kPanelsInItem)};
            for_each_item(thread_share(launch.threads, limit), ranges.parts, [&](std::int64_t item, int /*thread*/) {
              std::array<float, kWidestPanel> sums{};
              for (std::int64_t panel = ranges.begin(item); panel < ranges.begin(item + 1); ++panel) {
                for (std::int64_t row = 0; row < rows; ++row) {
                  kernels.multiply_row(w.part(panel, 0, w.blocks), divided.in(launch) + row * w.depth,
                                       totals.in(launch) + row * w.blocks, sums.data());
                  w.store(sums.data(), static_cast<float*>(launch.buffers.back()) + row * w.columns, panel);
                }
              }
            });
          }};
}

BoundKernel bind_many_rows(const PackedWeights& w, std::int64_t rows, int limit) {
  constexpr std::int64_t kMostRows = 192, kExpandedFloats = 4096;
  const Split row_blocks{rows, divide_up(rows, kMostRows)}, ranges{w.panels, divide_up(w.panels, kPanelsInItem)};
  const Split pieces{w.blocks, std::min(w.blocks, divide_up(w.depth * w.width, kExpandedFloats))};
  Workspace workspace;
  const auto expanded = workspace.reserve<float>(pieces.largest() * w.op.block * w.width, limit);
  const auto sums = workspace.reserve<float>(row_blocks.largest() * kPanelsInItem * w.width, limit);
  const auto run = [=, &w, &kernels = packed_kernels(w.op.bits)](const Launch& launch, std::int64_t item, int thread) {
    const std::int64_t first_row = row_blocks.begin(item / ranges.parts), count = row_blocks.size(item / ranges.parts);
    const std::int64_t first = ranges.begin(item % ranges.parts), end = first + ranges.size(item % ranges.parts);
    const auto sums_of = [&](std::int64_t panel) {
      return sums.in(launch, thread) + (panel - first) * count * w.width;
    };
    for (std::int64_t piece = 0; piece < pieces.parts; ++piece) {
      for (std::int64_t panel = first; panel < end; ++panel) {
        kernels.expand(w.part(panel, pieces.begin(piece), pieces.size(piece)), expanded.in(launch, thread));
        gemm_kernels().multiply(
            {.a = static_cast<const float*>(launch.buffers[0]) + first_row * w.depth + pieces.begin(piece) * w.op.block,
             .a_stride = w.depth,
             .b = expanded.in(launch, thread),
             .sums = sums_of(panel),
             .sums_stride = w.width,
             .rows = count,
             .depth = pieces.size(piece) * w.op.block,
             .accumulate = piece > 0});
      }
    }
    for (std::int64_t row = 0; row < count; ++row) {
      float* result = static_cast<float*>(launch.buffers.back()) + (first_row + row) * w.columns;
      for (std::int64_t panel = first; panel < end; ++panel) w.store(sums_of(panel) + row * w.width, result, panel);
    }
  };
  return {workspace.bytes(), [=](const Launch& launch) {
            for_each_item(thread_share(launch.threads, limit), row_blocks.parts * ranges.parts,
                          [&](std::int64_t item, int thread) { run(launch, item, thread); });
          }};
}

}  // namespace

bool suits_packed_product(const Task& task) {
  return task.runs<op::PackedProduct>() != nullptr && task.inputs[0].shape[1] != 0 &&
         std::ranges::all_of(std::span(task.inputs).subspan(1), &Operand::constant);
}

Binder load_packed_product(const Task& task, Constants constants) {
  return
      [&task, weights = std::make_shared<const PackedWeights>(task, constants)](const Bindings& symbols, int threads) {
        constexpr std::int64_t kFewRows = 3;
        const std::int64_t rows = task.inputs[0].shape[0].evaluate(symbols);
        return (rows <= kFewRows ? bind_few_rows : bind_many_rows)(*weights, rows, thread_limit(threads));
      };
}

}  // namespace ingot::cpu
