// The family of wgmma_attention.cuh.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "cuda/attention/problem.h"
#include "cuda/emit/body.h"
#include "cuda/emit/members.h"
#include "cuda/family/own_kernel.h"
#include "cuda/family/speeds.h"
#include "cuda/hopper/tensor_map.h"
#include "cuda/hopper/text.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kSurveyedRows = 16;  // As in mask_survey.cuh.

struct Tiling {
  std::int64_t groups;  ///< Of four warps and 64 queries.
  std::int64_t blocks;  ///< On one multiprocessor.
  std::int64_t keys;    ///< In one step.
  std::int64_t stages, query_stages;
  std::int64_t surveys;  ///< 1 if a first kernel finds the steps that the mask leaves alone or hides.
  INGOT_FIELDS("wgmma_attention", groups, blocks, keys, stages, query_stages, surveys)

  std::int64_t rows() const { return 64 * groups; }
  /// Several groups take most of the registers of one more, of which a single thread feeds them.
  std::int64_t threads() const { return groups == 1 ? 160 : 128 * (groups + 1); }
  std::int64_t registers() const {
    return groups == 1 ? std::array{248, 168, 128}[blocks - 1] : std::array{232, 160, 112}[groups - 2];
  }
};

/// What follows from a task and a tiling.
struct Layout : Tiling {
  Layout(const Task& task, const Tiling& tiling) : Tiling(tiling), problem(task) {}

  Expr items() const { return problem.batches * problem.heads * ceil_div(problem.queries, rows()); }
  Expr reaches() const {
    return surveys * (problem.bias_varies_along(0) ? problem.batches : 1) * ceil_div(problem.queries, kSurveyedRows);
  }
  /// A known length needs no work for keys past its end.
  std::int64_t last_keys() const {
    const std::int64_t count = problem.keys.constant().value_or(0);
    return count > keys && surveys == 0 && problem.sees_all_keys() ? round_up((count - 1) % keys + 1, 16) : keys;
  }
  DType factor_type() const { return problem.task.inputs[AttentionProblem::kKey].dtype; }
  /// Of each row, as in TileRing.
  int panel_bytes(int slot) const {
    return slot != AttentionProblem::kValue && is_quantised(factor_type()) && problem.depth <= 64 ? 64 : 128;
  }
  std::int64_t shared_bytes() const {
    const std::int64_t key_bytes =
                           round_up(size_of(factor_type()) * problem.depth, panel_bytes(AttentionProblem::kKey)),
                       value_bytes = 2 * round_up(problem.value_depth, 64);
    return 1024 + rows() * (query_stages * key_bytes + value_bytes) + stages * keys * (key_bytes + value_bytes);
  }
  std::int64_t spare_registers() const {
    // In a single step, the sums begin only once the scores have shrunk to weights.
    const std::int64_t sums = problem.value_depth / 2, scores = keys / 2, weights = keys / 4;
    const bool is_single = problem.keys.range().max <= keys;
    return registers() - (is_single ? std::max(scores, sums + weights) : scores + sums + weights) - 32;
  }
  bool loads_bias_early() const { return surveys == 0 && problem.bias_registers(keys) <= spare_registers(); }
  bool fits(const Target& target) const {
    constexpr std::int64_t kReservedBytes = 1024, kBarrierBytes = 256;
    // One wgmma must also fit the registers that the kernel starts with.
    return std::max(keys, problem.value_depth) / 2 + 32 <= 65536 / (blocks * threads()) &&
           spare_registers() >= problem.bias_registers(keys) / 3 &&
           blocks * (shared_bytes() + kBarrierBytes + kReservedBytes) <= target.shared_bytes + kReservedBytes;
  }

  AttentionProblem problem;
};

/// TMA sees q, k or v as images whose rows are heads, whose pixels are tokens, and whose channels are contiguous.
Source as_image(Operand operand, int slot = 0) {
  for (Shape* axes : {&operand.shape, &operand.strides}) std::rotate(axes->begin() + 1, axes->end() - 1, axes->end());
  return {slot, std::move(operand)};
}

