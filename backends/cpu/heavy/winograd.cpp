// 3x3 convolution by Winograd's F(4x4, 3x3).
//
// Transformed weights are four times the size of the originals. Small ones are transformed once. Large ones are
// transformed afresh, a piece at a time, which saves the memory and is quicker than reading them from it.
#include <algorithm>

#include "cpu/heavy/epilogue.h"
#include "cpu/heavy/methods.h"
#include "cpu/heavy/panels.h"
#include "cpu/host/threads.h"
#include "cpu/simd/winograd_transforms.h"

namespace ingot::cpu {
namespace {

/// Channels are transformed and multiplied this many at a time.
constexpr std::int64_t kChunk = 64;
/// The most channels times filters for which transformed weights are kept.
constexpr std::int64_t kMostKept = 128 * 128;
/// The tiles in a block: few enough to stay in the L2 cache, or enough to repay transforming the weights.
constexpr std::int64_t kTilesIfKept = 24, kTilesIfNotKept = 108;
constexpr int kTilePixels = kWinogradOutputs * kWinogradOutputs;

/// An odd number of cache lines, so that the 36 planes fall into different cache sets.
std::int64_t plane_for(std::int64_t floats) { return round_up(floats, 16) | 16; }

class Weights {
 public:
  Weights(const View& view, const void* data)
      : channels_(view.shape[1]), panel_count_(divide_up(view.shape[0], gemm_kernels().panel)) {
    panels_.emplace(view.move_axis(0, -1), data);
    if (view.shape[0] * channels_ > kMostKept) return;
    const auto kept = allocate_floats(panel_count_ * chunks() * piece_floats());
    for (std::int64_t i = 0; i < panel_count_ * chunks(); ++i)
      piece(i / chunks(), i % chunks(), kept.get() + i * piece_floats());
    kept_ = kept;
    panels_.reset();
  }

  bool kept() const { return kept_ != nullptr; }
  std::int64_t channels() const { return channels_; }
  std::int64_t panels() const { return panel_count_; }
  std::int64_t chunks() const { return divide_up(channels_, kChunk); }
  std::int64_t chunk_channels(std::int64_t chunk = 0) const { return std::min(kChunk, channels_ - chunk * kChunk); }
  std::int64_t plane() const { return plane_; }
  std::int64_t piece_floats() const { return kWinogradPlanes * plane_; }

  /// The planes for one panel and one chunk of channels, made in `scratch` unless they are kept.
  const float* piece(std::int64_t panel, std::int64_t chunk, float* scratch) const {
    if (kept_) return kept_.get() + (panel * chunks() + chunk) * piece_floats();
    winograd_transforms().weights(panels_->at(panel, chunk * kChunk * 9), chunk_channels(chunk), scratch, plane_);
    return scratch;
  }

  /// What should be fetched while plane `index` of this piece is multiplied, if anything.
  const float* ahead(std::int64_t panel, std::int64_t chunk, int index) const {
    if (kept_) return piece(panel, chunk, nullptr) + (index + 1) * plane_;
    // The originals of the next piece follow those of this one, and are as large as nine planes.
    if (index % 4 != 0) return nullptr;
    return panels_->at(panel, (chunk * kChunk + chunk_channels(chunk)) * 9 + index / 4 * kChunk);
  }

 private:
  std::int64_t channels_, panel_count_;
  std::int64_t plane_ = plane_for(chunk_channels() * gemm_kernels().panel);
  std::optional<Panels> panels_;
  std::shared_ptr<float> kept_;
};

class Convolution {
 public:
  Convolution(const Task& task, const Weights& weights, const Bindings& symbols, int threads, Workspace& workspace)
      : weights_(weights),
        limit_(thread_limit(threads)),
        epilogue_(task, symbols, threads, workspace),
        source_(channels_last(task, symbols, threads, workspace)),
        pads_(evaluate(std::get<op::Conv>(*task.anchor).window.pads_before, symbols)),
        tiles_down_(divide_up(epilogue_.shape()[1], kWinogradOutputs)),
        tiles_across_(divide_up(epilogue_.shape()[2], kWinogradOutputs)),
        zeros_(weights.channels()) {
    const std::int64_t groups = divide_up(tile_count(), gemm_.tile_rows);
    groups_ = {groups, divide_up(groups, divide_up(weights.kept() ? kTilesIfKept : kTilesIfNotKept, gemm_.tile_rows))};
    whole_blocks_ = groups_.parts >= 4 * limit_ || limit_ == 1;
    input_plane_ = plane_for(block_tiles() * weights.chunk_channels());
    sums_plane_ = plane_for(block_tiles() * gemm_.panel);
    inputs_ = workspace.reserve<float>(weights.chunks() * kWinogradPlanes * input_plane_, whole_blocks_ ? limit_ : 1);
    sums_ = workspace.reserve<float>(kWinogradPlanes * sums_plane_, limit_);
    pieces_ = workspace.reserve<float>(weights.kept() ? 0 : weights.piece_floats(), limit_);
    table_ = workspace.reserve<std::int64_t>(BlockFinish::table_size(block_tiles() * kTilePixels), limit_);
  }

