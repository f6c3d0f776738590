// MatMul and Conv as blocked matrix products with packed weights.
#include <algorithm>
#include <utility>

#include "cpu/heavy/methods.h"
#include "cpu/heavy/panels.h"
#include "cpu/heavy/patches.h"
#include "cpu/host/threads.h"

namespace ingot::cpu {
namespace {

/// The part of a panel that is used at once stays in the L1 cache.
constexpr std::int64_t kChunkFloats = 6 << 10;
/// The left-hand rows that it is used with stay in the L2 cache, and so do their partial sums.
constexpr std::int64_t kBlockFloats = 48 << 10, kSumsFloats = 32 << 10;
/// Weights this small stay in the L2 cache themselves, so that short blocks of rows cost nothing.
constexpr std::int64_t kResidentFloats = 48 << 10, kShortBlockTiles = 8;
/// So few rows read each panel only once, and memory is faster when that is from end to end.
constexpr std::int64_t kFewRows = 4;
/// Fewer multiplications than this are not worth handing to another thread.
constexpr std::int64_t kGrain = 1 << 17;
constexpr int kItemsPerThread = 4;

/// The weights of one phase.
struct PackedPhase {
  Ints phase;
  Panels panels;
};

/// One product, cut into items of work: a block of rows by a range of panels.
class Product {
 public:
  Product(const Patches& patches, const Panels& panels, int threads)
      : patches_(patches), in_place_(patches_.stride_in_place()), panels_(panels) {
    const std::int64_t rows = patches_.rows(), depth = panels.depth(), tile = kernels_.tile_rows;
    const std::int64_t weights = panels.count() * depth * kernels_.panel;
    chunks_ = {depth, std::max<std::int64_t>(divide_up(depth * kernels_.panel, kChunkFloats), 1)};
    if (rows <= kFewRows) chunks_.parts = 1;
    const std::int64_t most_tiles =
        weights <= kResidentFloats ? kShortBlockTiles : divide_up(kBlockFloats, chunks_.largest() * tile);
    const std::int64_t tiles = divide_up(rows, tile);
    tiles_ = {tiles, divide_up(tiles, most_tiles)};

    const double grains = static_cast<double>(rows) * static_cast<double>(weights) / kGrain;
    const auto wanted =
        static_cast<std::int64_t>(std::clamp<double>(grains, 1, threads == 1 ? 1 : threads * kItemsPerThread));
    std::int64_t ranges = divide_up(wanted, tiles_.parts);
    if (chunks_.parts > 1)
      ranges = std::max(ranges, divide_up(block_rows() * panels.count() * kernels_.panel, kSumsFloats));
    if (ranges > 1 && wanted > 1) ranges = round_up(ranges, threads);
    ranges_ = {panels.count(), std::min(ranges, panels.count())};
    // With few panels, only shorter blocks can occupy every thread.
    tiles_.parts = std::min(tiles, std::max(tiles_.parts, divide_up(wanted, ranges_.parts)));
    // A spare cache line keeps gathered rows out of each other's cache sets.
    stride_ = in_place_.value_or(round_up(depth, 16) | 16);
  }

  std::int64_t items() const { return tiles_.parts * ranges_.parts; }
  std::int64_t block_rows() const { return tiles_.largest() * kernels_.tile_rows; }
  std::int64_t gathered_floats() const { return in_place_ ? 0 : block_rows() * stride_; }
  std::int64_t sums_floats() const { return chunks_.parts > 1 ? block_rows() * ranges_.largest() * kernels_.panel : 0; }

  /// One thread's memory.
  struct Scratch {
    float* gathered;
    std::int64_t& gathered_block;  ///< The block that `gathered` holds.
    float* sums;
  };