double estimate(const Layout& layout, const Bindings& typical, const Target& target) {
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };
  const AttentionProblem& problem = layout.problem;
  const double share = layout.surveys != 0 ? 0.6 : 1, depths = typically(problem.depth + problem.value_depth);
  const double steps = share * typically(ceil_div(problem.mean_keys_seen(), layout.keys));
  const double keys = steps * typically(layout.keys) - typically(layout.keys - layout.last_keys());
  // In cycles, for one group. Groups fill each other's waits.
  const double multiplying = keys * depths / 32, weighing = keys * (problem.bias_varies_along(2) ? 8 : 5);
  const double alone = multiplying + weighing + 250 * steps + 500;
  const double items = std::ceil(typically(layout.items()) / target.processors);
  const double groups = items * typically(layout.groups),
               together = std::min(groups, typically(layout.groups * layout.blocks));
  const double working =
      groups * (std::max(multiplying, weighing) + (alone - std::max(multiplying, weighing)) / together);
  const double fetching = 2 * (keys + typically(layout.rows())) * depths / Speeds::kFetchedBytes;
  const double busy_time =
      std::max(working / Speeds::kCycles, (items - 1) * fetching) + fetching / std::max(steps, 1.0);
  const double memory_time = cost_of(problem.task, typical).bytes / speeds_of(target).memory_bytes;
  return Speeds::kLaunchMicroseconds + (items > 0 ? std::max(memory_time, busy_time) + 0.1 * busy_time : 0);
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  const auto is_loadable = [&](const Operand& operand) { return as_image(operand).is_aligned(operand.dtype); };
  if (target.architecture != 90 || !AttentionProblem::is_one(task) || task.operand_type == DType::f32 ||
      !std::ranges::all_of(std::span(task.inputs).first(3), is_loadable)) {
    return {};
  }
  const AttentionProblem problem(task);
  const std::int64_t queries = problem.queries.evaluate(typical), keys = max(problem.keys, 1).evaluate(typical);
  const bool surveys = problem.bias_varies_along(2) && !problem.bias_varies_along(1) && std::min(queries, keys) >= 256;

  std::vector<Candidate> all;
  for (const auto& [groups, blocks] : {std::pair{1, 1}, {1, 2}, {1, 3}, {2, 1}, {3, 1}, {4, 1}}) {
    if (groups > 1 && 64 * (groups - 1) >= queries) continue;
    int offered = 0;
    for (const std::int64_t most_keys : {256, 192, 128, 96, 64, 32}) {
      if (offered == 2 || (most_keys > 128 && (surveys || (most_keys > 192 && keys > most_keys)))) continue;
      const std::int64_t even_keys = round_up(divide_up(keys, divide_up(keys, most_keys)), 16);
      Layout layout(
          task, {groups, blocks, surveys || problem.horizon ? std::min(most_keys, round_up(keys, 16)) : even_keys, 2, 2,
                 surveys});
      const std::int64_t turns = divide_up(layout.items().evaluate(typical), target.processors);
      if (turns < blocks || (groups * blocks == 1 && turns > 1) || !layout.fits(target)) continue;
      // Rings are as deep as is useful. A small block starts beside the kernel before it.
      const std::int64_t steps = divide_up(keys, layout.keys);
      for (Layout deeper = layout;
           ++deeper.stages <= std::min<std::int64_t>(turns * steps, 4) && deeper.fits(target);) {
        ++layout.stages;
      }
      if (turns == 1) layout.query_stages = 1;
      const Tactic tactic = to_tactic<Tiling>(layout);
      if (std::ranges::find(all, tactic, &Candidate::tactic) != all.end()) continue;
      all.push_back({tactic, estimate(layout, typical, target)});
      ++offered;
    }
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const auto tiling = from_tactic<Tiling>(tactic);
  const Layout layout(task, tiling);
  const AttentionProblem& problem = layout.problem;
  const bool ends_short = layout.last_keys() < layout.keys;
  const auto score = [&](std::int64_t keys) {
    return print_wgmma({.name = "score", .dtype = layout.factor_type(), .columns = keys, .sums_in_fours = true});
  };
  const Wgmma mix{.name = "mix",
                  .dtype = task.operand_type,
                  .columns = problem.value_depth,
                  .left_in_registers = true,
                  .transposes_right = true,
                  .sums_in_fours = true};
  std::string text = problem.print() + print_settings(tiling) + score(layout.keys) + print_wgmma(mix);
  text += fmt::format("using Factor = {};\nusing Product = {};\n", storage_type(layout.factor_type()),
                      sum_type(layout.factor_type()));
  if (ends_short) text += score(layout.last_keys());
  const bool is_ragged = problem.keys.range().min == 0 || problem.keys % (ends_short ? 16 : layout.keys) != 0;
  text += print_ints({{"kLastKeys", layout.last_keys()}, {"kRegisters", layout.registers()}, {"kParts", 1}}) +
          print_bools({{"kKeysAreRagged", is_ragged},
                       {"kTakesTurns", tiling.groups > 1 && problem.keys.range().max > tiling.keys},
                       {"kLoadsBiasEarly", layout.loads_bias_early()},
                       {"kMaskVariesByBatch", problem.bias_varies_along(0)}}) +
          fmt::format(R"(}};

#include "wgmma_attention.cuh"

extern "C" __global__ __launch_bounds__({}, {}) void attend(const __grid_constant__ Arguments a,
                                                            const __grid_constant__ AttentionFeed feed) {{
  WgmmaAttention<Problem>::run(a, feed);
}}
)",
                      layout.threads(), layout.blocks);
  return tiling.surveys == 0 ? text : text + print_kernel("survey", 32 * kSurveyedRows, "survey_mask<Problem>");
}

