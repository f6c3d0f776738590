#include "tune/tuner.h"

#include <thread>

#include "compile/compile.h"
#include "ir/builder.h"
#include "plan/variant.h"
#include "runtime/runner.h"
#include "support/expectations.h"
#include "support/fake_device.h"
#include "support/sample_graphs.h"
#include "tune/efforts.h"
#include "tune/trial.h"

namespace ingot::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;

Tactic tactic(std::string kernel, std::int64_t microseconds) { return {std::move(kernel), {{"us", microseconds}}}; }

class TunerTest : public testing::Test {
 protected:
  // The tactic that all routines end up with.
  std::string winner(std::vector<Tactic> offered, const Bindings& typical = {{0, 4}}) {
    device_.offered = std::move(offered);
    tune(plan_, typical, options_, device_, device_.target(), &device_);
    for (const Routine& routine : plan_.routines) {
      EXPECT_EQ(routine.tactic, plan_.routines[0].tactic);
      EXPECT_EQ(routine.code, "code of " + text(routine.tactic));
    }
    return plan_.routines[0].tactic.kernel;
  }

  FakeDevice device_;
  Plan plan_ = device_.plan_of(layer_graph());
  BuildOptions options_{.device = Device::cpu(), .effort = 1};
  TemporaryFolder folder_;
  Warnings warnings_;
  Variable lenient_{"INGOT_CHECK_KERNELS", ""};
};

TEST_F(TunerTest, ChoosesTheFastest) {
  EXPECT_EQ(winner({tactic("slow", 900), tactic("fast", 50), tactic("close", 51), tactic("awful", 90000)}), "fast");
  EXPECT_TRUE(warnings_.messages.empty());
  EXPECT_EQ(device_.live_bytes(), 0);
}

TEST_F(TunerTest, DropsWhatIsWrongOrFailsWithAWarning) {
  const std::vector<std::string> bad{"lazy", "wrong", "broken", "invalid"};
  std::vector offered{tactic("right", 100)};
  for (const std::string& kernel : bad) offered.push_back(tactic(kernel, 1));
  EXPECT_EQ(winner(offered), "right");
  for (const std::string& kernel : bad) {
    EXPECT_THAT(warnings_.messages, Contains(AllOf(HasSubstr("[" + kernel), HasSubstr("matmul f32["))));
  }
}

TEST_F(TunerTest, JoinsAPairOnlyIfItIsFasterAndTheCacheRemembers) {
  Graph graph;
  Builder b(graph);
  const Value weights = b.constant(floats({8, 8}));
  b.output("y", b.matmul(b.map(Fn::tanh, {b.matmul(b.input("x", {DType::f32, {4, 8}}), weights)}), weights));
  const Plan apart = device_.plan_of(graph);
  device_.guess = 1;
  for (const auto& [extra, steps] : {std::pair{50, 1}, {150, 2}}) {
    options_.timing_cache = folder_.path() / std::to_string(extra);
    for (const bool is_cached : {false, true}) {
      plan_ = apart;
      device_.timings = 0;
      winner({{"plain", {{"us", 100}, {"pair", extra}}}});
      EXPECT_EQ(plan_.steps.size(), steps);
      EXPECT_EQ(device_.timings == 0, is_cached);
    }
  }
}

TEST_F(TunerTest, FailsIfNothingIsRight) {
  EXPECT_THAT([&] { winner({tactic("wrong", 1), tactic("lazy", 1)}); }, fails(ErrorCode::device, "no kernel works"));
}

TEST_F(TunerTest, ALoneCandidateIsCheckedToo) {
  EXPECT_THAT([&] { winner({tactic("wrong", 1)}); }, fails(ErrorCode::device, "no kernel works"));
}

TEST_F(TunerTest, ANarrowMissIsNotKeptEither) {
  EXPECT_THAT([&] { winner({tactic("nearly", 1), tactic("nearly", 2)}); }, fails(ErrorCode::device, "no kernel works"));
}

