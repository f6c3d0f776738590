// Instantiates mma.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cuda/emit/members.h"
#include "cuda/family/plain_launches.h"
#include "cuda/family/speeds.h"
#include "cuda/product/gathering.h"

namespace ingot::cuda {
namespace {

struct Tiling {
  std::int64_t rows, columns, row_warps, column_warps;
  std::int64_t chunks;  ///< The depth of a stage, in units of 16 bytes.
  std::int64_t stages;
  INGOT_FIELDS("mma", rows, columns, row_warps, column_warps, chunks, stages)

  std::int64_t warps() const { return row_warps * column_warps; }
  std::int64_t sums_per_thread() const { return rows * columns / (32 * warps()); }
  std::int64_t stage_bytes() const { return (rows + columns) * chunks * 16; }
  std::int64_t shared_bytes() const {
    return std::max(stages * stage_bytes(), warps() * 16 * (columns / column_warps + 8) * 4);
  }
  Expr blocks(const MatrixView& view) const {
    return view.batches * ceil_div(view.rows, rows) * ceil_div(view.columns, columns);
  }
};

constexpr std::int64_t kCombiningThreads = 64;

/// All fit the 99 KiB of shared memory that every supported GPU has.
constexpr Tiling kTilings[] = {
    {256, 128, 4, 2, 4, 4}, {128, 128, 2, 2, 8, 3}, {128, 128, 2, 2, 4, 3}, {128, 128, 2, 4, 4, 3},
    {128, 64, 2, 2, 4, 4},  {128, 32, 4, 1, 4, 3},  {128, 16, 4, 1, 4, 3},  {64, 64, 2, 2, 8, 3},
    {64, 32, 2, 2, 8, 4},   {32, 32, 2, 2, 16, 4},  {16, 64, 1, 4, 16, 4},
};

bool is_exact(const Task& task) { return task.operand_type == DType::f32 && !task.tf32; }

bool can_run(const Task& task) {
  if (!task.anchor || !has_tensor_cores(task.operand_type)) return false;
  const auto* conv = std::get_if<op::Conv>(&*task.anchor);
  if (!conv) return is<op::MatMul>(*task.anchor);
  const bool is_depthwise = conv->groups > 1 && task.inputs[0].shape[1] == conv->groups;
  return !is_depthwise;
}

/// The run of a factor for any chunk of any tile, with zeros outside the product.
Run tiled_run(const Gathering& gathering, const Gathering::Term& term, bool left, const Tiling& tiling) {
  const Factor& factor = left ? term.left : term.right;
  const Expr& extent = left ? gathering.view.rows : gathering.view.columns;
  const std::int64_t width = chunk_width(gathering.task), block = left ? tiling.rows : tiling.columns;
  const auto by_chunks = [width](const Expr& size, std::int64_t step) {
    return Expr::variable(2, ceil_div(size, step) * (step / width)) * width;
  };
  const std::int64_t step = tiling.chunks * width;
  const Expr outer = factor.along_depth ? padded_variable(1, extent, block) : by_chunks(extent, block);
  const Expr depth = factor.along_depth ? by_chunks(term.depth, step) : padded_variable(1, term.depth, step);
  Run run = factor.run(gathering.view.batches == 1 ? 0 : Expr::variable(0, gathering.view.batches), outer, depth);
  run.bounds.insert(run.bounds.end(), {{outer, extent}, {depth, term.depth}});
  return run;
}

Expr steps_of(const Gathering& gathering, const Gathering::Term& term, const Tiling& tiling) {
  return ceil_div(term.depth, tiling.chunks * chunk_width(gathering.task));
}

/// Whether the output's elements are closer together along a row than down a column.
bool stores_by_row(const Gathering& gathering) {
  const Nest& nest = gathering.task.nest;
  const auto store = std::ranges::find(nest.code, Opcode::store, &Instruction::opcode);
  const Expr address = gathering.task.outputs[store->slot].address(store->at);
  const auto at_row = [&](int row) { return address.substitute(nest.axes, gathering.view.at(0, row, 0)); };
  return at_row(1) - at_row(0) != 1 || gathering.view.columns == 1;
}

/// How much longer than whole chunks each factor takes to read.
std::pair<double, double> reading_costs(const Gathering& gathering) {
  const auto cost = [&](bool left) {
    const int bytes = copy_bytes(gathering.task, tiled_run(gathering, gathering.terms[0], left, kTilings[0]));
    return bytes == 0 ? 5 : std::sqrt(16.0 / bytes);
  };
  return {cost(true), cost(false)};
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!can_run(task)) return {};
  const Gathering gathering = gathering_of(task);
  const Speeds speeds = speeds_of(target);
  const double memory_time = cost_of(task, typical).bytes / speeds.memory_bytes;
  const auto [left_cost, right_cost] = reading_costs(gathering);
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };

