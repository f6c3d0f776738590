// The family of mma_sparse.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cuda/emit/members.h"
#include "cuda/families/mma/layout.h"
#include "cuda/families/sparse/sparse_weights.h"
#include "cuda/family/neighbours.h"
#include "cuda/family/own_kernel.h"
#include "cuda/family/speeds.h"
#include "plan/sparse_layers.h"

namespace ingot::cuda {
namespace {

struct MmaSparseTiling {
  std::int64_t rows;
  std::int64_t bands, groups;  ///< Of four warps, down and across.
  std::int64_t stages;
  INGOT_FIELDS("mma_sparse", rows, bands, groups, stages)

  std::int64_t columns() const { return groups * kSparseBlockColumns; }
  std::int64_t threads() const { return 128 * bands * groups; }
  std::int64_t stage_bytes(DType dtype) const {
    return rows * kSparseRowBytes + columns() * sparse_column_bytes(dtype);
  }
  Expr tiles(const Product& product) const {
    return ceil_div(product.view.rows, rows) * divide_up(product.columns, columns());
  }
  std::int64_t residents(DType dtype, const Target& target) const {
    constexpr std::int64_t kRegistersBesideSums = 96;
    return resident_blocks(target, threads(), rows / bands + kRegistersBesideSums, stages * stage_bytes(dtype));
  }
  /// The one with which mma.cuh would gather the same activations.
  MmaTiling gathering() const { return {rows, columns(), bands, 4 * groups, kSparseRowBytes / 16, stages}; }
};

/// The first two need more shared memory than most GPUs have.
constexpr MmaSparseTiling kMmaSparseTilings[] = {{128, 1, 2, 4}, {128, 1, 1, 3}, {128, 1, 2, 2}, {96, 1, 2, 3},
                                                 {256, 2, 1, 2}, {128, 2, 1, 3}, {96, 1, 1, 2},  {64, 1, 1, 2},
                                                 {64, 2, 1, 4},  {32, 1, 1, 3}};

/// Whether mma.cuh's readers walk the depth in the steps in which the weights are packed.
bool gathers_in_steps(const MmaProblem& problem, const Product& product) {
  const auto has_whole_steps = [&](const Source& source) {
    const bool has_one_tap = source.taps_z() == 1 && source.taps() == Yx{1, 1};
    return has_one_tap || product.bytes_of(source.channels()) % kSparseRowBytes == 0;
  };
  return problem.gathering.view.batches == 1 && problem.gathering.terms[0].left.along_depth && problem.left_cost == 1 &&
         std::ranges::all_of(product.sources, has_whole_steps);
}

/// On the scale of MmaLayout's.
double busy_microseconds(const MmaSparseTiling& t, const Task& task, const Product& product, const Bindings& typical,
                         const Target& target) {
  constexpr double kGain = 1.6, kSharedBytes = 128 * Speeds::kCycles, kLatency = 0.7;
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };
  const Speeds speeds = speeds_of(target);
  const double turns = std::ceil(std::max(typically(t.tiles(product)), 1.0) / target.processors);
  const double together = std::min(turns, typically(t.residents(product.dtype, target)));

