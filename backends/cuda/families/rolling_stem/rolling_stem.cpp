// The family of rolling_stem.cuh.
#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "cuda/families/patches/patching.h"
#include "cuda/family/own_kernel.h"
#include "cuda/hopper/text.h"
#include "cuda/hopper/workload.h"

namespace ingot::cuda {
namespace {

constexpr int kColumns = 64, kRun = 2, kRowBytes = 32, kMostEntries = 128;

struct Rolling {
  int width = 112;  ///< Of a strip, in the convolution's pixels.
  int groups = 2;   ///< Warpgroups in a block.
  INGOT_FIELDS("rolling_stem", width, groups)
};

struct Strips : PatchPlan {
  Strips(const Task& task, const Rolling& r) : PatchPlan(task, {r.width, 1, kColumns, r.groups}, true) {}

  std::int64_t turn_rows() const { return 2 * source().strides()[0]; }
  /// The turns that bring in the rows of a strip's first line.
  std::int64_t lead_turns() const { return divide_up(source().taps()[0], turn_rows()); }
  /// One warp may bring in a turn's rows while another still multiplies those of the turn before.
  std::int64_t ring_rows() const {
    return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(source().taps()[0] + turn_rows() * 3 / 2));
  }
  Expr pooled(int axis) const { return task.outputs[0].shape[2 + axis]; }
  Expr strips() const { return max(ceil_div(pooled(1) - pooling.pads[1], patching.width / 2 - 1), 1); }
  Expr turns() const { return product.images * strips() * (pooled(0) + lead_turns()); }
  std::int64_t block_bytes() const {
    const std::int64_t staged = patching.width / 2 * kColumns * size_of(product.result) * 5 / 4;
    return 1024 + patching.groups * (ring_rows() * kMostEntries * 16 + 2 * staged);
  }

  bool can_run(const Target& target) const {
    const std::int64_t registers = 4 * steps() + patching.width * 3 / 4 + 2 * source().channels() * turn_rows() + 24;
    return !is_precise() && stem_entries_across() <= kMostEntries && registers <= patching.registers() &&
           block_bytes() <= target.shared_bytes;
  }

  double microseconds(const Bindings& typical, const Target& target) const {
    const double each = std::ceil(static_cast<double>(turns().evaluate(typical) * column_tiles()) /
                                  (target.processors * patching.groups));
    // In cycles, for one turn of one group. Groups fill each other's waits.
    const double multiply = static_cast<double>(steps()) * patching.width, rest = 1000 + 7.0 * patching.width;
    const double turn = std::max(patching.groups * multiply, multiply + rest + 300 * (patching.groups - 1));
    const double cycles = (each + 0.5) * turn + 1200.0 * static_cast<double>(lead_turns() + 1);
    return 0.8 + blend(cycles / kCyclesPerMicrosecond, memory_microseconds(cost_of(task, typical).bytes));
  }
};

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  const std::optional<Product> product = as_product(task, target);
  if (!product || !is_stem(*product) || product->columns % kColumns != 0 || size_of(product->result) > 2) return {};
  const std::optional<Pooling> pooling = Pooling::of(task, *product);
  if (!pooling || pooling->size != 3 || pooling->stride != 2 || std::ranges::max(pooling->pads) > 1 ||
      task.keeps_first_result()) {
    return {};
  }
  std::vector<Candidate> all;
  for (const int width : {48, 64, 80, 96, 112}) {
    for (const int groups : {2, 3, 4}) {
      const Rolling rolling{width, groups};
      const Strips strips(task, rolling);
      if (strips.can_run(target)) all.push_back({to_tactic(rolling), strips.microseconds(typical, target)});
    }
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const auto rolling = from_tactic<Rolling>(tactic);
  const Strips strips(task, rolling);
  const Product& product = strips.product;
  const bool fit = strips.pooling.pads[1] == 1 && product.width == rolling.width && strips.strips() == 1;
  const std::string members = print_ints({{"kSteps", strips.steps()},
                                          {"kStripWidth", rolling.width},
                                          {"kGroups", rolling.groups},
                                          {"kLeadTurns", strips.lead_turns()},
                                          {"kRingRows", strips.ring_rows()},
                                          {"kStripsFit", fit}}) +
                              strips.print_image() +
                              print_extents({{"strips", strips.strips()}, {"pooled_height", strips.pooled(0)}});
  const Wgmma mma{.name = "mma",
                  .dtype = product.dtype,
                  .columns = rolling.width,
                  .left_in_registers = true,
                  .weights_are_left = true};
  return print_shape(task, product, kColumns, product.columns, kRun, kRowBytes, std::array{strips.channels()}) +
         print_mma(mma, kRun) + strips.pooling.print(task, product, {3, rolling.width}) + indented(members) +
         fmt::format(R"(}};

#include "rolling_stem.cuh"

extern "C" __global__ __launch_bounds__({}, 1) void convolve(const __grid_constant__ Arguments a, const char* weights) {{
  RollingStem<Settings, Epilogue>{{a}}.run(weights);
}}
)",
                     128 * rolling.groups);
}

class RollingKernel final : public OwnKernel {
 public:
  explicit RollingKernel(const Loading& loading)
      : RollingKernel(loading, {loading.task, from_tactic<Rolling>(loading.tactic)}) {}

  std::span<const std::byte> weights() const override { return weights_.bytes(); }
  bool packs(int input) const override { return input == 1; }

 private:
  RollingKernel(const Loading& loading, const Strips& strips)
      : OwnKernel(loading),
        function_(function("convolve")),
        grid_{{1, static_cast<unsigned>(strips.column_tiles()), 1},
              128U * strips.patching.groups,
              static_cast<unsigned>(strips.block_bytes())},
        most_blocks_(std::max<std::int64_t>(loading.gpu->target().processors / strips.column_tiles(), 1)),
        turns_(formula(strips.turns())),
        weights_(loading, strips.product, std::array{strips.taps()}, kColumns, kRun, kRowBytes) {}

  void run(const Queue& queue) const override {
    Grid grid = grid_;
    grid.blocks[0] = std::min(rows_within_limit(queue.sizes[turns_]), most_blocks_);
    if (grid.blocks[0] > 0) queue.add(function_, grid, weights_.bytes().data());
  }

  Function function_;
  Grid grid_;
  std::int64_t most_blocks_;
  Formula turns_;
  PackedWeights weights_;
};

}  // namespace

extern const Family kRollingStem{Rolling::kName, candidates, source, load_as<RollingKernel>, true};

}  // namespace ingot::cuda