  std::vector<Candidate> all;
  for (const Tiling& tiling : kTilings) {
    // Exact products and slow readers need the registers that the largest tiles fill with sums.
    if (tiling.sums_per_thread() > 64 && (is_exact(task) || left_cost + right_cost > 2)) continue;
    if (tiling.chunks > 8 && left_cost + right_cost > 4) continue;
    const double rows = typically(tiling.rows), columns = typically(tiling.columns);
    const bool is_mostly_padding = (rows > 64 && rows >= 2 * typically(gathering.view.rows)) ||
                                   (columns > 32 && columns >= 2 * typically(gathering.view.columns));
    if (is_mostly_padding) continue;

    double steps = 0;
    for (const Gathering::Term& term : gathering.terms) steps += typically(steps_of(gathering, term, tiling));
    // Small tiles spend their time reading fragments from shared memory.
    const double efficiency = std::pow(typically(tiling.sums_per_thread()) / 128, 0.4);
    const double multiplying = 2 * rows * columns * typically(tiling.chunks * chunk_width(task)) / speeds.flops(task);
    const double reading = (rows * left_cost + columns * right_cost) * typically(tiling.chunks * 16);
    const double step_time = std::max(multiplying / efficiency, reading / Speeds::kFetchedBytes) + 0.02;
    const double blocks = std::max(typically(tiling.blocks(gathering.view)), 1.0);
    const auto offer = [&](double parts) {
      const double own_steps = std::ceil(steps / parts), turns = std::ceil(blocks * parts / target.processors);
      const double busy_time = turns * (own_steps * step_time + rows * columns / 20e3);
      const double waiting_time = own_steps * 0.5 / typically(tiling.stages - 1);
      const double longest = std::max({memory_time, busy_time, waiting_time});
      const double combining = parts > 1 ? 2 + parts * (0.04 + 8 * blocks * rows * columns / speeds.memory_bytes) : 0;
      all.push_back({in_parts(to_tactic(tiling), std::lround(parts)),
                     Speeds::kLaunchMicroseconds + longest + combining + 0.1 * (memory_time + busy_time)});
    };
    offer(1);
    // Parts are floats, which would round the sums of integers.
    const double parts = std::floor(std::min(2 * target.processors / blocks, steps / 8));
    if (parts >= 2 && !is_quantised(task.operand_type)) offer(parts);
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const Gathering gathering = gathering_of(task);
  const auto tiling = from_tactic<Tiling>(tactic);
  std::string terms;
  Expr steps = 0;
  for (const Gathering::Term& term : gathering.terms) {
    steps = steps + steps_of(gathering, term, tiling);
    terms += fmt::format("struct Term{} {{\n{}{}static DEVICE Index steps(const Arguments& a) {{ return {}; }}\n}};\n",
                         &term - gathering.terms.data(),
                         print_reader("Left", gathering.task, tiled_run(gathering, term, true, tiling)),
                         print_reader("Right", gathering.task, tiled_run(gathering, term, false, tiling)),
                         print(steps_of(gathering, term, tiling)));
  }
  const std::string members =
      fmt::format("using Element = {};\nusing Weight = {};\nusing Sum = {};\n", storage_type(task.operand_type),
                  storage_type(weight_type(task.operand_type)), sum_type(task.operand_type)) +
      print_settings(tiling) +
      print_bools({{"kExact", is_exact(task)},
                   {"kLeftAlongDepth", gathering.terms[0].left.along_depth},
                   {"kRightAlongDepth", gathering.terms[0].right.along_depth},
                   {"kStoresByRow", stores_by_row(gathering)}}) +
      print_ints({{"kParts", parts_of(tactic)}}) +
      print_extents({{"batches", gathering.view.batches},
                     {"rows", gathering.view.rows},
                     {"columns", gathering.view.columns},
                     {"steps", steps}}) +
      terms;
  return print_arguments(gathering.task) + print_epilogue(gathering.task, gathering.view, 8) +
         fmt::format(R"(
#include "mma.cuh"

struct Problem {{
{}}};

extern "C" __global__ __launch_bounds__({}) void run(const __grid_constant__ Arguments a) {{
  extern __shared__ __align__(1024) u8 shared[];
  Product<Problem, Epilogue>(a, shared).run();
}}
)",
                     members, 32 * tiling.warps()) +
         (parts_of(tactic) > 1 ? print_kernel("combine", kCombiningThreads, "Product<Problem, Epilogue>::combine_parts")
                               : "");
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const Gathering gathering = gathering_of(loading.task);
  const auto tiling = from_tactic<Tiling>(loading.tactic);
  const MatrixView& view = gathering.view;
  const std::int64_t parts = parts_of(loading.tactic);
  PlainLaunches step{{{tiling.blocks(view), 32 * tiling.warps(), tiling.shared_bytes(), parts}}, gathering.packings};
  if (parts > 1) {
    const Expr runs = view.batches * view.rows * ceil_div(view.columns, 8);
    step.launches.push_back(
        {.blocks = ceil_div(runs, kCombiningThreads), .threads = kCombiningThreads, .function = "combine"});
    step.workspace_bytes = parts * runs * 8 * 4;
  }
  return load_plain(loading, gathering.task, step);
}

}  // namespace

extern const Family kMma{
    .name = Tiling::kName, .candidates = candidates, .source = source, .load = load, .yields_to = "wgmma"};

}  // namespace ingot::cuda
