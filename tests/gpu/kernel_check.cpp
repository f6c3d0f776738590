#include "gpu/kernel_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <mutex>
#include <random>
#include <thread>

#include "base/system.h"
#include "cuda/backend.h"
#include "cuda/families/nest/nest.h"
#include "gpu/comparison.h"
#include "ingot/error.h"
#include "plan/text.h"
#include "reference/evaluate.h"
#include "tune/workbench.h"

namespace ingot::test {
namespace {

using conformance::Outcome;
using Clock = std::chrono::steady_clock;
using Outputs = std::vector<std::vector<std::byte>>;

/// What a check has found and is doing, for the thread that watches it.
class Progress {
 public:
  void fault(const std::string& what, const std::string& why) {
    const std::scoped_lock lock(mutex_);
    faults_ += fmt::format("  {}: {}\n", what, why.substr(0, 400));
  }
  void start(std::string what) {
    const std::scoped_lock lock(mutex_);
    running_ = std::move(what);
    deadline_ = Clock::now() + std::chrono::seconds(kernel_flags().seconds);
  }
  void stop() {
    const std::scoped_lock lock(mutex_);
    running_.clear();
    deadline_ = Clock::time_point::max();
  }
  bool is_late() const {
    const std::scoped_lock lock(mutex_);
    return Clock::now() > deadline_;
  }
  conformance::Result result(const std::string& fatal = "") const {
    const std::scoped_lock lock(mutex_);
    if (!fatal.empty()) return {Outcome::failed, fmt::format("  {}: {}\n{}", running_, fatal, faults_)};
    return {faults_.empty() ? Outcome::passed : Outcome::wrong, faults_};
  }

 private:
  mutable std::mutex mutex_;
  std::string faults_, running_;
  Clock::time_point deadline_ = Clock::time_point::max();
};

/// One task at one size, with its data. Each buffer is allocated apart, for compute-sanitizer's sake.
class Bench {
 public:
  Bench(const KernelCase& one, const Task& task, const Bindings& symbols, Progress& progress)
      : problem_{task, symbols}, progress_(progress), workbench_(executor_, {&problem_, 1}) {
    inputs_ = workbench_.inputs(problem_).host;
    if (task.algorithm) replace_inputs(one.ranges);
    for (int slot = 0;
         slot < std::ssize(task.inputs) && task.main().anchor && is<op::PackedProduct>(*task.main().anchor); ++slot) {
      if (task.inputs[slot].dtype == DType::u8) replace_inputs({{slot, {0, 255.9F}}});
    }
    if (!one.mask.empty() && task.anchor) inputs_.at(task.anchor_inputs - 1) = one.mask.data();
    if (one.skips_padding) leave_rows_out();
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      device_inputs_.push_back(upload(inputs_[i], reach_bytes(task.inputs[i], symbols)));
    }
    for (const Operand& output : task.outputs) {
      expected_.emplace_back(reach_bytes(output, symbols) / size_of(output.dtype));
    }
    constexpr double kMostFlops = 4e6;  // The reference is slow, except for attention.
    const bool is_large = !task.algorithm && !(task.main().anchor && is<op::Attention>(*task.main().anchor)) &&
                          cost_of(task, symbols).flops > kMostFlops;
    is_large || task.main().has_spare_rows() ? expect_samples() : expect_all();
  }

  /// Returns whether the routine is right.
  bool check(const Routine& routine) const {
    const Outputs outputs = run(routine, false);
    std::string errors = errors_in(outputs);
    if (const Outputs again = errors.empty() ? run(routine, true) : outputs; again != outputs) {
      errors = "a second run, backwards, gave other bits " + errors_in(again);
    }
    if (!errors.empty()) progress_.fault(name_of(routine), errors);
    return errors.empty();
  }

 private:
  void replace_inputs(const std::map<int, std::pair<float, float>>& ranges) {
    std::mt19937 random(1 + replaced_.size());
    for (const auto& [slot, range] : ranges) {
      const Operand& input = problem_.task.inputs.at(slot);
      const Tensor values(DType::f32, evaluate(input.shape, problem_.symbols));
      for (float& value : values.values<float>())
        value = std::uniform_real_distribution(range.first, range.second)(random);
      inputs_[slot] = replaced_.emplace_back(values.to(input.dtype)).data();
    }
  }

