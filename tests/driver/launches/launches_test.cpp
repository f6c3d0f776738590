// What the GPU's back end asks of the driver as shapes change.
#include "compile/compile.h"
#include "driver/mock_driver.h"
#include "ir/builder.h"
#include "runtime/modules.h"
#include "runtime/runner.h"
#include "support/expectations.h"
#include "support/sample_graphs.h"
#include "tune/tuner.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::Field;

class Launches : public testing::Test {
 protected:
  /// Untuned, since the mock computes nothing.
  void load(const std::function<Value(Builder&, Value)>& layers, const Shape& shape, const Bindings& typical) {
    Graph graph;
    Builder b(graph);
    b.output("y", layers(b, b.input("x", {DType::f16, shape})));
    const BuildOptions options{.device = Device::cuda(), .effort = 0};
    const Backend& backend = backend_for(Device::Kind::cuda);
    Executor& executor = executor_for(Device::cuda());
    plan_ = make_plan(make_portable(graph, Precision::as_model), {{}, typical}, options, backend, executor.target());
    tune(plan_, typical, options, backend, executor.target(), nullptr);
    program_ = Program::load(plan_, executor, {"x"}, {"y"});
    runner_.emplace(*program_, Device::cuda(), 0);
  }

  void load_dense_and_norm() {
    const auto layers = [](Builder& b, Value x) {
      return b.softmax(b.matmul(x, b.constant(floats({128, 256}).to(DType::f16))), {1});
    };
    load(layers, {Expr::symbol(0, {0, 4096}), 128}, {{0, 512}});
  }

  const MockDriver& run(const Extents& shape) {
    const Tensor x = Tensor::borrow(memory_.data(), DType::f16, shape, Device::cuda());
    mock_driver() = {};
    runner_->enqueue(nullptr, std::vector{x});
    return mock_driver();
  }

 private:
  Plan plan_;
  std::unique_ptr<const Program> program_;
  std::optional<Runner> runner_;
  Tensor memory_{DType::f16, {1 << 20}, Device::cuda()};
};

TEST_F(Launches, ANewShapeChangesGridsAndTensorMapsAndMakesNothing) {
  load_dense_and_norm();
  const std::vector<MockLaunch> widest = run({4096, 128}).launches;
  ASSERT_THAT(widest, ElementsAre(Field(&MockLaunch::function, "product"), Field(&MockLaunch::function, "nest")));
  for (const unsigned rows : {17, 77, 2048}) {
    const MockDriver& driver = run({rows, 128});
    EXPECT_THAT(driver.tensor_maps, ElementsAre(ElementsAre(128, rows)));
    EXPECT_EQ(driver.launches.at(1).blocks, (rows * widest[1].blocks + 4095) / 4096);
    for (const char* costly : {"cuMemAlloc", "cuGraphCreate", "cuModuleLoadData", "cuStreamSynchronize"}) {
      EXPECT_FALSE(driver.calls.contains(costly)) << costly;
    }
  }
  EXPECT_THAT(run({0, 128}).launches, testing::IsEmpty());
}

TEST_F(Launches, BranchesOfAGraphWaitOnlyForWhatTheyRead) {
  const auto layers = [](Builder& b, Value x) {
    const Value trunk = b.softmax(x, {1});
    const auto branch = [&](double gain) { return b.softmax(b.softmax(trunk * gain, {0}), {1}); };
    return b.softmax(branch(2) + branch(3), {0});
  };
  load(layers, {64, 128}, {});
  run({64, 128});
  const MockDriver& driver = run({64, 128});
  // A line would have one edge fewer than it has nodes.
  EXPECT_EQ(driver.calls.at("cuGraphAddDependencies"), driver.calls.at("cuGraphAddKernelNode"));
}

TEST_F(Launches, ARepeatedShapeIsOneGraphOfTheSameLaunches) {
  load_dense_and_norm();
  std::vector<MockLaunch> expected = run({300, 128}).launches;
  EXPECT_TRUE(expected.at(1).starts_early);
  expected[0].starts_early = false;
  run({300, 128});
  const MockDriver& driver = run({300, 128});
  EXPECT_EQ(driver.launches, expected);
  EXPECT_EQ(driver.calls.at("cuGraphLaunch"), 1);
  EXPECT_FALSE(driver.calls.contains("cuLaunchKernelEx"));
}

TEST_F(Launches, AFewRowsBypassANormAndItsProduct) {
  const auto layers = [](Builder& b, Value x) {
    return b.matmul(b.norm(x, {{1}, 1e-5, false}), b.constant(floats({128, 256}).to(DType::f16)));
  };
  load(layers, {Expr::symbol(0, {1, 4096}), 128}, {{0, 512}});
  EXPECT_THAT(run({8, 128}).launches, ElementsAre(Field(&MockLaunch::function, "staged")));
  EXPECT_THAT(run({16, 128}).launches,
              ElementsAre(Field(&MockLaunch::function, "prepare"), Field(&MockLaunch::function, "held")));
  EXPECT_THAT(run({17, 128}).launches,
              ElementsAre(Field(&MockLaunch::function, "nest"), Field(&MockLaunch::function, "product")));
}

TEST_F(Launches, RunsThatDifferInOneKernelPatchAGraph) {
  const auto layers = [](Builder& b, Value x) {
    x = b.reduce(x, {Reduction::max, {0}});
    for (int i = 0; i < 6; ++i) x = b.softmax(x, {1});
    return x;
  };
  load(layers, {Expr::symbol(0, {1, 64}), 128}, {{0, 32}});
  const std::size_t count = run({1, 128}).launches.size();
  for (std::int64_t rows = 2; rows < 10; ++rows) run({rows, 128});
  const MockDriver& driver = run({10, 128});
  EXPECT_EQ(driver.launches.size(), count);
  EXPECT_EQ(driver.calls.at("cuGraphExecKernelNodeSetParams"), 1);
  EXPECT_FALSE(driver.calls.contains("cuLaunchKernelEx"));
}

TEST_F(Launches, ASortTakesAsManyRoundsAsItsLengthNeeds) {
  const auto sort = [](Builder& b, Value x) { return b.add(op::Sort{0}, {x}, {{DType::i64, x.shape()}})[0]; };
  load(sort, {Expr::symbol(0, {1, 1 << 20})}, {{0, 10000}});
  EXPECT_THAT(run({50}).launches, ElementsAre(Field(&MockLaunch::function, "count")));
  EXPECT_THAT(run({100}).launches, ElementsAre(Field(&MockLaunch::function, "make_runs")));
  const std::size_t rounds = run({10000}).launches.size();
  EXPECT_GT(rounds, 1);
  EXPECT_GT(run({1 << 20}).launches.size(), rounds);
}

}  // namespace
}  // namespace ingot::test
