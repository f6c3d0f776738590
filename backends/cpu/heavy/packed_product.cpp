// Products with weights of a few bits. A few rows read the codes as they are; more share a piece expanded in the cache.
#include <cstring>
#include <numeric>

#include "base/discrepancy.h"
#include "cpu/heavy/epilogue.h"
#include "cpu/heavy/methods.h"
#include "cpu/host/memory.h"
#include "cpu/host/threads.h"
#include "cpu/simd/gemm.h"
#include "cpu/simd/packed_gemm.h"

namespace ingot::cpu {
namespace {

struct PackedWeights {
  PackedWeights(const Task& task, Constants constants)
      : op(std::get<op::PackedProduct>(*task.anchor).coding),
        depth(task.inputs[0].shape.back().offset()),
        columns(task.inputs[1].shape[0].offset()),
        kinds(task.anchor_inputs - 2) {
    const auto* codes = static_cast<const std::byte*>(constants[1]);
    for_each_item(thread_limit(0), panels, [&](std::int64_t panel, int /*thread*/) {
      for (std::int64_t lane = 0; lane < width; ++lane) {
        const std::int64_t column = std::min(panel * width + lane, columns - 1);
        for (std::int64_t word = 0; word < words_in_column; ++word) {
          std::memcpy(words.get() + (panel * words_in_column + word) * width + lane,
                      codes + 4 * (column * words_in_column + word), 4);
        }
        for (std::int64_t i = 0; i < kinds * blocks; ++i) {
          const std::int64_t slot = 2 + i % kinds;
          parameters.get()[(panel * kinds * blocks + i) * width + lane] =
              static_cast<float>(real_at(constants[slot], task.inputs[slot].dtype, column * blocks + i / kinds));
        }
      }
    });
  }

  PackedBlocks part(std::int64_t panel, std::int64_t first, std::int64_t count) const {
    const std::int64_t in_each = words_in_column / blocks, block = panel * blocks + first;
    return {words.get() + block * in_each * width,
            parameters.get() + block * kinds * width,
            count,
            in_each,
            kinds == 2,
            static_cast<float>(op.zero)};
  }

  void store(const float* sums, float* result, std::int64_t panel) const {
    std::copy_n(sums, std::min(width, columns - panel * width), result + panel * width);
  }

  op::Coding op;
  std::int64_t depth, columns;
  std::int64_t kinds;  // Of parameters: scales, and perhaps zero points.
  std::int64_t width = gemm_kernels().panel, panels = divide_up(columns, width);
  std::int64_t blocks = depth / op.block, words_in_column = depth * op.bits / 32;
  std::shared_ptr<std::uint32_t> words =
      std::static_pointer_cast<std::uint32_t>(allocate(4 * panels * width * words_in_column));
  std::shared_ptr<float> parameters = allocate_floats(panels * width * kinds * blocks);
};

constexpr std::int64_t kPanelsInItem = 8;

struct Activations {
  std::int64_t count, offset, stride;
  const float* at(const Launch& launch, std::int64_t row) const {
    return static_cast<const float*>(launch.buffers[0]) + offset + row * stride;
  }
};
/// Writes dense rows of sums.
using Multiply = std::function<void(const Launch& launch, float* result)>;

Multiply few_rows(const PackedWeights& w, Activations x, Workspace& workspace, int limit) {
  const std::int64_t rows = x.count;
  const auto divided = workspace.reserve<float>(rows * w.depth), totals = workspace.reserve<float>(rows * w.blocks);
  std::array<float, op::Coding::kLeastBlock> shares{};
  for (std::size_t k = 0; k < shares.size(); ++k) shares[k] = 1.0F / static_cast<float>(1 << (k * w.op.bits % 16));
  return [=, &w, &kernels = packed_kernels(w.op.bits)](const Launch& launch, float* result) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const float* from = x.at(launch, row);
      for (std::int64_t at = 0; at < w.depth; at += std::ssize(shares)) {
        std::transform(shares.begin(), shares.end(), from + at, divided.in(launch) + row * w.depth + at,
                       std::multiplies());
      }
      for (std::int64_t block = 0; block < w.blocks; ++block) {
        totals.in(launch)[row * w.blocks + block] =
            std::reduce(from + block * w.op.block, from + (block + 1) * w.op.block);
      }
    }
    const Split ranges{w.panels, divide_up(w.panels, kPanelsInItem)};
    for_each_item(thread_share(launch.threads, limit), ranges.parts, [&](std::int64_t item, int /*thread*/) {
      std::array<float, kWidestPanel> sums{};
      for (std::int64_t panel = ranges.begin(item); panel < ranges.begin(item + 1); ++panel) {
        for (std::int64_t row = 0; row < rows; ++row) {
          kernels.multiply_row(w.part(panel, 0, w.blocks), divided.in(launch) + row * w.depth,
                               totals.in(launch) + row * w.blocks, sums.data());
          w.store(sums.data(), result + row * w.columns, panel);
        }
      }
    });
  };
}

