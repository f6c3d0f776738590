// The family of recurrent.cuh.
#include <fmt/format.h>

#include <algorithm>

#include "base/rounding.h"
#include "cuda/emit/body.h"
#include "cuda/emit/members.h"
#include "cuda/family/own_kernel.h"
#include "cuda/family/speeds.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kThreads = 256;

struct Holding {
  std::int64_t warps;
  std::int64_t tiles;  ///< Of 8 items, that a block advances together. With none, each step is a launch.
  INGOT_FIELDS("recurrent", warps, tiles)
};

struct Layer {
  explicit Layer(const Task& task)
      : op(*task.runs<op::Recurrent>()),
        steps(task.outputs[0].shape[0]),
        batch(task.outputs[0].shape[1]),
        ways(task.outputs[0].shape[2].offset()),
        hidden(task.outputs[0].shape[3].offset()),
        slices(round_up(hidden, 16) * static_cast<std::int64_t>(size_of(task.operand_type)) / 32) {}

  /// For each group of tiles.
  std::int64_t blocks() const { return ways * divide_up(hidden, 16); }
  Expr groups(const Holding& holding) const { return ceil_div(batch, 8 * holding.tiles); }
  std::int64_t shared_bytes(const Holding& holding) const {
    return 2 * holding.warps * holding.tiles * op.gates() * 8 * 20 * 4;
  }

  op::Recurrent op;
  Expr steps, batch;
  std::int64_t ways, hidden, slices;
};

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!task.runs<op::Recurrent>()) return {};
  const Layer layer(task);
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(max(expr, 1).evaluate(typical)); };
  const double steps = typically(layer.steps),
               terms = typically(layer.batch * layer.ways * layer.op.gates() * layer.hidden * layer.hidden);
  std::vector<Candidate> all{{to_tactic(Holding{kThreads / 32, 0}), steps * (4 + terms / 1e4 / target.processors)}};
  const bool rounds =
      task.operand_type == DType::f32 ? task.tf32 && !is_turing(target) : is_plain_float(task.operand_type);
  if (!rounds || layer.blocks() > target.processors) return all;
  for (const std::int64_t warps : {4, 8, 16}) {
    const std::int64_t own_slices = divide_up(layer.slices, warps);
    const std::int64_t registers = own_slices * (4 * layer.op.gates() + 2) + 56;
    if (registers > std::min<std::int64_t>(2048 / warps, 255) || (warps > 4 && layer.slices <= warps / 2)) continue;
    for (const std::int64_t tiles : {1, 2, 4}) {
      const Holding holding{warps, tiles};
      if (layer.shared_bytes(holding) > target.shared_bytes ||
          (tiles > 1 && typically(layer.batch) <= typically(4 * tiles)))
        continue;
      const double turns = typically(ceil_div(layer.groups(holding), target.processors / layer.blocks()));
      all.push_back({to_tactic(holding),
                     6 + turns * steps * (0.7 + typically(tiles) * (0.5 + 0.02 * typically(own_slices + warps)))});
    }
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const Layer layer(task);
  const auto holding = from_tactic<Holding>(tactic);
  const std::string members =
      fmt::format("using Real = {};\nusing Element = {};\n", sum_type(task.outputs[0].dtype),
                  storage_type(task.operand_type)) +
      print_settings(holding) +
      print_ints({{"kWays", layer.ways}, {"kHidden", layer.hidden}, {"kGates", layer.op.gates()}}) +
      print_bools({{"kIsReverse", layer.op.reverse}, {"kIsRelu", layer.op.cell == op::Recurrent::Cell::relu}}) +
      print_extents({{"steps", layer.steps}, {"batch", layer.batch}}) +
      fmt::format(
          "static DEVICE i64 length(const Arguments& a, Index item) {{ return {}; }}\n"
          "static DEVICE Real sigmoid(Real x) {{ return {}::sigmoid(x); }}\n",
          task.inputs.size() > op::Recurrent::kLengths ? "a.in4[item]" : "steps(a)",
          holding.tiles > 0 ? "rough" : "fn");
  const std::string text = fmt::format("{}#include \"recurrent.cuh\"\n\nstruct Problem {{\n{}}};\n",
                                       print_arguments(task), indented(members));
  if (holding.tiles == 0) return text + print_kernel("run", kThreads, "take_one_step<Problem>", "i64");
  return text + print_kernel("clear", kThreads, "Recurrence<Problem>::clear") +
         print_kernel("run", 32 * holding.warps, "Recurrence<Problem>::run");
}

class StepwiseKernel final : public OwnKernel {
 public:
  StepwiseKernel(const Loading& loading, const Layer& layer)
      : OwnKernel(loading),
        function_(function("run")),
        steps_(formula(max(layer.steps, 1))),
        units_(formula(layer.ways * layer.batch * layer.hidden)) {}

 private:
  std::size_t workspace_bytes(const Sizes& sizes) const override { return 4 * sizes[units_] * sizeof(double); }

  void run(const Queue& queue) const override {
    const Grid grid{{grid_extent(divide_up(queue.sizes[units_], kThreads / 32)), 1, 1}, kThreads};
    for (std::int64_t count = 0; count < queue.sizes[steps_]; ++count) queue.add(function_, grid, count);
  }

  Function function_;
  Formula steps_, units_;
};

class HoldingKernel final : public OwnKernel {
 public:
  HoldingKernel(const Loading& loading, const Layer& layer, const Holding& holding)
      : OwnKernel(loading),
        clear_(function("clear")),
        function_(function("run")),
        bytes_(formula(layer.steps * layer.ways * layer.groups(holding) * holding.tiles * layer.slices * 256)),
        grid_{.blocks = {grid_extent(layer.blocks() / layer.ways), grid_extent(layer.ways), 1},
              .threads = static_cast<unsigned>(32 * holding.warps),
              .shared_bytes = static_cast<unsigned>(layer.shared_bytes(holding)),
              .is_cooperative = true} {
    groups_ = formula(
        min(layer.groups(holding), std::max<std::int64_t>(function_.resident_blocks(grid_) / layer.blocks(), 1)));
  }

 private:
  std::size_t workspace_bytes(const Sizes& sizes) const override { return sizes[bytes_]; }

  void run(const Queue& queue) const override {
    queue.add(clear_, {{grid_extent(divide_up(queue.sizes[bytes_], 16 * kThreads)), 1, 1}, kThreads});
    Grid grid = grid_;
    grid.blocks[2] = queue.sizes[groups_];
    queue.add(function_, grid);
  }

  Function clear_, function_;
  Formula bytes_, groups_;
  Grid grid_;
};

std::unique_ptr<Kernel> load(const Loading& loading) {
  const auto holding = from_tactic<Holding>(loading.tactic);
  if (holding.tiles == 0) return std::make_unique<StepwiseKernel>(loading, Layer(loading.task));
  return std::make_unique<HoldingKernel>(loading, Layer(loading.task), holding);
}

}  // namespace

extern const Family kRecurrent{Holding::kName, candidates, source, load};

}  // namespace ingot::cuda