  void run(std::int64_t item, const float* source, Scratch scratch, BlockFinish block) const {
    const std::int64_t index = item / ranges_.parts, first_row = tiles_.begin(index) * kernels_.tile_rows;
    const std::int64_t rows = std::min(tiles_.size(index) * kernels_.tile_rows, patches_.rows() - first_row);
    const std::int64_t first_panel = ranges_.begin(item % ranges_.parts);
    const std::int64_t end_panel = first_panel + ranges_.size(item % ranges_.parts);
    patches_.locate(first_row, rows, block);
    if (!in_place_ && std::exchange(scratch.gathered_block, index) != index) {
      patches_.gather(source, first_row, rows, scratch.gathered, stride_);
    }
    const float* a = in_place_ ? source + first_row * stride_ : scratch.gathered;
    for (std::int64_t chunk = 0; chunk < chunks_.parts; ++chunk) {
      const std::int64_t k = chunks_.begin(chunk), depth = chunks_.size(chunk);
      const bool last = chunk + 1 == chunks_.parts;
      for (std::int64_t panel = first_panel; panel < end_panel; ++panel) {
        const float* next = panel + 1 < end_panel ? panels_.at(panel + 1, k)
                            : last                ? nullptr
                                                  : panels_.at(first_panel, k + depth);
        kernels_.multiply({.a = a + k,
                           .a_stride = stride_,
                           .b = panels_.at(panel, k),
                           .sums = scratch.sums + (panel - first_panel) * rows * kernels_.panel,
                           .sums_stride = kernels_.panel,
                           .rows = rows,
                           .depth = depth,
                           .accumulate = chunk > 0,
                           .next_b = next,
                           .finish = last ? &block.finish() : nullptr,
                           .column = panel * kernels_.panel});
      }
    }
  }

 private:
  const GemmKernels& kernels_ = gemm_kernels();
  Patches patches_;
  std::optional<std::int64_t> in_place_;
  const Panels& panels_;
  Split chunks_, tiles_, ranges_;  ///< Of the depth, of tiles of rows into blocks, and of the panels.
  std::int64_t stride_;
};

std::vector<PackedPhase> pack(const Task& task, const void* data) {
  std::vector<PackedPhase> packed;
  for (const Ints& phase : phases_of(task)) packed.push_back({phase, Panels(weights_of(task, phase), data)});
  return packed;
}

BoundKernel bind_direct(const Task& task, const std::vector<PackedPhase>& packed, const Bindings& symbols,
                        int threads) {
  const int limit = thread_limit(threads), rank = static_cast<int>(task.nest.axes.size());
  Workspace workspace;
  const Epilogue epilogue(task, symbols, threads, workspace);
  const View input = View::of(task.inputs[0], symbols).move_axis(Epilogue::column_axis(task), -1).broadcastable(rank);
  const Source source(0, input, true, threads, workspace);

  std::vector<Product> products;
  std::int64_t most_rows = 0, gathered_floats = 0, sums_floats = 0;
  for (const auto& [phase, panels] : packed) {
    Patches patches(row_axes(task, phase, epilogue.shape(), symbols), source.view());
    if (patches.rows() == 0) continue;
    const Product& product = products.emplace_back(patches, panels, limit);
    most_rows = std::max(most_rows, product.block_rows());
    gathered_floats = std::max(gathered_floats, product.gathered_floats());
    sums_floats = std::max(sums_floats, product.sums_floats());
  }
  const auto gathered = workspace.reserve<float>(gathered_floats, limit);
  const auto gathered_block = workspace.reserve<std::int64_t>(1, limit);
  const auto sums = workspace.reserve<float>(sums_floats, limit);
  const auto table = workspace.reserve<std::int64_t>(BlockFinish::table_size(most_rows), limit);

  return {workspace.bytes(), [=](const Launch& launch) {
            const int team = thread_share(launch.threads, limit);
            const float* data = source.fetch(launch);
            for (const Product& product : products) {
              for (int thread = 0; thread < team; ++thread) *gathered_block.in(launch, thread) = -1;
              for_each_item(team, product.items(), [&](std::int64_t item, int thread) {
                product.run(item, data,
                            {gathered.in(launch, thread), *gathered_block.in(launch, thread), sums.in(launch, thread)},
                            BlockFinish(epilogue, launch, table.in(launch, thread), most_rows));
              });
            }
            epilogue.complete(launch);
          }};
}

}  // namespace

bool suits_direct(const Task& task) {
  if (!has_fixed_weights(task) || task.nest.axes.size() > RowCoords().size()) return false;
  if (const auto* conv = std::get_if<op::Conv>(&*task.anchor))
    return conv->groups == 1 && conv->shortcut_strides.empty();
  const Shape& weights = task.inputs[1].shape;
  return is<op::MatMul>(*task.anchor) && product(std::span(weights).first(weights.size() - 2)) == 1;
}

Binder load_direct(const Task& task, Constants constants) {
  return [&task, packed = pack(task, constants[1])](const Bindings& symbols, int threads) {
    return bind_direct(task, packed, symbols, threads);
  };
}

}  // namespace ingot::cpu