  void operator()(const Launch& launch) const {
    const int team = thread_share(launch.threads, limit_);
    const float* source = source_.fetch(launch);
    if (whole_blocks_) {
      for_each_item(team, groups_.parts, [&](std::int64_t index, int thread) {
        const Block block = block_at(index, inputs_.in(launch, thread));
        transform_inputs(source, block, 0, block.tiles);
        multiply(block, 0, weights_.panels(), launch, thread);
      });
    } else {
      for (std::int64_t index = 0; index < groups_.parts; ++index) {
        const Block block = block_at(index, inputs_.in(launch));
        const Split tiles{block.tiles, std::min<std::int64_t>(block.tiles, 2 * team)};
        for_each_item(team, tiles.parts,
                      [&](std::int64_t i, int) { transform_inputs(source, block, tiles.begin(i), tiles.size(i)); });
        const Split panels{weights_.panels(), std::min<std::int64_t>(weights_.panels(), 2 * team)};
        for_each_item(team, panels.parts, [&](std::int64_t i, int thread) {
          multiply(block, panels.begin(i), panels.size(i), launch, thread);
        });
      }
    }
    epilogue_.complete(launch);
  }

 private:
  /// Consecutive tiles, and their transformed inputs: [chunks, planes, tiles, channels].
  struct Block {
    std::int64_t first, tiles;
    float* inputs;
  };
  /// A tile's first result, and how much of the tile lies inside the image.
  struct Tile {
    std::int64_t image, y, x;
    int height, width;
  };

  static Source channels_last(const Task& task, const Bindings& symbols, int threads, Workspace& workspace) {
    const View view = View::of(task.inputs[0], symbols).move_axis(1, -1);
    return {0, view, view.has_dense_rows(), threads, workspace};
  }

  std::int64_t tile_count() const { return epilogue_.shape()[0] * tiles_down_ * tiles_across_; }
  std::int64_t block_tiles() const { return groups_.largest() * gemm_.tile_rows; }

  Block block_at(std::int64_t index, float* inputs) const {
    const std::int64_t first = groups_.begin(index) * gemm_.tile_rows;
    return {first, std::min(groups_.size(index) * gemm_.tile_rows, tile_count() - first), inputs};
  }

  Tile tile_at(std::int64_t index) const {
    const std::int64_t row = index / tiles_across_;
    const std::int64_t y = row % tiles_down_ * kWinogradOutputs, x = index % tiles_across_ * kWinogradOutputs;
    const auto inside = [](std::int64_t left) {
      return static_cast<int>(std::min<std::int64_t>(left, kWinogradOutputs));
    };
    return {row / tiles_down_, y, x, inside(epilogue_.shape()[1] - y), inside(epilogue_.shape()[2] - x)};
  }

  float* input_planes(const Block& block, std::int64_t chunk) const {
    return block.inputs + chunk * kWinogradPlanes * input_plane_;
  }

