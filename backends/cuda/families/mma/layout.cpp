#include "cuda/families/mma/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "cuda/emit/members.h"
#include "cuda/family/speeds.h"
#include "cuda/product/riders.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kRegistersOfProcessor = 65536, kMostRegisters = 255;

bool has_close_columns(const Gathering& gathering) {
  const Nest& nest = gathering.task.nest;
  const auto store = std::ranges::find(nest.code, Opcode::store, &Instruction::opcode);
  const Expr address = gathering.task.outputs[store->slot].address(store->at);
  const auto at_row = [&](int row) { return address.substitute(nest.axes, gathering.view.at(0, row, 0)); };
  return at_row(1) - at_row(0) != 1 || gathering.view.columns == 1;
}

}  // namespace

MmaTiling MmaTiling::of(const Tactic& tactic) {
  auto tiling = from_tactic<MmaTiling>(tactic);
  tiling.depth_warps = count_in(tactic, "depth_warps");
  tiling.taps = count_in(tactic, "taps");
  tiling.is_lean = tactic.settings.contains("lean");
  tiling.parts = parts_of(tactic);
  return tiling;
}

Tactic MmaTiling::tactic() const {
  Tactic tactic = with_count(with_count(to_tactic(*this), "depth_warps", depth_warps), "taps", taps);
  if (is_lean) tactic.settings["lean"] = 1;
  return in_parts(tactic, parts);
}

bool MmaProblem::is_one(const Task& given) {
  if (given.is_pair() && !makes_moments(given)) return false;
  const Task& task = given.is_pair() ? given.parts[0] : given;
  if (!task.anchor || !has_tensor_cores(task.operand_type)) return false;
  const auto* conv = std::get_if<op::Conv>(&*task.anchor);
  if (!conv) return is<op::MatMul>(*task.anchor);
  const bool is_depthwise = conv->groups > 1 && task.inputs[0].shape[1] == conv->groups;
  return !is_depthwise;
}

MmaProblem::MmaProblem(const Task& task, const Target& target)
    : task(task),
      target(target),
      gathering(gathering_of(task.is_pair() ? task.parts[0] : task)),
      is_exact(gathering.task.operand_type == DType::f32 && (!gathering.task.tf32 || is_turing(target))),
      stores_by_row(has_close_columns(gathering)) {
  if (const auto* conv = std::get_if<op::Conv>(&*gathering.task.anchor)) {
    const std::int64_t size = conv->window.size.back(), stride = conv->window.strides.back();
    taps_overlap = size > stride;
    row_registers = (size > 1 ? 1 : 0) + (stride > 1 ? 1 : 0);
  }
  const Task& own = gathering.task;
  for (const Operand& input : std::span(own.inputs).subspan(own.anchor_inputs)) {
    const Expr count = product(input.shape);
    const auto registers = static_cast<std::int64_t>(2 * size_of(input.dtype));
    if (input.constant && count != 1) constant_registers += registers;
    if (!input.constant && count == product(extents_of(own.nest.axes))) loaded_registers += registers;
  }
  const auto cost = [&](bool left) {
    const int bytes = copy_bytes(gathering.task, tiled_run(gathering.terms[0], left, {256, 128, 4, 2, 4, 4}));
    return bytes == 0 ? 5 : std::sqrt(16.0 / bytes);
  };
  left_cost = cost(true);
  right_cost = cost(false);
}

