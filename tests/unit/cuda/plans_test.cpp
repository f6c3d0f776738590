// Whole plans for an H100, checked without one.
#include <gtest/gtest.h>

#include "compile/compile.h"
#include "cuda/backend.h"
#include "ir/builder.h"
#include "ir/kept_result.h"
#include "passes/pruning.h"
#include "passes/quantise/quantised_layers.h"
#include "plan/sparse_layers.h"
#include "plan/text.h"
#include "reference/evaluate.h"
#include "runtime/runner.h"
#include "schedule/pairs.h"
#include "support/blocks.h"
#include "support/cuda_targets.h"
#include "support/fake_device.h"
#include "support/sample_graphs.h"

namespace ingot::test {
namespace {

Plan plan_of(const Graph& portable, Interval batches, Sparsity sparsity = Sparsity::disable) {
  const BuildOptions options{.device = Device::cpu(), .precision = Precision::fp16, .sparsity = sparsity};
  const Bindings typical{{0, batches.max}};
  Plan plan = make_plan(portable, {{{0, batches}}, typical}, options, cuda::backend(), h100());
  // At these small sizes, the tuner might leave the pairs apart.
  join_pairs(plan, add_possible_pairs(
                       plan, [&](const Task& task) { return cuda::backend().estimate(task, typical, h100()); }));
  return plan;
}

Plan fp16_plan(const Block& block, Interval batches) {
  return plan_of(make_portable(block.graph, Precision::fp16), batches);
}

Graph quantised(const Graph& graph, DType dtype) {
  std::map<int, float> ranges;
  for (const int layer : quantisable_layers(graph)) ranges[layer] = 4;
  return make_portable(quantise_activations(graph, dtype, ranges), Precision::as_model, {}, true);
}

Tensor run_on_reference(Plan plan, const std::vector<Tensor>& inputs) {
  FakeDevice device;
  for (Routine& routine : plan.routines) routine.tactic = device.offered[0];
  const auto program = Program::load(plan, device, {"x"}, {"y"});
  return Runner(*program, Device::cuda(), 0).run(inputs)[0];
}

const std::map<std::string, std::string> kSnapshots{
    {"residual", R"(
conv f32[2, 3, 12, 12], f16[64, 3, 7, 7] and 2 more -> f16[2, 64, 6, 6], then pool -> f16[2, 64, 3, 3]
conv f16[2, 64, 3, 3], f16[64, 64, 1, 1] and 2 more -> f16[2, 64, 3, 3]
conv f16[2, 64, 3, 3], f16[64, 64, 3, 3] and 2 more -> f16[2, 64, 3, 3]
conv f16[2, 64, 3, 3], f16[128, 64, 1, 1], f16[2, 64, 3, 3], f16[128, 64, 1, 1] and 2 more -> f16[2, 128, 3, 3], then conv -> f16[2, 64, 3, 3]
conv f16[2, 64, 3, 3], f16[64, 64, 3, 3] and 2 more -> f16[2, 64, 3, 3], then conv -> f16[2, 128, 3, 3]
reduction f16[2, 128, 3, 3] -> f16[2, 128, 1, 1]
matmul f16[2, 128], f16[128, 10] and 1 more -> f32[2, 10]
)"},
    {"encoder_decoder", R"(
conv f32[2, 4, 8, 8], f32[16, 4, 3, 3] and 2 more -> f16[2, 16, 8, 8]
conv f16[2, 16, 8, 8], f16[16, 16, 3, 3] and 2 more -> f16[2, 16, 8, 8], then pool -> f16[2, 16, 4, 4]
conv f16[2, 16, 4, 4], f16[32, 16, 3, 3] and 2 more -> f16[2, 32, 4, 4]
conv f16[2, 32, 4, 4], f16[64, 32, 1, 1] and 1 more -> f16[2, 16, 8, 8]
conv f16[2, 32, 8, 8], f16[16, 32, 3, 3] and 2 more -> f16[2, 16, 8, 8]
conv f16[2, 16, 8, 8], f32[1, 16, 1, 1] and 1 more -> f32[2, 1, 8, 8]
)"},
    {"transformer", R"(
elementwise f32[2, 5, 16] -> f16[2, 5, 16]
matmul f16[2, 5, 16], f32[16, 64] and 1 more -> f16[2, 5, 64], then moments -> f32[2, 2, 2, 5]
matmul f16[2, 5, 64], f16[64, 192] and 2 more -> f16[2, 5, 192]
attention f16[2, 2, 5, 32], f16[2, 2, 5, 32], f16[2, 2, 5, 32] -> f16[2, 2, 5, 32]
matmul f16[2, 5, 64], f16[64, 64] and 2 more -> f16[2, 5, 64], then moments -> f32[2, 2, 2, 5]
matmul f16[2, 5, 64], f16[64, 128] and 2 more -> f16[2, 5, 128], then matmul -> f32[2, 5, 64]
reduction f32[2, 5, 64], f32[64], f32[64] -> f32[2, 5, 64]
)"},
};

TEST(H100Plans, HaveTheStepsThatFusionShouldLeave) {
  for (const Block& block : blocks()) {
    const Plan plan = fp16_plan(block, {2, 2});
    std::string steps = "\n";
    for (const Step& step : plan.steps) steps += summary(plan, step) + "\n";
    EXPECT_EQ(steps, kSnapshots.at(block.name)) << block.name;
  }
}

TEST(H100Plans, AreRightOnTheReferenceEvaluatorAtTwoBatchSizes) {
  for (const Block& block : blocks()) {
    FakeDevice device;
    Plan plan = fp16_plan(block, {1, 8});
    for (Routine& routine : plan.routines) routine.tactic = device.offered[0];
    const auto program = Program::load(plan, device, {"x"}, {"y"});
    Runner runner(*program, Device::cuda(), 0);
    for (const int batch : {1, 2}) {
      const std::vector<Tensor> inputs = block.inputs(batch);
      EXPECT_LT(relative_error(runner.run(inputs)[0], reference::evaluate(block.graph, inputs)[0]), 5e-3)
          << block.name << " at batch " << batch;
    }
  }
}

TEST(H100Plans, OfRandomGraphsAreRightOnTheReferenceEvaluator) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const Block block = random_block(seed);
    const std::vector<Tensor> inputs = block.inputs(1 + seed % 3);
    const Tensor actual = run_on_reference(fp16_plan(block, {1, 8}), inputs);
    EXPECT_LT(relative_error(actual, reference::evaluate(block.graph, inputs)[0]), 2e-2) << seed;
  }
}

