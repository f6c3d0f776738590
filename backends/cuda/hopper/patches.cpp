// The families of kernels/halo_conv.cuh and kernels/stem_conv.cuh, which work on rectangles of an image.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cuda/device/gpu.h"
#include "cuda/hopper/tensor_map.h"
#include "cuda/hopper/weights.h"
#include "cuda/tactics/family.h"

namespace ingot::cuda {
namespace {

struct Patching {
  int width = 8, height = 8;  ///< Of a patch, in output pixels.
  int columns = 64;
  int groups = 4;  ///< Warpgroups in a block.
  int stages = 1;  ///< For each of them.
  INGOT_FIELDS("patching", width, height, columns, groups, stages)

  int registers() const { return std::min(248, 512 / groups / 8 * 8); }
  int sums() const { return height / 8 * columns / 2; }
};

/// What follows from a product and a patching, for either kernel.
class PatchPlan {
 public:
  PatchPlan(const Product& product, const Patching& patching, bool is_stem)
      : product_(product), source_(product.sources[0]), patching_(patching), is_stem_(is_stem) {}

  /// The channels that one tile reads. A grouped convolution is multiplied in blocks along the diagonal.
  std::int64_t channels() const { return product_.groups > 1 ? patching_.columns : source_.channels; }
  int row_bytes() const { return is_stem_ ? 32 : row_bytes_for(channels()); }
  std::int64_t stem_row_steps() const { return (source_.taps[1] + 3) / 4; }
  std::int64_t steps() const {
    return source_.taps[0] * (is_stem_ ? stem_row_steps() : source_.taps[1] * steps_for(channels(), row_bytes()));
  }
  Yx halo_size() const {
    return {patching_.height + (source_.taps[0] - 1) * source_.dilations[0],
            patching_.width + (source_.taps[1] - 1) * source_.dilations[1]};
  }
  std::int64_t stem_trips() const {
    const std::int64_t across = patching_.width + (2 * stem_row_steps() - 1) * (2 / source_.strides[1]);
    return (across * ((patching_.height - 1) * source_.strides[0] + source_.taps[0]) + 127) / 128;
  }
  std::int64_t stage_bytes() const {
    if (is_stem_) return stem_trips() * 128 * 16;
    return (halo_size()[0] * halo_size()[1] * row_bytes() + 1023) / 1024 * 1024 * steps_for(channels(), row_bytes());
  }
  std::int64_t weight_bytes() const { return steps() * patching_.columns * row_bytes(); }
  std::int64_t shared_bytes() const {
    return 1024 + weight_bytes() + stage_bytes() * patching_.groups * patching_.stages;
  }
  std::int64_t column_tiles() const { return (product_.columns + patching_.columns - 1) / patching_.columns; }
  Expr patches() const {
    return product_.images * ceil_div(product_.height, patching_.height) * ceil_div(product_.width, patching_.width);
  }

  double estimate_microseconds(const Task& task, const Bindings& typical, const Target& target) const {
    const double blocks = std::max<double>(1, static_cast<double>(target.processors / column_tiles()));
    const double turns = std::ceil(static_cast<double>(patches().evaluate(typical)) / blocks) *
                         std::ceil(blocks * static_cast<double>(column_tiles()) / target.processors);
    const double slabs = patching_.width * patching_.height / 64.0;
    const double multiply = slabs * static_cast<double>(steps()) * (row_bytes() / 32.0) *
                            std::max(patching_.columns / 2.0, 16 + patching_.columns / 4.0);
    const double rest = 1200 + static_cast<double>(stage_bytes()) / 40 + slabs * patching_.columns * 6;
    const double overlap = std::min<double>(turns, patching_.groups) * (patching_.stages > 1 ? 1.3 : 1);
    const double cycles =
        turns * std::max(1.1 * multiply + static_cast<double>(stage_bytes()) / 128, (multiply + rest) / overlap) + rest;
    return 2 + static_cast<double>(weight_bytes()) / 2e5 +
           std::cbrt(std::pow(cycles / 1700, 3) + std::pow(cost_of(task, typical).bytes / 3e6, 3));
  }