/// As in wgmma_attention.cuh.
struct AttentionFeed {
  std::array<CUtensorMap, 3> operands;
  int backwards;
};

class AttentionKernel final : public OwnKernel {
 public:
  explicit AttentionKernel(const Loading& loading)
      : AttentionKernel(loading, {loading.task, from_tactic<Tiling>(loading.tactic)}) {}

 private:
  AttentionKernel(const Loading& loading, const Layout& layout)
      : OwnKernel(loading),
        attend_(function("attend")),
        survey_(layout.surveys != 0 ? function("survey") : Function()),
        items_(formula(layout.items())),
        reaches_(formula(layout.reaches())),
        keys_(formula(layout.problem.keys)),
        threads_(layout.threads()),
        shared_bytes_(layout.shared_bytes()),
        most_blocks_(layout.blocks * loading.gpu->target().processors) {
    for (const auto& [slot, rows] :
         {std::pair{0, layout.rows()}, {1, layout.keys}, {2, layout.keys}, {0, layout.keys}}) {
      forms_.push_back(TensorMapForm::patches(formulas(), as_image(loading.task.inputs[slot], slot),
                                              layout.panel_bytes(slot), {1, rows}));
    }
  }

  std::size_t workspace_bytes(const Sizes& sizes) const override { return sizes[reaches_] * 2 * sizeof(int); }

  void run(const Queue& queue) const override {
    const std::int64_t items = queue.sizes[items_], keys = queue.sizes[keys_];
    if (items == 0) return;
    if (std::max(items, keys) > INT32_MAX / 2) {
      fail(ErrorCode::unsupported, "An attention is too large for one kernel. Use smaller shapes.");
    }
    AttentionFeed feed{.backwards = queue.launch.backwards ? 1 : 0};
    for (int input = 0; input < 3; ++input) {
      // TMA cannot describe an empty tensor. The queries stand in, as keys that all lie past the end.
      feed.operands[input] =
          (input > 0 && keys == 0 ? forms_.back() : forms_[input]).encode(queue.sizes, queue.launch.buffers);
    }
    queue.add(survey_, {{grid_extent(queue.sizes[reaches_]), 1, 1}, 32 * kSurveyedRows});
    queue.add(attend_, {{grid_extent(std::min(items, most_blocks_)), 1, 1}, threads_, shared_bytes_}, feed);
  }

  Function attend_, survey_;
  Formula items_, reaches_, keys_;
  unsigned threads_, shared_bytes_;
  std::int64_t most_blocks_;
  std::vector<TensorMapForm> forms_;
};

}  // namespace

extern const Family kWgmmaAttention{Tiling::kName, candidates, source, load_as<AttentionKernel>};

}  // namespace ingot::cuda