Multiply many_rows(const PackedWeights& w, Activations x, Workspace& workspace, int limit) {
  const std::int64_t rows = x.count;
  constexpr std::int64_t kMostRows = 192, kExpandedFloats = 4096;
  const Split row_blocks{rows, divide_up(rows, kMostRows)}, ranges{w.panels, divide_up(w.panels, kPanelsInItem)};
  const Split pieces{w.blocks, std::min(w.blocks, divide_up(w.depth * w.width, kExpandedFloats))};
  const auto expanded = workspace.reserve<float>(pieces.largest() * w.op.block * w.width, limit);
  const auto sums = workspace.reserve<float>(row_blocks.largest() * kPanelsInItem * w.width, limit);
  const auto run = [=, &w, &kernels = packed_kernels(w.op.bits)](const Launch& launch, float* result, std::int64_t item,
                                                                 int thread) {
    const std::int64_t first_row = row_blocks.begin(item / ranges.parts), count = row_blocks.size(item / ranges.parts);
    const std::int64_t first = ranges.begin(item % ranges.parts), end = first + ranges.size(item % ranges.parts);
    const auto sums_of = [&](std::int64_t panel) {
      return sums.in(launch, thread) + (panel - first) * count * w.width;
    };
    for (std::int64_t piece = 0; piece < pieces.parts; ++piece) {
      for (std::int64_t panel = first; panel < end; ++panel) {
        kernels.expand(w.part(panel, pieces.begin(piece), pieces.size(piece)), expanded.in(launch, thread));
        gemm_kernels().multiply({.a = x.at(launch, first_row) + pieces.begin(piece) * w.op.block,
                                 .a_stride = x.stride,
                                 .b = expanded.in(launch, thread),
                                 .sums = sums_of(panel),
                                 .sums_stride = w.width,
                                 .rows = count,
                                 .depth = pieces.size(piece) * w.op.block,
                                 .accumulate = piece > 0});
      }
    }
    for (std::int64_t row = 0; row < count; ++row) {
      float* to = result + (first_row + row) * w.columns;
      for (std::int64_t panel = first; panel < end; ++panel) w.store(sums_of(panel) + row * w.width, to, panel);
    }
  };
  return [=](const Launch& launch, float* result) {
    for_each_item(thread_share(launch.threads, limit), row_blocks.parts * ranges.parts,
                  [&](std::int64_t item, int thread) { run(launch, result, item, thread); });
  };
}

}  // namespace

bool suits_packed_product(const Task& task) { return is<op::PackedProduct>(*task.anchor); }

Binder load_packed_product(const Task& task, Constants constants) {
  return
      [&task, weights = std::make_shared<const PackedWeights>(task, constants)](const Bindings& symbols, int threads) {
        constexpr std::int64_t kFewRows = 3;
        const View x = View::of(task.inputs[0], symbols);
        Activations rows{x.count() / weights->depth, x.offset, 0};
        for (int axis = 0; axis + 1 < x.rank(); ++axis) rows.stride = x.shape[axis] > 1 ? x.strides[axis] : rows.stride;
        Workspace workspace;
        const Epilogue epilogue(task, symbols, std::nullopt, threads, workspace);
        const Multiply multiply =
            (rows.count <= kFewRows ? few_rows : many_rows)(*weights, rows, workspace, thread_limit(threads));
        return BoundKernel{workspace.bytes(), [=](const Launch& launch) {
                             multiply(launch, static_cast<float*>(epilogue.data(epilogue.chain().destination, launch)));
                             epilogue.complete(launch);
                           }};
      };
}

}  // namespace ingot::cpu
