#include "tune/trial.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/discrepancy.h"
#include "base/memory.h"
#include "plan/memory.h"
#include "plan/stopwatch.h"

namespace ingot {
namespace {

// The reference does a few million terms a second.
constexpr double kUsualTerms = 3e5, kMostTerms = 2e6;
constexpr double kUsualPoints = 64, kMostPoints = 256;

double count_of(const Shape& shape, const Bindings& symbols) {
  double count = 1;
  for (const Expr& extent : shape) count *= static_cast<double>(std::max<std::int64_t>(extent.evaluate(symbols), 0));
  return count;
}

// Roughly how many terms the reference adds up at one point of the task's axes.
double terms_per_point(const Problem& problem) {
  const auto& [task, symbols] = problem;
  if (task.is_pair()) return terms_per_point({task.parts[0], symbols}) * terms_per_point({task.parts[1], symbols});
  if (task.is_bypass()) return static_cast<double>(task.members.size()) * terms_per_point({task.main(), symbols});
  if (task.algorithm) return task.runs<op::Fourier>() ? count_of({task.inputs[0].shape[1]}, symbols) / 100 : 1;
  double terms = cost_of(task, symbols).flops / 2 / count_of(extents_of(task.nest.axes), symbols);
  // A point on its own shares its scores with no other.
  if (task.anchor && is<op::Attention>(*task.anchor)) terms *= count_of({task.inputs[0].shape.back()}, symbols) / 2;
  for (const Stage& stage : task.nest.stages) terms += count_of(extents_of(stage.axes), symbols);
  return std::max(terms, 1.0);
}

}  // namespace

int points_to_check(const Problem& problem) {
  const double terms = terms_per_point(problem);
  const double usual = std::clamp(kUsualTerms / terms, kUsualPoints, kMostPoints);
  return static_cast<int>(std::clamp(kMostTerms / terms, 1.0, usual));
}

// Rounding differently may also flip a comparison or a conversion to a very narrow type.
double tolerance_of(const Task& task) {
  constexpr double kF32 = 1e-4, kF16 = 5e-3, kBf16 = 3e-2, kCoarse = 0.1;
  if (task.is_pair()) return std::max(tolerance_of(task.parts[0]), tolerance_of(task.parts[1]));
  if (task.is_bypass()) return std::ranges::max(task.members | std::views::transform(tolerance_of));
  const auto of_type = [&](DType dtype) {
    if (!is_float(dtype) || size_of(dtype) == 1) return kCoarse;
    return dtype == DType::bf16 ? kBf16 : dtype == DType::f16 ? kF16 : kF32;
  };
  if (task.algorithm) {
    constexpr double kLongSums = 1e-3;
    const DType result = task.outputs[0].dtype;
    return is_float(result) ? std::max({task.tf32 ? kF16 : kLongSums, of_type(result), of_type(task.operand_type)}) : 0;
  }
  double tolerance = task.tf32 ? kF16 : 0;
  bool rounds = false;
  for (const Instruction& instruction : task.nest.code) {
    rounds = rounds || is_float(instruction.dtype);
    if (instruction.opcode == Opcode::narrow) tolerance = std::max(tolerance, of_type(instruction.narrow_to));
  }
  if (task.anchor && is_float(task.operand_type)) tolerance = std::max(tolerance, of_type(task.operand_type));
  for (const Operand& output : task.outputs) tolerance = std::max(tolerance, of_type(output.dtype));
  return rounds ? tolerance : 0;
}

bool Trial::is_possible(const Problem& problem) {
  const bool writes = std::ranges::all_of(
      problem.task.outputs, [&](const Operand& output) { return count_of(output.shape, problem.symbols) > 0; });
  return writes && count_of(extents_of(problem.task.nest.axes), problem.symbols) > 0;
}

Trial::Trial(const Task& task, const Bindings& symbols, Executor& executor)
    : Trial({task, symbols}, std::make_shared<Workbench>(executor, std::vector<Problem>{{task, symbols}})) {}

Trial::Trial(Problem problem, std::shared_ptr<Workbench> workbench)
    : problem_(std::move(problem)),
      workbench_(std::move(workbench)),
      inputs_(workbench_->inputs(problem_)),
      samples_(sample({})) {
  // Its weights have 16 bits, so many results that lie between two codes take the other.
  if (rounds_attention(problem_.task.main())) leeway_.assign(samples_.size(), 1);
  choose_pieces();
}

std::vector<reference::Sample> Trial::sample(std::optional<unsigned> noise_seed) const {
  return reference::sample(problem_.task, inputs_.host, problem_.symbols, points_to_check(problem_), noise_seed);
}

void Trial::measure_leeway() const {
  constexpr unsigned kSeeds = 6;
  constexpr double kMargin = 2;
  const auto real = [&](const reference::Sample& sample) {
    return convert(sample.value, problem_.task.outputs[sample.slot].dtype, DType::f64).real;
  };
  leeway_.assign(samples_.size(), std::numeric_limits<float>::min());  // Below it, FP32 has too few digits to tell.
  for (unsigned seed = 1; seed <= kSeeds; ++seed) {
    const std::vector<reference::Sample> noisy = sample(seed);
    if (noisy.size() != samples_.size()) continue;  // An index was tipped, so the two do not correspond.
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      const double moved = std::abs(real(noisy[i]) - real(samples_[i]));
      leeway_[i] = std::max(leeway_[i], std::isnan(moved) ? INFINITY : kMargin * moved);
    }
  }
}