Run MmaProblem::tiled_run(const Gathering::Term& term, bool left, const MmaTiling& tiling) const {
  if (left && tiling.taps > 1) return haloed_run(tiling);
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

Run MmaProblem::haloed_run(const MmaTiling& tiling) const {
  const Gathering::Term& term = gathering.terms[0];
  const std::int64_t width = chunk_width(gathering.task), tap_chunks = term.halo_depth / width;
  const Expr chunk = Expr::variable(2, term.depth / (tiling.taps * width));
  const Expr depth = (chunk / tap_chunks * tiling.taps + 1) * term.halo_depth + chunk % tap_chunks * width;
  const MatrixView& view = gathering.view;
  return term.left.run(view.batches == 1 ? 0 : Expr::variable(0, view.batches), Expr::variable(1, view.rows), depth);
}

Expr MmaProblem::steps_of(const Gathering::Term& term, const MmaTiling& tiling) const {
  return ceil_div(term.depth, tiling.taps * tiling.chunks * chunk_width(gathering.task));
}

std::string MmaProblem::print(const MmaTiling& tiling) const {
  const MatrixView& view = gathering.view;
  const DType dtype = gathering.task.operand_type;
  return fmt::format("using Element = {};\nusing Weight = {};\nusing Sum = {};\n", storage_type(dtype),
                     storage_type(weight_type(dtype)), sum_type(dtype)) +
         print_settings(tiling) +
         print_ints({{"kDepthWarps", tiling.depth_warps}, {"kParts", tiling.parts}, {"kThreads", tiling.threads()}}) +
         print_bools(
             {{"kRowsFit", view.rows % tiling.rows == 0}, {"kColumnsFit", view.columns % tiling.columns == 0}}) +
         print_extents({{"batches", view.batches}, {"rows", view.rows}, {"columns", view.columns}});
}

std::string MmaProblem::print_terms(const MmaTiling& tiling) const {
  std::string terms = print_ints({{"kTerms", std::ssize(gathering.terms)}});
  for (const Gathering::Term& term : gathering.terms) {
    terms += fmt::format("struct Term{} {{\n{}{}{}}};\n", &term - gathering.terms.data(),
                         print_reader("Left", gathering.task, tiled_run(term, true, tiling)),
                         print_reader("Right", gathering.task, tiled_run(term, false, tiling)),
                         print_extents({{"steps", steps_of(term, tiling)}}));
  }
  return terms;
}

std::int64_t resident_blocks(const Target& target, std::int64_t threads, std::int64_t registers,
                             std::int64_t shared_bytes) {
  constexpr std::int64_t kReservedBytes = 1024, kMostBlocks = 4;
  if (registers > kMostRegisters) return 0;
  return std::min({(target.shared_bytes + kReservedBytes) / (shared_bytes + kReservedBytes),
                   kRegistersOfProcessor / (threads * round_up(registers, 8)), kMostBlocks});
}

MmaLayout::MmaLayout(const MmaProblem& problem, const MmaTiling& tiling) : MmaTiling(tiling), problem(problem) {
  const MatrixView& view = problem.gathering.view;
  tiles = view.batches * ceil_div(view.rows, rows) * ceil_div(view.columns, columns);
  for (const Gathering::Term& term : problem.gathering.terms) steps = steps + problem.steps_of(term, tiling);
}

std::int64_t MmaLayout::tap_steps() const {
  return taps > 1 ? problem.gathering.terms[0].halo_depth / (chunks * chunk_width(problem.gathering.task)) : 1;
}

bool MmaLayout::finishes_in_registers() const {
  return depth_warps == 1 && warp_columns() % 32 == 0 && problem.stores_by_row &&
         problem.gathering.terms[0].right.along_depth;
}

std::int64_t MmaLayout::shared_bytes() const {
  const std::int64_t staging = threads() / 32 * (depth_warps > 1 ? warp_rows() : 16) * (warp_columns() + 8) * 4;
  return std::max(stages * stage_bytes(), finishes_in_registers() ? 0 : staging);
}

std::int64_t MmaLayout::registers() const {
  const std::int64_t fragments = is_lean ? warp_rows() / 4 + 4 : (warp_rows() + warp_columns()) / 2;
  // Without cp.async, every chunk passes through registers. With it, the taps of the weights share their addresses.
  const std::int64_t copies =
      divide_up(is_turing(problem.target) ? stage_bytes() / 16 : (left_rows() + columns) * chunks, threads());
  const std::int64_t starts = taps > 1 ? taps * warp_rows() / 16 : 0;
  const bool is_slow = problem.left_cost + problem.right_cost > 4;
  const std::int64_t for_each_copy = (is_turing(problem.target) ? 6 : 2) + (is_slow ? 8 : 0) +
                                     static_cast<std::int64_t>(problem.gathering.terms.size()) - 1;
  // Blackwell's assembler takes a few more, as does a rolled epilogue.
  const bool takes_more = problem.target.architecture >= 100 || (depth_warps == 1 && !finishes_in_registers());
  const std::int64_t others = (takes_more ? 40 : 32) - (is_lean ? 12 : 0);
  return sums_per_thread() + fragments + starts + copies * for_each_copy +
         divide_up(rows * chunks, threads()) * problem.row_registers + others;
}

std::int64_t MmaLayout::residents() const {
  constexpr std::int64_t kForTheEpilogue = 32;
  return resident_blocks(problem.target, threads(), std::min(registers() + kForTheEpilogue, kMostRegisters),
                         shared_bytes());
}

std::int64_t MmaLayout::spare_bytes() const {
  const std::int64_t most = std::min(kRegistersOfProcessor / (threads() * residents()) / 8 * 8, kMostRegisters);
  return 4 * std::max<std::int64_t>(most - registers() - 8, 0);
}

bool MmaLayout::persists() const {
  return finishes_in_registers() && parts == 1 && !problem.is_exact && !is_turing(problem.target) &&
         tiles.range().max > residents() * problem.target.processors;
}

bool MmaLayout::is_possible() const {
  const auto& [depth, left, right, halo_depth, width] = problem.gathering.terms[0];
  const bool has_whole_taps = halo_depth > 0 && halo_depth % (chunks * chunk_width(problem.gathering.task)) == 0;
  if (taps > 1 && (!has_whole_taps || problem.gathering.terms.size() > 1 || problem.is_exact)) return false;
  // Lean tiles leave no registers for a convolution's addresses, or for a residual of floats.
  const bool is_frugal = is<op::MatMul>(*problem.gathering.task.anchor) && problem.loaded_registers <= 4;
  if (is_lean && !(is_frugal && finishes_in_registers() && !is_turing(problem.target))) return false;
  const auto fits_panels = [](const Factor& factor, std::uint64_t extent) {
    return factor.along_depth || std::has_single_bit(extent);
  };
  // Four lanes must hold each run of moments between them.
  const bool can_ride =
      problem.stores_by_row && warp_columns() % 32 == 0 && parts == 1 && problem.gathering.view.batches == 1;
  // Exact products and slow readers need the registers that the largest tiles fill with sums.
  const bool is_plain = !problem.is_exact && problem.left_cost + problem.right_cost <= 2;
  return fits_panels(left, rows) && fits_panels(right, columns) && (!problem.task.is_pair() || can_ride) &&
         (is_plain || sums_per_thread() <= 64) && (!problem.is_exact || depth_warps == 1) &&
         registers() <= kMostRegisters && residents() > 0;
}

double MmaLayout::estimate_microseconds(const Bindings& typical, double memory_time) const {
  constexpr double kSharedBytes = 128 * Speeds::kCycles, kLatency = 0.7;
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };
  const Task& task = problem.gathering.task;
  const Speeds speeds = speeds_of(problem.target);
  const double height = typically(rows), width = typically(columns), bytes = typically(16 * chunks);
  const double blocks = std::max(typically(tiles), 1.0) * typically(parts);
  const double turns = std::ceil(blocks / problem.target.processors),
               together = std::min(turns, typically(residents()));

  // For one step of one block.
  const double multiplying =
      2 * height * width * typically(taps * chunks * chunk_width(task)) / (1.2 * speeds.flops(task));
  const double copied =
      (typically(left_rows()) * problem.left_cost + typically(taps) * width * problem.right_cost) * bytes;
  const double sharing =
      (copied + typically(taps * (rows * column_warps + columns * row_warps)) * bytes) / kSharedBytes;
  // While some multiprocessors are idle, the others get more from L2.
  const double rate = std::min(speeds.fetched_bytes * std::max(problem.target.processors / blocks, 1.0), 90e3);
  const double fetching = (copied - (problem.taps_overlap && taps == 1 ? 0.6 * height * bytes : 0)) / rate;
  const double longest = std::max({multiplying, sharing, fetching});
  const double crowd = together * typically(threads()) / 128;  // The warps that hide each other's waits.
  const double step = longest + (multiplying + sharing + fetching - longest) * 0.4 / crowd + 0.04 / together;

  const double own_steps = std::ceil(typically(steps) / typically(parts));
  const double finishing = height * width * (finishes_in_registers() ? 1 : 1 + 0.4 * typically(depth_warps)) / 20e3;
  const double busy = turns * (own_steps * step + finishing);
  const double waiting = std::ceil(turns / together) * kLatency * (1 + own_steps / typically(stages));
  const double combining =
      parts > 1 ? 2 + 0.04 * typically(parts) + 8 * blocks * height * width / speeds.memory_bytes : 0;
  // A block moves most of its bytes at its start and end, so only other blocks can multiply meanwhile.
  const double apart = std::min(memory_time, busy) * 0.5 / together;
  return Speeds::kLaunchMicroseconds + std::max({memory_time, busy, waiting}) + apart + combining +
         0.1 * (busy + waiting);
}

}  // namespace ingot::cuda
