// MatMul and Conv as products of packed weights with rows that are read where they lie, and never gathered.
#include <algorithm>

#include "cpu/heavy/methods.h"
#include "cpu/heavy/padded_input.h"
#include "cpu/heavy/panels.h"
#include "cpu/heavy/word_panels.h"
#include "cpu/host/threads.h"

namespace ingot::cpu {
namespace {

/// One phase, cut into items of work: a block of rows by a range of panels.
class InPlacePhase {
 public:
  InPlacePhase(const View& input, const std::vector<RowAxis>& axes, const WordPanels& panels, int threads,
               Workspace& workspace)
      : input_(input, axes, {panels.number_bytes(), panels.taps_per_run() > 1, panels.overhang()}, workspace),
        patches_(input_.patches()),
        panels_(panels) {
    const Ints taps = patches_.tap_offsets();
    for (std::size_t tap = 0; tap < taps.size(); tap += panels.taps_per_run()) runs_.push_back(taps[tap]);
    cut_into_items(input.shape.back() * panels.number_bytes(), threads);
    origins_ = workspace.reserve<std::int64_t>(block_rows(), threads);
    table_ = workspace.reserve<std::int64_t>(BlockFinish::table_size(block_rows()), threads);
  }

  void run(const Epilogue& epilogue, const Launch& launch, int threads) const {
    const std::uint8_t* data = input_.fetch(launch, threads);
    for_each_item(threads, tiles_.parts * ranges_.parts, [&](std::int64_t item, int thread) {
      const std::int64_t index = item / ranges_.parts, range = item % ranges_.parts;
      const std::int64_t first_row = tiles_.begin(index) * tile_rows_;
      const std::int64_t rows = std::min(tiles_.size(index) * tile_rows_, patches_.rows() - first_row);
      const std::span origins(origins_.in(launch, thread), rows);
      BlockFinish block(epilogue, launch, table_.in(launch, thread), block_rows());
      patches_.locate(first_row, rows, block);
      patches_.origins(first_row, rows, origins.data());
      const std::int64_t end = std::min(ranges_.begin(range + 1) * kPanelsTogether, panels_.count());
      for (std::int64_t panel = ranges_.begin(range) * kPanelsTogether; panel < end; ++panel) {
        panels_.multiply({.a = data, .rows = origins, .runs = runs_, .finish = &block.finish()}, panel,
                         panel + 1 < end ? std::optional(panel + 1) : std::nullopt);
      }
    });
  }

 private:
  /// So that two threads do not write to one cache line.
  static constexpr std::int64_t kPanelsTogether = 2;

  std::int64_t block_rows() const { return tiles_.largest() * tile_rows_; }

  void cut_into_items(std::int64_t pixel_bytes, int threads) {
    // Weights this small stay in the L2 cache, so blocks can be short enough for the L1 cache. With more weights, it is
    // the block that stays in the L2 cache while they stream past.
    constexpr std::int64_t kResidentBytes = 320 << 10, kShortBytes = 16 << 10, kLongBytes = 256 << 10;
    constexpr std::int64_t kFewestTiles = 12, kMostTiles = 64;
    // Fewer multiplications than this are not worth handing to another thread.
    constexpr double kPhaseGrain = 1 << 19;
    constexpr int kPiecesEach = 4;
    const std::int64_t weights = panels_.count() * panels_.panel_bytes();
    const std::int64_t tiles = divide_up(patches_.rows(), tile_rows_);
    const std::int64_t block_bytes = weights <= kResidentBytes ? kShortBytes : kLongBytes;
    const std::int64_t most_tiles = std::clamp(block_bytes / (pixel_bytes * tile_rows_), kFewestTiles, kMostTiles);
    const double grains = static_cast<double>(tiles * tile_rows_) * static_cast<double>(weights) / kPhaseGrain;
    const auto wanted =
        static_cast<std::int64_t>(std::clamp<double>(grains, 1, threads == 1 ? 1 : threads * kPiecesEach));
    const std::int64_t blocks = divide_up(tiles, most_tiles), bundles = divide_up(panels_.count(), kPanelsTogether);
    ranges_ = {bundles, std::min(divide_up(wanted, blocks), bundles)};
    tiles_ = {tiles, std::min(tiles, std::max(blocks, divide_up(wanted, ranges_.parts)))};
  }

  std::int64_t tile_rows_ = gemm_kernels().tile_rows;
  PaddedInput input_;
  Patches patches_;
  const WordPanels& panels_;
  Ints runs_;
  Split tiles_, ranges_;  ///< Of tiles of rows into blocks, and of bundles of panels.
  Region<std::int64_t> origins_, table_;
};

BoundKernel bind_in_place(const Task& task, const std::vector<WordPanels>& packed, const Bindings& symbols,
                          int threads) {
  const int limit = thread_limit(threads), rank = static_cast<int>(task.nest.axes.size());
  Workspace workspace;
  const Epilogue epilogue(task, symbols, threads, workspace);
  const View input = View::of(task.inputs[0], symbols).move_axis(Epilogue::column_axis(task), -1).broadcastable(rank);
  std::vector<InPlacePhase> phases;
  auto panels = packed.begin();
  for (const Ints& phase : phases_of(task)) {
    const std::vector<RowAxis> axes = row_axes(task, phase, epilogue.shape(), symbols);
    if (std::ranges::all_of(axes, [](const RowAxis& axis) { return axis.extent > 0; }))
      phases.emplace_back(input, axes, *panels, limit, workspace);
    ++panels;
  }
  return {workspace.bytes(), [=](const Launch& launch) {
            for (const InPlacePhase& phase : phases) phase.run(epilogue, launch, thread_share(launch.threads, limit));
            epilogue.complete(launch);
          }};
}

}  // namespace

bool suits_integer(const Task& task) {
  const bool multiplies_codes = task.anchor && is_quantised(task.operand_type) && is_integer(task.operand_type) &&
                                task.inputs[0].dtype == task.operand_type && task.inputs[1].dtype == DType::i8;
  const auto anchor = std::ranges::find(task.nest.code, Opcode::anchor, &Instruction::opcode);
  if (!multiplies_codes || anchor == task.nest.code.end() || anchor->dtype != DType::f32) return false;
  const auto* conv = std::get_if<op::Conv>(&*task.anchor);
  if (!conv || conv->groups == 1) return suits_direct(task);
  return !conv->transposed && has_fixed_weights(task) && task.nest.axes.size() <= RowCoords().size();
}

bool suits_image(const Task& task) {
  const auto* conv = std::get_if<op::Conv>(&*task.anchor);
  const DType stored = task.inputs[0].dtype;
  return conv && !conv->transposed && suits_direct(task) && task.inputs[1].shape[1].offset() <= kImageChannels &&
         (stored == DType::f32 || stored == DType::u8 || stored == DType::i8);
}

Binder load_in_place(const Task& task, Constants constants) {
  std::vector<WordPanels> packed;
  for (const Ints& phase : phases_of(task)) packed.emplace_back(task, phase, constants[1]);
  return [&task, packed = std::move(packed)](const Bindings& symbols, int threads) {
    return bind_in_place(task, packed, symbols, threads);
  };
}

}  // namespace ingot::cpu