void Trial::choose_pieces() {
  constexpr std::size_t kWidestGap = 32 << 10;  // Copying this much costs less than starting another copy.
  for (const reference::Sample& sample : samples_) {
    const std::size_t size = size_of(problem_.task.outputs[sample.slot].dtype);
    const std::size_t from = static_cast<std::size_t>(sample.address) * size;
    const Piece last = pieces_.empty() ? Piece{-1, 0, 0, 0} : pieces_.back();
    if (last.slot != sample.slot || from > last.from + last.bytes + kWidestGap) {
      pieces_.push_back({sample.slot, from, last.to + last.bytes, 0});
    }
    Piece& piece = pieces_.back();
    piece.bytes = from + size - piece.from;
    positions_.push_back(piece.to + from - piece.from);
  }
}

double Trial::error_of(std::span<void* const> outputs) const {
  Executor& executor = workbench_->executor();
  std::byte* copied = workbench_->pinned(pieces_.empty() ? 0 : pieces_.back().to + pieces_.back().bytes);
  for (const auto& [slot, from, to, bytes] : pieces_) {
    executor.copy(copied + to, static_cast<const std::byte*>(outputs[slot]) + from, bytes, workbench_->stream());
  }
  executor.synchronize(workbench_->stream());

  std::vector<Discrepancy> discrepancies(outputs.size());
  for (std::size_t first = 0, end = 0; first < samples_.size(); first = end) {
    const DType dtype = problem_.task.outputs[samples_[first].slot].dtype;
    const double actual = real_at(copied + positions_[first], dtype, 0);
    const auto value_of = [&](std::size_t i) { return convert(samples_[i].value, dtype, DType::f64).real; };
    const auto distance = [&](std::size_t i) {
      const double gap = std::abs(value_of(i) - actual);
      return !std::isnan(gap) ? gap : std::isnan(actual) && std::isnan(value_of(i)) ? 0 : INFINITY;
    };
    std::size_t nearest = first;
    for (; end < samples_.size() && positions_[end] == positions_[first]; ++end) {
      if (distance(end) < distance(nearest)) nearest = end;
    }
    const double expected = value_of(nearest), leeway = leeway_.empty() ? 0 : leeway_[nearest];
    // Where random data has left a function's domain, or has come to its edge, nothing is proved.
    if (!std::isfinite(expected) || std::isinf(leeway)) continue;
    discrepancies[samples_[first].slot].add(expected, actual - std::clamp(actual - expected, -leeway, leeway));
  }
  return std::ranges::max(discrepancies, {}, &Discrepancy::error).error();
}

Verdict Trial::run(const Routine& routine, double budget, double hopeless) const {
  const auto& [task, symbols] = problem_;
  Executor& executor = workbench_->executor();
  const auto entered = executor.enter();

  std::vector<const void*> constants;
  for (std::size_t i = 0; i < task.inputs.size(); ++i)
    constants.push_back(task.inputs[i].constant ? inputs_.host[i] : nullptr);
  const std::shared_ptr<const Kernel> kernel = executor.load(routine, constants, {});
  if (!first_to_pack_ && !kernel->packed_memory.empty()) first_to_pack_ = kernel;
  const BoundKernel bound = kernel->bind(symbols, 0);

  // The fault flag, the workspace and the outputs, end to end. Nothing reads the flag: even 1 may be out of range.
  std::vector<std::size_t> offsets{0, kArenaAlignment};
  const auto append = [&](std::size_t bytes) { offsets.push_back(offsets.back() + align_up(bytes, kArenaAlignment)); };
  append(bound.workspace_bytes);
  for (const Operand& output : task.outputs) append(reach_bytes(output, symbols));
  std::byte* memory = workbench_->scratch(offsets.back());

  std::vector<void*> buffers;
  for (int i = 0; i < std::ssize(task.inputs); ++i) buffers.push_back(kernel->packs(i) ? nullptr : inputs_.device[i]);
  for (std::size_t i = 0; i < task.outputs.size(); ++i) buffers.push_back(memory + offsets[2 + i]);
  const Stopwatch::Work launch = [&](Handle stream, bool flipped) {
    bound.launch(
        {buffers, memory + offsets[1], reinterpret_cast<Fault*>(memory), stream, 0, flipped, kernel->weights()});
  };
  const auto judge = [&] {
    const std::span outputs = std::span(buffers).subspan(task.inputs.size());
    double error = error_of(outputs);
    if (error > tolerance_of(task) && leeway_.empty()) {
      measure_leeway();
      error = error_of(outputs);
    }
    return Verdict{error, error <= tolerance_of(task), 0, bound.workspace_bytes};
  };

  for (const bool flipped : {true, false}) {
    workbench_->poison(memory, offsets.back());
    launch(workbench_->stream(), flipped);
    const Verdict verdict = judge();
    if (!verdict.right || (budget == 0 && !flipped)) return verdict;
  }
  const double microseconds = Stopwatch(executor, workbench_->stream()).steady(launch, budget, hopeless);
  if (!is_repeatable(task)) {
    workbench_->poison(memory, offsets.back());
    launch(workbench_->stream(), false);
  }
  // Judged again, because launches that follow each other closely can go wrong where a single one does not.
  Verdict last = judge();
  last.microseconds = microseconds;
  return last;
}

}  // namespace ingot
