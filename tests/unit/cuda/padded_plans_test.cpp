// Plans that skip padding, run on the reference evaluator. That leaves spare rows as they were, which at first is NaN.
#include <gtest/gtest.h>

#include <cmath>

#include "compile/compile.h"
#include "cuda/backend.h"
#include "passes/match.h"
#include "passes/quantise/quantised_layers.h"
#include "reference/evaluate.h"
#include "runtime/runner.h"
#include "schedule/pairs.h"
#include "support/blocks.h"
#include "support/cuda_targets.h"
#include "support/encoders.h"
#include "support/fake_device.h"
#include "support/sample_graphs.h"

namespace ingot::test {
namespace {

constexpr std::int64_t kLength = 5, kHugeBatch = 1 << 22;

/// With holes, left padding, nothing kept, all kept, other weights, and right padding.
const std::vector<std::vector<float>> kMasks{{1, 0, 1, 0, 1}, {0, 0, 1, 1, 1},           {0, 0, 0, 0, 0},
                                             {1, 1, 1, 1, 1}, {0, 1, 0.9999F, 0.05F, 0}, {1, 1, 0, 0, 0}};

Encoder small_encoder() { return {Expr::symbol(0, {1, kHugeBatch}), Expr::symbol(1, {1, 8})}; }

Graph graph_of(const Encoder& encoder) {
  Graph graph;
  Builder builder(graph);
  builder.output("y", encoder(builder, DType::f32));
  return graph;
}

Plan plan_for(const Graph& portable, Precision precision, std::int64_t batch = kHugeBatch) {
  const Bindings typical{{0, batch}, {1, 8}};
  const BuildOptions options{.device = Device::cpu(), .precision = precision};
  Plan plan = make_plan(portable, {{}, typical}, options, cuda::backend(), h100());
  join_pairs(plan, add_possible_pairs(
                       plan, [&](const Task& task) { return cuda::backend().estimate(task, typical, h100()); }));
  return plan;
}

std::ptrdiff_t count_skipping(const Plan& plan) {
  return std::ranges::count_if(
      plan.steps, [&](const Step& step) { return !row_counting_inputs(plan.routines[step.routine].task).empty(); });
}

std::vector<Tensor> padded_inputs() {
  const Tensor mask(DType::f32, {std::ssize(kMasks), kLength});
  for (float* next = mask.values<float>().data(); const auto& row : kMasks) next = std::ranges::copy(row, next).out;
  return {floats({std::ssize(kMasks), kLength, 32}), mask};
}

Tensor result_of(Plan plan) {
  FakeDevice device;
  for (Routine& routine : plan.routines) routine.tactic = device.offered[0];
  const auto program = Program::load(plan, device, {"x", "mask"}, {"y"});
  const Tensor y = Runner(*program, Device::cuda(), 0).run(padded_inputs())[0], copy(y.dtype(), y.shape());
  device.copy(copy.data(), y.data(), y.bytes(), nullptr);
  return copy;
}

/// NaN must be in the same places.
void expect_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  for (float* other = actual.values<float>().data(); float& value : expected.values<float>()) {
    if (std::isnan(value) && std::isnan(*other)) value = *other = 0;
    ++other;
  }
  EXPECT_LT(relative_error(actual, expected), tolerance);
}

void expect_skipped(const Encoder& encoder, std::ptrdiff_t steps) {
  const Graph graph = graph_of(encoder);
  for (const auto& [precision, tolerance] : {std::pair{Precision::as_model, 1e-3}, {Precision::fp16, 5e-3}}) {
    const Plan plan = plan_for(make_portable(graph, precision), precision);
    EXPECT_GE(count_skipping(plan), steps);
    expect_close(result_of(plan), reference::evaluate(graph, padded_inputs())[0], tolerance);
  }
}

std::ptrdiff_t count_skipping(const Encoder& encoder, std::int64_t batch = kHugeBatch) {
  return count_skipping(plan_for(make_portable(graph_of(encoder), Precision::fp16), Precision::fp16, batch));
}

Value chosen(Value mask, double if_set, double if_zero) {
  Builder& b = *mask.builder;
  return b.map(Fn::select, {b.cast(mask, DType::boolean), b.scalar(DType::f32, if_set), b.scalar(DType::f32, if_zero)});
}

TEST(Padding, IsSkippedBeforeOneToken) {
  Encoder encoder = small_encoder();
  expect_skipped(encoder, 8);
  encoder.head = [](Value rows, Value) { return rows.builder->slice(rows, 1, rows.dim(1) - 1, 1); };
  expect_skipped(encoder, 8);
}

TEST(Padding, IsSkippedBeforeAWeightedMean) {
  Encoder encoder = small_encoder();
  encoder.head = Encoder::weighted_mean;
  expect_skipped(encoder, 12);
}

TEST(Padding, IsSkippedBeforeAMaximumOfTheRowsThatAMaskSelects) {
  Encoder encoder = small_encoder();
  encoder.head = [](Value rows, Value mask) {
    Builder& b = *rows.builder;
    const Value is_padding = b.map(Fn::equal, {mask, b.scalar(DType::f32, 0)});
    return b.reduce(b.map(Fn::select, {is_padding, b.scalar(DType::f32, -9), rows}), {Reduction::max, {1}});
  };
  expect_skipped(encoder, 12);
}

TEST(Padding, IsSkippedUnderABiasThatIsRepeatedForEachQuery) {
  Encoder encoder = small_encoder();
  encoder.bias = [](Value mask) {
    const Value square = passes::stretched(mask, {mask.dim(0), 1, mask.dim(3), mask.dim(3)});
    return chosen(square, 0, std::numeric_limits<float>::lowest());
  };
  expect_skipped(encoder, 8);
}

TEST(Padding, OfAWholeSequenceSpoilsNoOther) {
  Encoder encoder = small_encoder();
  encoder.bias = [](Value mask) { return chosen(mask, 0, -INFINITY); };
  expect_skipped(encoder, 8);
}

TEST(Padding, StaysLiveUnderABiasThatOnlyDiscouragesIt) {
  Encoder encoder = small_encoder();
  encoder.bias = [](Value mask) { return chosen(mask, 0, -2); };
  expect_skipped(encoder, 8);
}

TEST(Padding, IsSkippedInInt8) {
  Encoder encoder = small_encoder();
  encoder.rounds_scores = true;
  const Graph graph = graph_of(encoder);
  std::map<int, float> ranges;
  for (const int layer : quantisable_layers(graph)) ranges[layer] = 4;
  const Graph portable = make_portable(quantise_activations(graph, DType::i8, ranges), Precision::fp16, {}, true);
  const Plan plan = plan_for(portable, Precision::fp16);
  EXPECT_GE(count_skipping(plan), 8);
  expect_close(result_of(plan), result_of(plan_for(portable, Precision::fp16, 2)), 5e-3);
}

TEST(Padding, IsComputedInSmallBatches) { EXPECT_EQ(count_skipping(small_encoder(), 64), 0); }

TEST(Padding, IsComputedWhereAnOutputReadsIt) {
  const std::vector<decltype(Encoder::head)> heads{
      [](Value rows, Value) { return rows; },
      [](Value rows, Value) { return rows.builder->reduce(rows, {Reduction::sum, {1}}); },
      [](Value rows, Value mask) { return rows * mask + rows; },
      [](Value rows, Value) { return rows * rows.builder->slice(rows, 2, 0, 1); },
  };
  Encoder encoder = small_encoder();
  for (const auto& head : heads) {
    encoder.head = head;
    EXPECT_EQ(count_skipping(encoder), 0);
  }
}

TEST(Padding, IsComputedUnderABiasThatDependsOnTheQuery) {
  Encoder encoder = small_encoder();
  encoder.bias = [](Value mask) { return chosen(mask * passes::transposed(mask), 0, -1e9); };
  EXPECT_EQ(count_skipping(encoder), 0);
}

}  // namespace
}  // namespace ingot::test
