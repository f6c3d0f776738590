// Every candidate for every kernel case must be right, not only the one that the tuner would pick.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "base/system.h"
#include "compile/trial.h"
#include "cuda/backend.h"
#include "ingot/error.h"
#include "support/kernel_cases.h"

namespace ingot {
namespace {

class Tactics : public testing::Test {
 protected:
  void SetUp() override {
    if (cuda::backend().device_count() == 0) GTEST_SKIP() << "There is no GPU.";
  }

  static Executor& executor() {
    static const std::shared_ptr<Executor> opened = cuda::backend().open(0);
    return *opened;
  }

  static std::vector<Routine> all_candidates(const Task& task) {
    std::vector<Routine> routines;
    for (const Tactic& tactic : cuda::backend().tactics(task, test::typical_sizes(), 5, executor().target())) {
      routines.push_back({task, tactic, ""});
    }
    parallel_for(routines.size(), [&](std::size_t i) {
      routines[i].code = cuda::backend().compile(task, routines[i].tactic, executor().target());
    });
    return routines;
  }

  /// The whole first output, which starts as NaN. Each buffer is allocated apart, for compute-sanitizer's sake.
  static std::vector<double> output_of(const Routine& routine, const Bindings& symbols,
                                       std::span<const void* const> inputs) {
    const auto entered = executor().enter();
    const Task& task = routine.task;
    std::vector<const void*> constants;
    for (std::size_t i = 0; i < inputs.size(); ++i) constants.push_back(task.inputs[i].constant ? inputs[i] : nullptr);
    const std::unique_ptr<Kernel> kernel = executor().load(routine, constants);
    const BoundKernel bound = kernel->bind(symbols, 0);

    std::vector<std::shared_ptr<void>> memory;
    const auto upload = [&memory](const void* data, std::size_t bytes) {
      memory.push_back(executor().allocate(bytes));
      if (data) executor().copy(memory.back().get(), data, bytes, nullptr);
      executor().synchronize(nullptr);
      return memory.back().get();
    };
    std::vector<void*> buffers;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      buffers.push_back(upload(inputs[i], reach_bytes(task.inputs[i], symbols)));
    }
    for (const Operand& output : task.outputs) {
      const std::vector poison(reach_bytes(output, symbols), std::byte{0xff});
      buffers.push_back(upload(poison.data(), poison.size()));
    }
    bound.launch({buffers, upload(nullptr, bound.workspace_bytes), static_cast<int*>(upload(nullptr, sizeof(int)))});

    std::vector<std::byte> bytes(reach_bytes(task.outputs[0], symbols));
    executor().copy(bytes.data(), buffers[inputs.size()], bytes.size(), nullptr);
    executor().synchronize(nullptr);
    return as_doubles(bytes, task.outputs[0].dtype);
  }

  static std::vector<double> as_doubles(std::span<const std::byte> bytes, DType dtype) {
    std::vector<double> values(bytes.size() / size_of(dtype));
    for (int i = 0; i < std::ssize(values); ++i) {
      values[i] = convert(load_number(bytes.data(), dtype, i), dtype, DType::f64).real;
    }
    return values;
  }

  /// Loose enough for any rounding, and tight enough for one misplaced or missing element.
  static testing::AssertionResult agree(const std::vector<double>& actual, const std::vector<double>& expected) {
    double largest = 0;
    for (const double value : expected) largest = std::fmax(largest, std::abs(value));
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (std::isnan(expected[i]) ? std::isnan(actual[i]) : std::abs(actual[i] - expected[i]) <= largest / 50) continue;
      return testing::AssertionFailure() << "element " << i << " is " << actual[i] << " for " << expected[i];
    }
    return testing::AssertionSuccess();
  }

  /// The reference is slow, so it checks samples. The candidates check each other in full.
  static void check(const std::vector<Routine>& candidates, const Bindings& symbols) {
    const Problem problem{candidates[0].task, symbols};
    ASSERT_TRUE(Trial::is_possible(problem));
    const auto workbench = std::make_shared<Workbench>(executor(), std::span(&problem, 1));
    const Trial trial(problem, workbench);
    std::vector<double> first;
    for (const Routine& routine : candidates) {
      const std::string name = text(routine.tactic) + " at " + text(to_shape({symbols.at(0), symbols.at(1)}));
      try {
        const Verdict verdict = trial.run(routine);
        if (!verdict.right) {
          ADD_FAILURE() << name << ": the error is " << verdict.error;
          continue;
        }
        const std::vector<double> output = output_of(routine, symbols, workbench->inputs(problem).host);
        if (first.empty()) first = output;
        if (const auto result = agree(output, first); !result) ADD_FAILURE() << name << ": " << result.message();
      } catch (const Error& error) {
        FAIL() << name << ": " << error.what();
      }
    }
  }
};

class TacticsFor : public Tactics, public testing::WithParamInterface<test::KernelCase> {};

TEST_P(TacticsFor, AreAllRight) {
  for (const Routine& routine : GetParam().plan(cuda::backend(), executor().target()).routines) {
    const std::vector<Routine> candidates = all_candidates(routine.task);
    ASSERT_NO_FATAL_FAILURE(check(candidates, test::typical_sizes()));
    if (symbols_of(routine.task).empty()) continue;
    for (const Bindings& symbols : test::other_sizes()) ASSERT_NO_FATAL_FAILURE(check(candidates, symbols));
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, TacticsFor, testing::ValuesIn(test::kernel_cases()), testing::PrintToStringParamName());

TEST_F(Tactics, AttentionTakesMasksAsFp32Would) {
  constexpr std::int64_t kKeys = 150;
  constexpr float kLowest = std::numeric_limits<float>::lowest(), kNever = -std::numeric_limits<float>::infinity();
  // Each row masks its first keys: all of them, or enough to leave whole steps empty.
  const std::vector<std::pair<float, std::int64_t>> rows{{kLowest, kKeys}, {kNever, kKeys}, {kLowest, 130}, {kNever, 130}};
  std::vector<float> mask;
  for (const auto& [value, count] : rows) {
    for (std::int64_t key = 0; key < kKeys; ++key) mask.push_back(key < count ? value : 0);
  }
  for (const bool zero_empty_rows : {false, true}) {
    const test::KernelCase masked{"", DType::f16, [&](Builder& b, DType dtype) {
                                    const Value q = b.input("q", {dtype, {1, 1, std::ssize(rows), 16}});
                                    const Value k = b.input("k", {dtype, {1, 1, kKeys, 16}});
                                    const Value v = b.input("v", k.type());
                                    const Value bias = b.input("mask", {DType::f32, {1, 1, std::ssize(rows), kKeys}});
                                    return b.attention(q, k, v, bias, {1, zero_empty_rows});
                                  }};
    const Task task = masked.plan(cuda::backend(), executor().target()).routines.at(0).task;
    const Problem problem{task, {}};
    const Workbench workbench(executor(), {&problem, 1});
    std::vector<const void*> inputs = workbench.inputs(problem).host;
    inputs.at(3) = mask.data();

    std::vector<std::byte> expected(reach_bytes(task.outputs[0], {}));
    std::vector<void*> buffers;
    for (const void* input : inputs) buffers.push_back(const_cast<void*>(input));
    buffers.push_back(expected.data());
    reference::run(task, buffers, {});
    for (const Routine& routine : all_candidates(task)) {
      EXPECT_TRUE(agree(output_of(routine, {}, inputs), as_doubles(expected, DType::f16))) << text(routine.tactic);
    }
  }
}

}  // namespace
}  // namespace ingot