TEST_F(TunerTest, ChecksTasksThatRereadTheirOutputOrSumVeryManyTerms) {
  for (const bool rereads : {true, false}) {
    NestBuilder nest({1});
    const std::int64_t count = rereads ? 9 : 1'100'000;
    if (rereads) nest.store(0, {0}, nest.constant(DType::f32, 0.0));
    const Scalar term = nest.load(0, DType::f32, nest.begin_stage({count}, rereads));
    const Scalar sum = rereads ? nest.reload(0, DType::f32, {0}) + term : nest.reduce(Reduction::sum, term);
    if (!rereads) nest.end_stage();
    nest.store(0, {0}, sum);
    if (rereads) nest.end_stage();
    const Task task{.nest = nest.finish(), .inputs = {{DType::f32, {count}, {1}}}, .outputs = {{DType::f32, {1}, {1}}}};
    plan_ = {.buffers = {{}, {}}, .routines = {{task}}, .steps = {{.routine = 0, .inputs = {0}, .outputs = {1}}}};
    EXPECT_EQ(winner({tactic("lazy", 1), tactic("right", 90000)}), "right");
  }
}

TEST_F(TunerTest, ACachedWinnerIsCheckedAgain) {
  options_.timing_cache = folder_.path() / "cache";
  const Tactic fast = tactic("fast", 50);
  winner({fast, tactic("slow", 900)});
  device_.spoilt = fast.kernel;
  EXPECT_EQ(winner({fast, tactic("slow", 900)}), "slow");
}

TEST_F(TunerTest, WhenStrictADroppedKernelFailsTheBuildEvenAtEffortZero) {
  const Variable strict("INGOT_CHECK_KERNELS", "1");
  for (const int effort : {0, 1}) {
    options_.effort = effort;
    EXPECT_THAT([&] { winner({tactic("wrong", 1), tactic("right", 9)}); }, fails(ErrorCode::internal, "[wrong"));
  }
}

TEST_F(TunerTest, EffortZeroTakesTheFirstThatCompiles) {
  options_.effort = 0;
  EXPECT_EQ(winner({tactic("invalid", 1), tactic("slow", 900), tactic("fast", 50)}), "slow");
  EXPECT_EQ(device_.launches, 0);
}

TEST_F(TunerTest, TheCacheReplaysWithoutTiming) {
  options_.timing_cache = folder_.path() / "cache";
  const std::vector offered{tactic("slow", 900), tactic("fast", 50)};
  winner(offered);
  device_.timings = 0;
  EXPECT_EQ(winner(offered), "fast");
  EXPECT_EQ(device_.timings, 0);
  EXPECT_EQ(winner({tactic("slow", 900), tactic("new", 60)}), "new");            // The winner is no longer offered.
  EXPECT_EQ(winner({tactic("new", 60), tactic("fast", 50)}, {{0, 5}}), "fast");  // Another size.
}

TEST_F(TunerTest, NeverOverwritesAFileThatIsNotACache) {
  options_.timing_cache = folder_.write("notes", "precious");
  EXPECT_THAT([&] { winner({tactic("only", 1)}); }, fails(ErrorCode::invalid_argument, "notes", "not a timing cache"));
}

TEST_F(TunerTest, AFamilyCanBeForced) {
  const Variable variable("INGOT_TACTICS", "absent,slow");
  EXPECT_EQ(winner({tactic("fast", 50), tactic("slow", 900), tactic("slo", 50)}), "slow");
  EXPECT_EQ(winner({tactic("other", 900), tactic("fast", 50)}), "fast");
}

TEST_F(TunerTest, ReportsOnTheBuildingThreadAndStopsWhenTold) {
  options_.progress = [builder = std::this_thread::get_id()](const Progress& progress) {
    EXPECT_EQ(std::this_thread::get_id(), builder);
    return !progress.phase.starts_with("Compiling") || progress.done == 0;
  };
  EXPECT_THAT([&] { winner({tactic("slow", 900), tactic("fast", 50)}); }, fails(ErrorCode::cancelled, "cancelled"));
  EXPECT_EQ(device_.live_bytes(), 0);
}

