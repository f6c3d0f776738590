// Plans for the GPUs and drivers that are not at hand. Nothing is compiled.
#include "compile/compile.h"
#include "driver/mock_driver.h"
#include "runtime/modules.h"
#include "runtime/runner.h"
#include "support/blocks.h"
#include "support/cuda_targets.h"
#include "support/expectations.h"

namespace ingot::test {
namespace {

const Backend& gpus() { return backend_for(Device::Kind::cuda); }

/// One graph of a block's steps, each with the tactic of this rank or its last. The mock refuses what is too large.
std::vector<MockLaunch> launches_of(const Block& block, Executor& executor, std::size_t rank = 0) {
  const Bindings typical{{0, 64}};
  Plan plan = make_plan(make_portable(block.graph, Precision::fp16), {{{0, {1, 64}}}, typical},
                        {.precision = Precision::fp16}, gpus(), executor.target());
  for (Routine& routine : plan.routines) {
    const std::vector<Tactic> tactics = gpus().tactics(routine.task, typical, 3, executor.target());
    routine.tactic = tactics[std::min(rank, tactics.size() - 1)];
    routine.code = "never run";
  }
  const auto program = Program::load(plan, executor, {"x"}, {"y"});
  Runner runner(*program, Device::cuda(), 0);
  const std::vector<Tensor> inputs = block.inputs(64);
  for (int run = 0; run < 3; ++run) {
    mock_driver() = {};
    runner.run(inputs);
  }
  EXPECT_TRUE(mock_driver().calls.contains("cuGraphLaunch"));
  return mock_driver().launches;
}

bool starts_any_early(const std::vector<MockLaunch>& launches) {
  return std::ranges::any_of(launches, &MockLaunch::starts_early);
}

TEST(Cards, AreDescribedByTheirDriversAndRunPlansWithinTheirLimits) {
  for (const auto& [name, described] : cuda::known_gpus()) {
    SCOPED_TRACE(name);
    const Variable mocked("INGOT_MOCK_GPU", name);
    const std::shared_ptr<Executor> executor = gpus().open(0);
    EXPECT_EQ(executor->target(), described);
    EXPECT_EQ(executor->shares_host_memory(), name == "orin");
    EXPECT_EQ(executor->target().cache_bytes, described.cache_bytes);
    EXPECT_EQ(executor->target().gigabytes_per_second, described.gigabytes_per_second);
    for (const Block& block : blocks()) {
      for (const std::size_t rank : {0, 1})
        EXPECT_EQ(starts_any_early(launches_of(block, *executor, rank)), described.architecture >= 90) << block.name;
    }
  }
}

TEST(Cards, HaveEstimatesThatFollowTheirBandwidthAndCache) {
  const Target base = cuda::known_gpus().at("rtx3060");
  const Bindings typical{{0, 4096}};
  const Plan plan = make_plan(make_portable(blocks()[0].graph, Precision::fp16), {{{0, {1, 4096}}}, typical},
                              {.precision = Precision::fp16}, gpus(), base);
  const auto total = [&](int Target::* figure, int factor) {
    Target target = base;
    target.*figure *= factor;
    double microseconds = 0;
    for (const Routine& routine : plan.routines) microseconds += gpus().estimate(routine.task, typical, target);
    return microseconds;
  };
  for (const auto figure : {&Target::processors, &Target::cache_bytes, &Target::gigabytes_per_second})
    EXPECT_LT(total(figure, 8), total(figure, 1));
}

TEST(Cards, AnH100ActsAsAnRtx3060) {
  const Variable role("INGOT_ACT_AS", "rtx3060");
  const std::shared_ptr<Executor> executor = gpus().open(0);
  EXPECT_EQ(executor->target(), (Target{"cuda", "NVIDIA H100 80GB HBM3 as rtx3060", 86, 132, 99 << 10}));
  EXPECT_FALSE(starts_any_early(launches_of(blocks()[0], *executor)));
}

TEST(Cards, RefuseToActAsAnUnknownOrALargerGpu) {
  const Variable mocked("INGOT_MOCK_GPU", "rtx3060");
  for (const auto& [role, why] : {std::pair{"rtx306", "Give one of a100, l4"}, {"a100", "lacks"}, {"l4", "lacks"}}) {
    const Variable requested("INGOT_ACT_AS", role);
    EXPECT_THAT([] { gpus().open(0); }, testing::ThrowsMessage<Error>(testing::HasSubstr(why))) << role;
  }
}

void expect_cuda_12_0() {
  const std::shared_ptr<Executor> executor = gpus().open(0);
  EXPECT_EQ(mock_driver().newest_version, 12000);
  EXPECT_FALSE(starts_any_early(launches_of(blocks()[0], *executor)));
  std::_Exit(testing::Test::HasFailure() ? 1 : 0);
}

// The version is read once, so this needs a new process.
TEST(Drivers, HeldToCuda12AreAskedForNothingLaterAndGetPlainEdges) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Variable version("INGOT_CUDA_VERSION", "12.0");
  EXPECT_EXIT(expect_cuda_12_0(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace ingot::test