TEST(H100Plans, OfQuantisedGraphsAreRightOnTheReferenceEvaluator) {
  std::vector<Block> all = blocks();
  for (unsigned seed = 0; seed < 20; ++seed) all.push_back(random_block(seed));
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Graph graph = quantised(all[i].graph, i % 3 == 2 ? DType::f8e4m3 : DType::i8);
    verify(graph);
    const std::vector<Tensor> inputs = all[i].inputs(1);
    // What is stored in FP16 may round to the next code.
    EXPECT_LT(relative_error(run_on_reference(plan_of(graph, {1, 8}), inputs), reference::evaluate(graph, inputs)[0]),
              5e-2)
        << i;
  }
}

/// Attention between layers whose weights have one scale and no bias, as a model that quantises itself has them.
Block quantised_attention(std::optional<DType> scored, DType result = DType::i8) {
  Block block;
  Builder b(block.graph);
  const auto rounded = [&](Value x, double step, DType dtype = DType::i8) {
    return b.cast(b.saturate(x / step, dtype), DType::f32) * step;
  };
  const auto dense = [&](Value codes, std::int64_t period) {
    const Tensor weights(DType::i8, {64, 64});
    for (std::int64_t i = 0; i < weights.count(); ++i)
      weights.values<std::int8_t>()[i] = static_cast<std::int8_t>(i % period * 254 / period - 127);
    return b.matmul(codes, b.cast(b.constant(weights), DType::f32) * 0x1p-9);
  };
  const Value x = rounded(b.input("x", {DType::f32, {Expr::symbol(0, {1, 8}), 5, 64}}), 0x1p-7);
  const auto heads = [&](std::int64_t period, bool is_scored) {
    const Value split = b.transpose(b.reshape(dense(x, period), {x.dim(0), 5, 2, 32}), {0, 2, 1, 3});
    return is_scored && scored ? rounded(split, 0x1p-5, *scored) : split;
  };
  const Value q = heads(67, true), k = heads(71, true), v = heads(73, false);
  const Value mixed = b.transpose(b.attention(q, k, v, {}, {0.125}), {0, 2, 1, 3});
  b.output("y", dense(rounded(b.reshape(mixed, x.shape()), 0x1p-6, result), 79));
  return block;
}

TEST(H100Plans, HaveAttentionReadAndWriteCodes) {
  for (const std::optional<DType> scored : {std::optional<DType>(), {DType::i8}, {DType::f8e4m3}}) {
    const Block block = quantised_attention(scored);
    const Plan plan = fp16_plan(block, {1, 8});
    ASSERT_EQ(plan.steps.size(), 6) << text(plan);
    const Task& attention = plan.routines[plan.steps[4].routine].task;
    EXPECT_EQ(attention.inputs[1].dtype, scored.value_or(DType::f16));
    EXPECT_EQ(attention.inputs[2].dtype, DType::f16);
    EXPECT_EQ(attention.outputs[0].dtype, DType::i8);
    // The sums of codes behind the queries and keys pass FP16's range.
    const std::vector<Tensor> inputs = block.inputs(2);
    EXPECT_LT(relative_error(run_on_reference(plan, inputs), reference::evaluate(block.graph, inputs)[0]), 2e-2);
  }
}

