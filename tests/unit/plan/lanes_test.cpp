#include "plan/lanes.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "plan/memory.h"

namespace ingot {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

void add_step(Plan& plan, std::vector<int> inputs, int output, std::int64_t offset = 0) {
  plan.buffers.resize(std::max<std::size_t>(plan.buffers.size(), output + 1));
  plan.steps.push_back(
      {.routine = static_cast<int>(plan.routines.size()), .inputs = std::move(inputs), .outputs = {output}});
  plan.routines.push_back({.task = {.outputs = {{.offset = offset}}}});
}

/// Two branches of two steps, which end in the halves of one buffer.
Plan forked(int lanes) {
  Plan plan{.lanes = lanes};
  add_step(plan, {}, 0);
  add_step(plan, {0}, 1);
  add_step(plan, {1}, 2);
  add_step(plan, {0}, 3);
  add_step(plan, {3}, 2, 64);
  add_step(plan, {2}, 4);
  return plan;
}

TEST(Lanes, InOneEachStepFollowsTheLast) {
  const std::vector<StepOrder> order = order_of(forked(1));
  for (int step = 1; step < std::ssize(order); ++step) {
    EXPECT_THAT(order[step].awaited, ElementsAre(step - 1));
    EXPECT_EQ(order[step].overlaps_until, step);
  }
}

TEST(Lanes, BranchesMeetOnlyAtTheirReaderAndShareNoMemory) {
  const std::vector<StepOrder> order = order_of(forked(2));
  EXPECT_THAT(order[3].awaited, ElementsAre(0));
  EXPECT_THAT(order[4].awaited, ElementsAre(3));
  EXPECT_THAT(order[5].awaited, UnorderedElementsAre(2, 4));
  EXPECT_EQ(lifetimes_of(forked(1))[1].last, 2);
  EXPECT_EQ(lifetimes_of(forked(2))[1].last, 4);
}

/// Buffers are written more than once, and some steps are the host's.
Plan random_plan(std::mt19937& random) {
  Plan plan{.lanes = 1 + static_cast<int>(random() % kMostLanes)};
  add_step(plan, {}, 0);
  for (int step = 1; step < 40; ++step) {
    const auto earlier = [&] { return static_cast<int>(random() % plan.buffers.size()); };
    std::vector<int> inputs(random() % 3);
    std::ranges::generate(inputs, earlier);
    add_step(plan, inputs, random() % 6 == 0 ? earlier() : static_cast<int>(plan.buffers.size()));
    if (random() % 25 == 0) plan.steps.back().host_op = op::BindDims{};
  }
  return plan;
}

TEST(Lanes, StepsThatMayOverlapNeverTouchTheSameMemory) {
  std::mt19937 random(1);
  int overlaps = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const Plan plan = random_plan(random);
    const std::vector<StepOrder> order = order_of(plan);
    const std::vector<Lifetime> lifetimes = lifetimes_of(plan);
    std::vector<std::set<int>> ended(order.size());
    for (int later = 0; later < std::ssize(order); ++later) {
      for (const int step : order[later].awaited) {
        ended[later].insert(step);
        ended[later].insert(ended[step].begin(), ended[step].end());
      }
      for (int step = 0; step < later; ++step) {
        if (ended[later].contains(step)) continue;
        ++overlaps;
        const Step &a = plan.steps[step], &b = plan.steps[later];
        ASSERT_FALSE(a.host_op || b.host_op);
        ASSERT_NE(a.outputs, b.outputs);
        ASSERT_EQ(std::ranges::count(b.inputs, a.outputs[0]) + std::ranges::count(a.inputs, b.outputs[0]), 0);
        ASSERT_GE(order[step].overlaps_until, later);
        ASSERT_GE(lifetimes[a.outputs[0]].last, later);
        for (const int buffer : a.inputs) ASSERT_GE(lifetimes[buffer].last, later);
      }
    }
  }
  EXPECT_GT(overlaps, 0);
}

}  // namespace
}  // namespace ingot