  void transform_inputs(const float* source, const Block& block, std::int64_t first, std::int64_t count) const {
    const View& view = source_.view();
    for (std::int64_t i = first; i < first + count; ++i) {
      const Tile tile = tile_at(block.first + i);
      const float* pixels[kWinogradPlanes];
      const float** pixel = pixels;
      for (std::int64_t y = tile.y - pads_[0]; y < tile.y - pads_[0] + kWinogradInputs; ++y) {
        for (std::int64_t x = tile.x - pads_[1]; x < tile.x - pads_[1] + kWinogradInputs; ++x) {
          const bool inside = y >= 0 && y < view.shape[1] && x >= 0 && x < view.shape[2];
          *pixel++ = inside ? source + (tile.image * view.strides[0] + y * view.strides[1] + x * view.strides[2])
                            : zeros_.data();
        }
      }
      for (std::int64_t chunk = 0; chunk < weights_.chunks(); ++chunk) {
        const std::int64_t channels = weights_.chunk_channels(chunk);
        transforms_.input(pixels, chunk * kChunk, channels, input_planes(block, chunk) + i * channels, input_plane_);
      }
    }
  }

  void multiply(const Block& block, std::int64_t first_panel, std::int64_t panels, const Launch& launch,
                int thread) const {
    BlockFinish results(epilogue_, launch, table_.in(launch, thread), block_tiles() * kTilePixels);
    for (std::int64_t i = 0; i < block.tiles; ++i) {
      const Tile tile = tile_at(block.first + i);
      for (int y = 0; y < tile.height; ++y) results.add_rows({tile.image, tile.y + y, tile.x}, tile.width);
    }
    float* sums = sums_.in(launch, thread);
    for (std::int64_t panel = first_panel; panel < first_panel + panels; ++panel) {
      for (std::int64_t chunk = 0; chunk < weights_.chunks(); ++chunk) {
        const float* piece = weights_.piece(panel, chunk, pieces_.in(launch, thread));
        const std::int64_t channels = weights_.chunk_channels(chunk);
        for (int plane = 0; plane < kWinogradPlanes; ++plane) {
          gemm_.multiply({.a = input_planes(block, chunk) + plane * input_plane_,
                          .a_stride = channels,
                          .b = piece + plane * weights_.plane(),
                          .sums = sums + plane * sums_plane_,
                          .sums_stride = gemm_.panel,
                          .rows = block.tiles,
                          .depth = channels,
                          .accumulate = chunk > 0,
                          .next_b = weights_.ahead(panel, chunk, plane)});
        }
      }
      transform_outputs(sums, block, results.finish(), panel * gemm_.panel);
    }
  }

  void transform_outputs(const float* sums, const Block& block, const Finish& finish, std::int64_t column) const {
    alignas(kBufferAlignment) float pixels[kTilePixels * kWidestPanel];
    for (std::int64_t i = 0, row = 0; i < block.tiles; ++i) {
      const Tile tile = tile_at(block.first + i);
      transforms_.output(sums + i * gemm_.panel, sums_plane_, tile.height, tile.width, pixels);
      gemm_.finish(finish, pixels, row, tile.height * tile.width, column);
      row += tile.height * tile.width;
    }
  }

  const GemmKernels& gemm_ = gemm_kernels();
  const WinogradTransforms& transforms_ = winograd_transforms();
  const Weights& weights_;
  int limit_;
  Epilogue epilogue_;
  Source source_;
  Ints pads_;
  std::int64_t tiles_down_, tiles_across_;
  std::vector<float> zeros_;  ///< A pixel of padding.
  Split groups_;              ///< Cuts groups of GemmKernels::tile_rows tiles into blocks.
  bool whole_blocks_;         ///< There are enough blocks for each thread to take its own.
  std::int64_t input_plane_, sums_plane_;
  Region<float> inputs_, sums_, pieces_;
  Region<std::int64_t> table_;
};

}  // namespace

bool suits_winograd(const Task& task) {
  const auto* conv = std::get_if<op::Conv>(&*task.anchor);
  return conv && suits_direct(task) && !conv->transposed && conv->window.size == Ints{3, 3} &&
         conv->window.strides == Ints{1, 1} && conv->window.dilations == Ints{1, 1} &&
         task.inputs[1].shape[1] % 16 == 0;
}

Binder load_winograd(const Task& task, Constants constants) {
  return [&task, weights = Weights(View::of(task.inputs[1], {}), constants[1])](const Bindings& symbols, int threads) {
    Workspace workspace;
    Convolution convolution(task, weights, symbols, threads, workspace);
    return BoundKernel{workspace.bytes(), std::move(convolution)};
  };
}

}  // namespace ingot::cpu