TEST(PlansWithoutFp8, StillScaleAndRoundTheResultOfAttention) {
  Block block = quantised_attention({}, DType::f8e4m3);
  Builder b(block.graph);
  // A product of FP8 codes, which such a GPU keeps in FP16.
  const auto rounding =
      std::ranges::find(block.graph.nodes, DType::f8e4m3, [](const Node& node) { return node.results[0].dtype; });
  const Value codes{&b, {static_cast<int>(rounding - block.graph.nodes.begin())}};
  const Value weights = b.constant(floats({64, 8}).to(DType::f8e4m3));
  block.graph.outputs.clear();
  b.output("y", b.matmul(b.cast(codes, DType::f32), b.cast(weights, DType::f32)));
  const Plan plan = make_plan(make_portable(block.graph, Precision::fp16), {{{0, {1, 8}}}, {{0, 8}}},
                              {.precision = Precision::fp16}, cuda::backend(), cuda::known_gpus().at("rtx3060"));
  const std::vector<Tensor> inputs = block.inputs(2);
  EXPECT_LT(relative_error(run_on_reference(plan, inputs), reference::evaluate(block.graph, inputs)[0]), 2e-2);
}

TEST(H100Plans, KeepOnlyThePixelsThatAStridedLayerReads) {
  Block block;
  Builder b(block.graph);
  const auto mix = [&](Value x, std::int64_t stride) {
    const Tensor weights(DType::f32, {64, 64, 1, 1});
    for (std::size_t i = block.graph.nodes.size(); float& weight : weights.values<float>())
      weight = std::sin(static_cast<float>(++i)) / 8;
    return b.conv(x, b.constant(weights), {{.strides = {stride, stride}}});
  };
  const Value middle = mix(b.input("x", {DType::f32, {Expr::symbol(0, {1, 8}), 64, 5, 4}}), 1);
  const Value main = mix(mix(middle, 1), 2);
  b.output("y", main + mix(middle, 2));

  const Plan plan = fp16_plan(block, {1, 8});
  const Task& pair = std::ranges::find_if(plan.routines, &Task::is_pair, &Routine::task)->task;
  EXPECT_EQ(kept_steps(pair), (Ints{1, 1, 2, 2}));
  const std::vector<Tensor> inputs = block.inputs(2);
  EXPECT_LT(relative_error(run_on_reference(plan, inputs), reference::evaluate(block.graph, inputs)[0]), 5e-3);
}

TEST(H100Plans, DissolveNormsWithoutFillingInSparseWeights) {
  Block block;
  Builder b(block.graph);
  std::mt19937 random(1);
  const auto learnt = [&](const Extents& shape) {
    const Tensor values(DType::f32, shape);
    for (float& value : values.values<float>()) value = std::uniform_real_distribution(-0.2F, 0.4F)(random);
    return b.constant(values);
  };
  const Value first = b.matmul(b.input("x", {DType::f32, {Expr::symbol(0, {1, 8}), 5, 32}}), learnt({32, 64}));
  const Value normed = b.norm(first + 1, {{2}, 1e-5}) * learnt({64}) + learnt({64});
  b.output("y", b.matmul(normed, learnt({64, 40})));
  EXPECT_EQ(prune_weights(block.graph), 2);

  const Plan plan =
      plan_of(make_portable(block.graph, Precision::fp16, {}, false, {}, Sparsity::enable), {1, 8}, Sparsity::enable);
  EXPECT_EQ(std::ranges::count_if(plan.routines, has_sparse_weights, &Routine::task), 2);
  EXPECT_LE(plan.steps.size(), 3) << text(plan);  // One converts the input.
  const std::vector<Tensor> inputs = block.inputs(2);
  EXPECT_LT(relative_error(run_on_reference(plan, inputs), reference::evaluate(block.graph, inputs)[0]), 5e-3);
}

TEST(H100Plans, CompileToCubins) {
  for (const Block& block : blocks()) {
    for (const Routine& routine : fp16_plan(block, {1, 8}).routines) {
      const Tactic tactic = cuda::backend().tactics(routine.task, {{0, 8}}, 0, h100()).at(0);
      EXPECT_TRUE(cuda::backend().compile(routine.task, tactic, h100()).starts_with("\177ELF")) << text(tactic);
    }
  }
}

}  // namespace
}  // namespace ingot::test
