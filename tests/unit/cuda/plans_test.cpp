// Whole plans for an H100, checked without one.
#include <gtest/gtest.h>

#include "compile/compile.h"
#include "cuda/backend.h"
#include "plan/text.h"
#include "reference/evaluate.h"
#include "runtime/runner.h"
#include "support/blocks.h"
#include "support/cuda_targets.h"
#include "support/fake_device.h"

namespace ingot::test {
namespace {

Plan fp16_plan(const Block& block, Interval batches) {
  const BuildOptions options{.device = Device::cpu(), .precision = Precision::fp16};
  return make_plan(make_portable(block.graph, options.precision), {{{0, batches}}, {{0, batches.max}}}, options,
                   cuda::backend(), h100());
}

const std::map<std::string, std::string> kSnapshots{
};

TEST(H100Plans, HaveTheStepsThatFusionShouldLeave) {
  for (const Block& block : blocks()) {
    const Plan plan = fp16_plan(block, {2, 2});
    std::string steps = "\n";
    for (const Step& step : plan.steps) steps += summary(plan, step) + "\n";
    EXPECT_EQ(steps, kSnapshots.contains(block.name) ? kSnapshots.at(block.name) : "") << block.name;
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