 private:
  const Product& product_;
  const Source& source_;
  Patching patching_;
  bool is_stem_;
};

std::vector<Candidate> halo_candidates(const Task& task, const Bindings& typical, const Target& target) {
  const std::optional<Product> product = as_product(task, target);
  if (!product || product->sources.size() > 1) return {};
  const Source& source = product->sources[0];
  if (!source.is_aligned(product->dtype) || source.strides != Yx{1, 1} || source.taps == Yx{1, 1}) return {};

  std::vector<Candidate> all;
  for (const int columns : {32, 64, 128}) {
    const bool is_diagonal = source.channels == product->columns && columns % (source.channels / product->groups) == 0;
    if (columns >= 2 * product->columns && columns > 32) continue;
    if (product->groups > 1 && !is_diagonal) continue;
    for (const auto& [height, groups] :
         {std::pair{8, 2}, {8, 3}, {8, 4}, {16, 2}, {16, 3}, {16, 4}, {32, 3}, {32, 4}}) {
      for (const int stages : {3, 2, 1}) {
        const Patching patching{8, height, columns, groups, stages};
        const PatchPlan plan(*product, patching, false);
        if (plan.shared_bytes() + 256 > target.shared_bytes || patching.sums() + 48 > patching.registers() ||
            std::ranges::max(plan.halo_size()) > 256) {
          continue;
        }
        all.push_back({to_tactic("halo", patching), plan.estimate_microseconds(task, typical, target)});
        break;
      }
    }
  }
  return all;
}

std::vector<Candidate> stem_candidates(const Task& task, const Bindings& typical, const Target& target) {
  const std::optional<Product> product = as_product(task, target);
  if (!product || product->sources.size() > 1 || product->groups > 1 || !is<op::Conv>(*task.anchor)) return {};
  const Source& source = product->sources[0];
  if (source.channels > 4 || source.strides[1] > 2 || source.dilations != Yx{1, 1}) return {};

  std::vector<Candidate> all;
  const int columns = product->columns <= 32 ? 32 : 64;
  for (const auto& [width, height] : {std::pair{8, 8}, {16, 8}, {32, 8}, {16, 16}, {32, 16}}) {
    for (const int groups : {3, 4, 6}) {
      const Patching patching{width, height, columns, groups};
      const PatchPlan plan(*product, patching, true);
      const std::int64_t registers = patching.sums() + 2 * source.channels * plan.stem_trips() + 36;
      if (plan.shared_bytes() + 256 > target.shared_bytes || registers > patching.registers()) continue;
      all.push_back({to_tactic("stem", patching), plan.estimate_microseconds(task, typical, target)});
    }
  }
  return all;
}

std::string print_pixel(const Source& source) {
  const Operand& x = source.x;
  const Coords at{Expr::variable(0, x.shape[0]), Expr::variable(1, x.shape[1]), Expr::variable(2, x.shape[2]),
                  Expr::variable(3, x.shape[3])};
  return fmt::format(
      "  static DEVICE float pixel(const Arguments& a, Index i0, Index i1, Index i2, Index i3) {{\n"
      "    return i1 < {} && i2 >= 0 && i2 < {} && i3 >= 0 && i3 < {} ? float(a.in0[{}]) : 0.f;\n  }}\n",
      source.channels, print(x.shape[2]), print(x.shape[3]), print(x.address(at)));
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const Product product = product_of(task);
  const auto p = from_tactic<Patching>(tactic);
  const bool is_stem = tactic.kernel == "stem";
  const PatchPlan plan(product, p, is_stem);
  return print_settings(task, product, p.columns, plan.row_bytes(), std::array{plan.channels()}) +
         (is_stem ? print_pixel(product.sources[0]) : "") +
         fmt::format(
             R"(  static constexpr int kSteps = {1}, kPatchWidth = {2}, kPatchHeight = {3}, kGroups = {4}, kStages = {5};
  static constexpr int kRegisters = {6}, kPatchesFit = {7:d}, kIsDiagonal = {8:d};
}};

#include "{0}_conv.cuh"

extern "C" __global__ __launch_bounds__(128 * {4}, 1) void convolve(const __grid_constant__ Arguments a,
                                                                 const __grid_constant__ PatchFeed feed) {{
  {0}_conv<Settings, Epilogue>(a, feed);
}}
)",
             tactic.kernel, plan.steps(), p.width, p.height, p.groups, p.stages, p.registers(),
             product.width % p.width == 0 && product.height % p.height == 0, product.groups > 1);
}

/// As in kernels/patches.cuh.
struct PatchFeed {
  CUtensorMap source;
  const void* weights;
  Neighbours neighbours;
};

class PatchKernel final : public Kernel {
 public:
  explicit PatchKernel(const Loading& loading)
      : module_(loading.module),
        function_(module_->function("convolve")),
        task_(loading.task),
        product_(product_of(task_)),
        patching_(from_tactic<Patching>(loading.tactic)),
        is_stem_(loading.tactic.kernel == "stem"),
        plan_(product_, patching_, is_stem_),
        processors_(loading.gpu->target().processors),
        weights_(loading, product_, std::array{taps()}, patching_.columns, plan_.row_bytes()) {}

  std::span<const std::byte> weights() const override { return weights_.bytes(); }
  bool packs(int input) const override { return input == 1; }

  BoundKernel bind(const Bindings& symbols, int /*threads*/) const override {
    const std::int64_t patches = plan_.patches().evaluate(symbols), tiles = plan_.column_tiles();
    if (patches == 0) return {.launch = [](const Launch&) {}};
    const Grid grid{{static_cast<unsigned>(tiles * std::clamp<std::int64_t>(processors_ / tiles, 1, patches)), 1, 1},
                    static_cast<unsigned>(128 * patching_.groups),
                    static_cast<unsigned>(plan_.shared_bytes())};
    return {.launch = [this, grid, symbols, arguments = Arguments(task_, symbols)](const Launch& launch) mutable {
      PatchFeed feed{.weights = weights_.bytes().data(), .neighbours = Neighbours(launch)};
      if (!is_stem_)
        feed.source =
            map_patches(product_.sources[0], symbols, launch.buffers[0], plan_.row_bytes(), plan_.halo_size());
      function_.launch(grid, std::array<void*, 2>{arguments.with(launch), &feed}, launch.stream);
    }};
  }

 private:
  std::vector<Tap> taps() const {
    const Source& source = product_.sources[0];
    if (!is_stem_) return taps_in_order(source, plan_.channels(), plan_.row_bytes());
    // Each row of the window in pixels of four channels, padded to whole steps.
    std::vector<Tap> taps;
    for (std::int64_t y = 0; y < source.taps[0]; ++y) {
      for (std::int64_t i = 0; i < 16 * plan_.stem_row_steps(); ++i) {
        taps.push_back({i / 4 < source.taps[1] ? i % 4 : source.channels, y, i / 4});
      }
    }
    return taps;
  }

  std::shared_ptr<const Module> module_;
  Function function_;
  Task task_;
  Product product_;
  Patching patching_;
  bool is_stem_;
  PatchPlan plan_;
  int processors_;
  PackedWeights weights_;
};

}  // namespace

const Family kHalo{"halo", halo_candidates, source, load_as<PatchKernel>};
const Family kStem{"stem", stem_candidates, source, load_as<PatchKernel>};

}  // namespace ingot::cuda