  const double elements = typically(t.rows * t.columns()), copied = typically(t.stage_bytes(product.dtype));
  const double depth = kSparseRowBytes / static_cast<double>(size_of(product.dtype));
  const double multiplying = 2 * elements * depth / (1.2 * kGain * speeds.flops(task));
  const double sharing = (copied + typically(t.groups * (4 * t.rows + 64 * t.bands) * kSparseRowBytes)) / kSharedBytes;
  const double fetching = copied / speeds.fetched_bytes, longest = std::max({multiplying, sharing, fetching});
  const double crowd = together * typically(t.threads()) / 128;
  const double step = longest + (multiplying + sharing + fetching - longest) * 0.4 / crowd + 0.04 / together;
  const double waiting = kLatency / typically(t.stages - 1) / together;
  return 1.1 * turns *
         (typically(sparse_steps(product)) * std::max(step, waiting) + elements / 20e3 + kLatency / together);
}

std::vector<Candidate> mma_sparse_candidates(const Task& task, const Bindings& typical, const Target& target) {
  const bool is_its_gpu = target.architecture >= 80 && target.architecture != 90;
  if (!is_its_gpu || !has_sparse_weights(task) || !MmaProblem::is_one(task)) return {};
  const std::optional<Product> product = planar_product(task);
  if (!product || product->dtype == DType::f32 || product->dtype == DType::f8e4m3 ||
      !gathers_in_steps(MmaProblem(task, target), *product)) {
    return {};
  }
  const double memory_time = speeds_of(target).moving_microseconds(cost_of(task, typical).bytes);
  std::vector<Candidate> all;
  for (const MmaSparseTiling& tiling : kMmaSparseTilings) {
    if (tiling.residents(product->dtype, target) == 0 || (tiling.groups > 1 && product->columns <= kSparseBlockColumns))
      continue;
    const double busy = busy_microseconds(tiling, task.main(), *product, typical, target);
    all.push_back({to_tactic(tiling),
                   Speeds::kLaunchMicroseconds + std::max(busy, memory_time) + 0.5 * std::min(busy, memory_time)});
  }
  return all;
}

std::string mma_sparse_source(const Task& task, const Tactic& tactic, const Target& target) {
  const auto t = from_tactic<MmaSparseTiling>(tactic);
  const Product product = product_of(task);
  const MmaProblem problem(task, target);
  const auto reader = [&](std::string_view name, const Gathering::Term& term) {
    return print_reader(name, problem.gathering.task, problem.tiled_run(term, true, t.gathering()));
  };
  const std::string members =
      fmt::format("using Element = {};\nusing Sum = {};\n", storage_type(product.dtype), sum_type(product.dtype)) +
      print_settings(t) +
      print_ints({{"kColumns", product.columns},
                  {"kSteps", sparse_steps(product)},
                  {"kMainSteps", steps_of(product.sources[0], kSparseRowBytes)}}) +
      print_ints({{"kThreads", t.threads()}, {"kChunks", t.gathering().chunks}, {"kRowTableBytes", kRowTableBytes}}) +
      print_bools({{"kRowsFit", product.view.rows % t.rows == 0},
                   {"kTapsOverlap", problem.taps_overlap},
                   {"kFinishesInRegisters", true},
                   {"kMakesMoments", task.is_pair()}}) +
      print_extents({{"rows", product.view.rows}}) + reader("Main", problem.gathering.terms.front()) +
      reader("Shortcut", problem.gathering.terms.back());
  return print_arguments(task) + print_epilogue(task.is_pair() ? part_of(task, 0) : task, product.view, kSparseRun) +
         fmt::format(R"(
#include "mma_sparse.cuh"

struct Problem {{
{}}};

extern "C" __global__ __launch_bounds__({}, {}) void run(const __grid_constant__ Arguments a, const u8* weights,
                                                         const Neighbours neighbours) {{
  extern __shared__ __align__(1024) u8 shared[];
  const u32 tile = neighbours.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  MmaSparse<Problem, Epilogue>(a, shared, weights, tile).run(neighbours);
}}
)",
                     members, t.threads(), t.residents(product.dtype, target));
}

class MmaSparseKernel final : public OwnKernel {
 public:
  explicit MmaSparseKernel(const Loading& loading)
      : OwnKernel(loading),
        function_(function("run")),
        product_(product_of(loading.task)),
        weights_(loading, product_),
        most_upcoming_(loading.gpu->target().cache_bytes / 4) {
    const auto tiling = from_tactic<MmaSparseTiling>(loading.tactic);
    tiles_ = formula(tiling.tiles(product_));
    grid_ = {.threads = static_cast<unsigned>(tiling.threads()),
             .shared_bytes = static_cast<unsigned>(tiling.stages * tiling.stage_bytes(product_.dtype))};
  }

  std::span<const std::byte> weights() const override { return weights_.bytes(); }
  bool packs(int input) const override { return product_.has_weights_in(input); }

 private:
  void run(const Queue& queue) const override {
    if (queue.sizes[tiles_] == 0) return;
    Grid grid = grid_;
    grid.blocks[0] = grid_extent(queue.sizes[tiles_]);
    queue.add(function_, grid, weights_.bytes().data(), Neighbours(queue.launch, most_upcoming_));
  }

  Function function_;
  Product product_;
  SparseWeights weights_;
  std::size_t most_upcoming_;
  Formula tiles_{};
  Grid grid_;
};

}  // namespace

extern const Family kMmaSparse{MmaSparseTiling::kName, mma_sparse_candidates, mma_sparse_source,
                               load_as<MmaSparseKernel>, true};

}  // namespace ingot::cuda