  /// A third of the rows become spare. Packed sequences get lengths of 1, the most and others, and then comes NaN.
  void leave_rows_out() {
    const auto& [task, symbols] = problem_;
    const auto copy_of = [&](int slot) {
      const auto bytes = static_cast<std::int64_t>(reach_bytes(task.inputs[slot], symbols));
      const Tensor& copy = replaced_.emplace_back(DType::u8, Extents{bytes});
      std::memcpy(copy.data(), inputs_[slot], copy.bytes());
      inputs_[slot] = copy.data();
      return copy.values<std::uint8_t>();
    };
    for (const int slot : row_counting_inputs(task)) {
      auto* const counts = reinterpret_cast<std::int64_t*>(copy_of(slot).data());
      if (task.main().has_spare_rows()) {
        counts[task.inputs[slot].offset.evaluate(symbols)] = count_of_rows(task.main()).evaluate(symbols) / 3;
        continue;
      }
      const Extents bias = evaluate(task.inputs[3].shape, symbols);
      std::mt19937 random(bias[3]);
      for (std::int64_t i = 0; i < bias[0]; ++i)
        counts[i + 1] = counts[i] + (i == 2 ? bias[3] - 1 : i == 1 ? 0 : static_cast<std::int64_t>(random() % bias[3]));
      const Coords end{0, 0, bias[0] * bias[3] - counts[bias[0]], 0};
      for (const int packed : {1, 2}) {
        const std::span<std::uint8_t> bytes = copy_of(packed);
        const std::size_t live =
            task.inputs[packed].address(end).evaluate(symbols) * size_of(task.inputs[packed].dtype);
        std::ranges::fill(bytes.subspan(std::min(live, bytes.size())), static_cast<std::uint8_t>(kPoison));
      }
    }
  }

  std::string name_of(const Routine& routine) const {
    return fmt::format("[{}] -> {}", text(routine.tactic),
                       text(to_shape(evaluate(problem_.task.outputs[0].shape, problem_.symbols))));
  }

  std::shared_ptr<void> upload(const void* data, std::size_t bytes) const {
    constexpr std::size_t kChunk = 16;  // Where a plan pads rows to whole chunks, it pads the last one too.
    std::shared_ptr<void> memory = executor_.allocate((bytes + kChunk - 1) / kChunk * kChunk);
    if (data != nullptr) executor_.copy(memory.get(), data, bytes, workbench_.stream());
    return memory;
  }

  Outputs poisoned_outputs() const {
    constexpr std::size_t kMargin = 256;
    Outputs outputs;
    for (const Operand& output : problem_.task.outputs) {
      outputs.emplace_back(reach_bytes(output, problem_.symbols) + kMargin, kPoison);
    }
    return outputs;
  }

  Outputs run(const Routine& routine, bool backwards) const {
    std::vector<const void*> constants = inputs_;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!routine.task.inputs[i].constant) constants[i] = nullptr;
    }
    const std::unique_ptr<Kernel> kernel = executor_.load(routine, constants, {});
    const BoundKernel bound = kernel->bind(problem_.symbols, 0);

    Outputs outputs = poisoned_outputs();
    std::vector<std::shared_ptr<void>> memory = device_inputs_;
    for (const auto& bytes : outputs) memory.push_back(upload(bytes.data(), bytes.size()));
    std::vector<void*> buffers;
    for (int i = 0; i < std::ssize(memory); ++i) buffers.push_back(kernel->packs(i) ? nullptr : memory[i].get());
    const auto workspace = upload(nullptr, bound.workspace_bytes), fault = upload(nullptr, sizeof(Fault));

    progress_.start(name_of(routine));
    bound.launch({buffers, workspace.get(), static_cast<Fault*>(fault.get()), workbench_.stream(), 0, backwards});
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      executor_.copy(outputs[i].data(), buffers[inputs_.size() + i], outputs[i].size(), workbench_.stream());
    }
    executor_.synchronize(workbench_.stream());
    progress_.stop();
    return outputs;
  }

  std::string errors_in(const Outputs& outputs) const {
    std::string errors;
    for (int slot = 0; slot < std::ssize(outputs); ++slot) {
      errors += describe_errors(problem_.task, slot, problem_.symbols, outputs[slot], expected_[slot]);
    }
    return errors;
  }

  void expect(const Outputs& outputs) {
    for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
      for (int i = 0; i < std::ssize(expected_[slot]); ++i) {
        expected_[slot][i] = element_at(outputs[slot], problem_.task.outputs[slot].dtype, i);
      }
    }
  }

  void expect_all() {
    Outputs outputs = poisoned_outputs();
    std::vector<void*> buffers;
    for (const void* input : inputs_) buffers.push_back(const_cast<void*>(input));
    for (auto& bytes : outputs) buffers.push_back(bytes.data());
    reference::run(problem_.task, buffers, problem_.symbols);
    expect(outputs);
  }

  /// The plain loop nest, once it has matched the reference's samples, stands in for it everywhere else.
  void expect_samples() {
    const Task& task = problem_.task;
    for (const auto& [slot, address, value] : reference::sample(
             task, inputs_, problem_.symbols, task.is_pair() && !task.main().has_spare_rows() ? 100 : 400)) {
      expected_[slot][address] = convert(value, task.outputs[slot].dtype, DType::f64).real;
    }
    if (task.is_pair() || task.is_bypass() || task.has_spare_rows()) return;
    const Target& target = executor_.target();
    const Tactic plain = cuda::kNest.candidates(task, typical_sizes(), target).at(0).tactic;
    const Outputs outputs = run({task, plain, cuda::backend().compile(task, plain, target)}, false);
    if (errors_in(outputs).empty()) expect(outputs);
  }

  Executor& executor_ = shared_executor();
  Problem problem_;
  Progress& progress_;
  Workbench workbench_;
  std::vector<Tensor> replaced_;
  std::vector<const void*> inputs_;
  std::vector<std::shared_ptr<void>> device_inputs_;
  std::vector<Expected> expected_;
};