TEST_F(TunerTest, CloseRivalsMeetAgainInTheWholePlan) {
  const std::vector offered{Tactic{"sprinter", {{"us", 50}, {"cold", 20}}}, tactic("steady", 55), tactic("slow", 90)};
  EXPECT_EQ(winner(offered), "sprinter");
  options_.effort = 3;
  options_.timing_cache = folder_.path() / "cache";
  EXPECT_EQ(winner(offered), "steady");
  device_.timings = 0;
  EXPECT_EQ(winner(offered), "steady");
  EXPECT_EQ(device_.timings, 0);
}

TEST(Variants, FollowTheSizeOfOperandsEvenIfOneIsEmpty) {
  const auto rows = [](const Expr& count) { return Operand{DType::f32, {count, 8}, {8, 1}}; };
  const Expr past = Expr::symbol(0), fresh = Expr::symbol(1);
  const Task task{.inputs = {rows(past), rows(fresh)}, .outputs = {rows(past + fresh)}};
  EXPECT_EQ(problem_size(task).evaluate({{0, 0}, {1, 100}}), 1600);
}

TEST_F(TunerTest, AWideProfileRunsEachSizeWithItsOwnWinner) {
  const Graph graph = layer_graph();
  plan_ = make_plan(graph, {{{0, {1, 64}}}}, options_, device_, device_.target());
  const auto line = [](const char* name, int us, int each) { return Tactic{name, {{"us", us}, {"each", each}}}; };
  EXPECT_EQ(winner({line("small", 0, 100), line("middle", 200, 20), line("large", 800, 0)}, {{0, 8}}), "middle");

  const auto program = Program::load(plan_, device_, {"x"}, {"y"});
  Runner runner(*program, Device::cuda(), 0);
  const std::map<int, std::string> chosen{{1, "small"},   {2, "small"},  {3, "middle"},
                                          {22, "middle"}, {23, "large"}, {64, "large"}};
  for (const auto& [batch, kernel] : chosen) {
    device_.history.clear();
    const std::vector inputs{floats({batch, 32})};
    expect_outputs(graph, inputs, runner.run(inputs));
    EXPECT_THAT(device_.history, testing::ElementsAre(std::pair(kernel, false), std::pair(kernel, true)));
  }
}

TEST(Efforts, AreLessOnlyForTheMinorTasksOfALargePlan) {
  Plan plan;
  for (int i = 0; i < 100; ++i) {
    plan.routines.push_back({.task = {.anchor_inputs = i}});
    plan.steps.push_back({.routine = i});
  }
  plan.steps.insert(plan.steps.end(), 50, {.routine = 0});
  const auto time = [](const Task& task) { return 1.0 + task.anchor_inputs; };
  std::vector<int> expected(100, 3);
  std::fill_n(expected.begin() + 1, 40, 1);
  EXPECT_EQ(efforts_for(plan, 3, time), expected);
  EXPECT_THAT(efforts_for(plan, 4, time), testing::Each(4));
  plan.routines.resize(60);
  plan.steps.resize(60);
  EXPECT_THAT(efforts_for(plan, 3, time), testing::Each(3));
}

TEST_F(TunerTest, ATrialMeasuresErrorAndTime) {
  const Task& task = plan_.routines.back().task;
  const Trial trial(task, {{0, 9000}}, device_);  // Large enough for the data to repeat.
  const Verdict verdict = trial.run({task, tactic("right", 700)}, 500);
  EXPECT_TRUE(verdict.right);
  EXPECT_EQ(verdict.error, 0);
  EXPECT_DOUBLE_EQ(verdict.microseconds, 700);
  EXPECT_FALSE(trial.run({task, tactic("lazy", 1)}).right);
}

}  // namespace
}  // namespace ingot::test