/// Different cases take different samples, so that between them they reach most settings.
std::vector<Routine> compile_some(const Task& task, const cuda::Family& family, Progress& progress) {
  const Target& target = shared_executor().target();
  std::vector<cuda::Candidate> all = best_first(family.offer(task, typical_sizes(), target));
  if (all.empty()) return {};
  std::shuffle(all.begin() + 1, all.end(), std::mt19937(std::hash<std::string>()(text(task))));
  // Those in parts are seldom the best at these sizes.
  for (auto next = all.begin() + 1; next < all.end() && next < all.begin() + 3; ++next) {
    const auto split = std::find_if(next, all.end(), [](const auto& one) { return cuda::parts_of(one.tactic) > 1; });
    if (split != all.end()) std::iter_swap(next, split);
  }
  const bool is_last_resort = task.anchor && &family == &cuda::kNest;
  std::vector<Routine> routines(std::min<std::size_t>(all.size(), is_last_resort ? 1 : kernel_flags().most));
  parallel_for(routines.size(), [&](std::size_t i) {
    try {
      routines[i] = {task, all[i].tactic, cuda::backend().compile(task, all[i].tactic, target)};
    } catch (const Error& error) {
      progress.fault(text(all[i].tactic), error.what());
    }
  });
  std::erase_if(routines, [](const Routine& routine) { return routine.tactic.kernel.empty(); });
  return routines;
}

void check_all(const KernelCase& one, const cuda::Family& family, Progress& progress) {
  const auto entered = shared_executor().enter();
  for (const Routine& planned : one.plan(cuda::backend(), shared_executor().target()).routines) {
    if (one.skips_padding && row_counting_inputs(planned.task).empty()) continue;
    std::vector<Routine> routines = compile_some(planned.task, family, progress);
    std::vector<Bindings> sizes{typical_sizes()};
    if (!symbols_of(planned.task).empty()) sizes.insert(sizes.end(), other_sizes().begin(), other_sizes().end());
    for (const Bindings& symbols : sizes) {
      if (routines.empty()) break;
      // A GPU with less shared memory takes a bypass for fewer rows.
      const Task& task = planned.task;
      if (task.is_bypass() && cuda::backend().when_to_bypass(task, shared_executor().target()).evaluate(symbols) == 0)
        continue;
      const Bench bench(one, planned.task, symbols, progress);
      std::erase_if(routines, [&](const Routine& routine) { return !bench.check(routine); });
    }
  }
}

}  // namespace

KernelFlags& kernel_flags() {
  static KernelFlags flags{.jobs = static_cast<int>(std::thread::hardware_concurrency())};
  return flags;
}

std::vector<cuda::Candidate> best_first(std::vector<cuda::Candidate> candidates) {
  std::ranges::stable_sort(candidates, {}, &cuda::Candidate::microseconds);
  return candidates;
}

Executor& shared_executor() {
  static const std::shared_ptr<Executor> opened = cuda::backend().open(0);
  return *opened;
}

conformance::Result check_kernels(const KernelCase& one, const cuda::Family& family) {
  if (cuda::backend().device_count() == 0) return {Outcome::refused};
  if (!kernel_flags().family.empty() && kernel_flags().family != family.name) return {Outcome::passed};
  // A thread that waits for a hung kernel cannot be stopped. It is left behind, to end with the process.
  const auto progress = std::make_shared<Progress>();
  std::packaged_task work([&one, &family, progress] { check_all(one, family, *progress); });
  std::future<void> done = work.get_future();
  std::thread(std::move(work)).detach();
  while (done.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) {
    if (progress->is_late()) return progress->result("it hangs");
  }
  try {
    done.get();
    return progress->result();
  } catch (const std::exception& error) {
    return progress->result(error.what());
  }
}

}  // namespace ingot::test
