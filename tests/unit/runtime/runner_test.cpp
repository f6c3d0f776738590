// The runtime on a device whose memory is not the host's, with every call counted.
#include "runtime/runner.h"

#include "ir/builder.h"
#include "support/expectations.h"
#include "support/fake_device.h"
#include "support/sample_graphs.h"

namespace ingot::test {
namespace {

struct Loaded {
  Loaded(FakeDevice& device, Graph source)
      : graph(std::move(source)),
        plan(device.plan_of(graph)),
        program(Program::load(plan, device, {"a", "b"}, {"y", "z"})),
        runner(*program, Device::cuda(), 0) {}

  void check(const std::vector<Tensor>& inputs) { expect_outputs(graph, inputs, runner.run(inputs)); }

  Graph graph;
  Plan plan;
  std::unique_ptr<const Program> program;
  Runner runner;
};

void run_control_flow(FakeDevice& device) {
  Loaded(device, filter_graph()).check({floats({40})});
  Loaded(device, branch_graph()).check({integers({}, {0}, DType::boolean), floats({5})});
  Loaded(device, loop_graph()).check({integers({}, {70}), floats({2})});
}

TEST(Runner, AWarmRunBindsAllocatesAndCapturesNothing) {
  FakeDevice device;
  Loaded loaded(device, layer_graph());
  const auto run_shapes = [&] {
    for (const int batch : {8, 2, 0}) loaded.check({floats({batch, 32})});
    return std::array<int, 3>{device.captures, device.binds, device.allocations};
  };
  EXPECT_EQ(run_shapes()[0], 0);
  EXPECT_EQ(run_shapes()[0], 0);  // They may have come back by chance.
  run_shapes();
  const auto warm = run_shapes();
  EXPECT_EQ(warm[0], 3);  // One graph for each shape.
  EXPECT_EQ(run_shapes(), warm);
}

TEST(Runner, AShapeThatComesTwiceInARowGetsAGraph) {
  FakeDevice device;
  Loaded loaded(device, layer_graph());
  for (int run = 0; run < 2; ++run) loaded.check({floats({5, 32})});
  EXPECT_EQ(device.captures, 1);
}

TEST(Runner, AKernelIsNotBoundAgainForASymbolThatLeavesItsSizesAlone) {
  Graph graph;
  Builder b(graph);
  const Value x = b.input("a", {DType::f32, {6}});
  b.output("y", -b.slice(x, 0, 0, min(b.input("b", {DType::f32, {Expr::symbol(0)}}).dim(0), 4)));
  FakeDevice device;
  Loaded loaded(device, graph);
  std::vector<int> binds;
  for (const int length : {4, 5, 9, 3, 7}) {
    loaded.check({floats({6}, length), floats({length})});
    binds.push_back(device.binds);
  }
  EXPECT_THAT(binds, testing::ElementsAre(1, 1, 1, 2, 3));
}

TEST(Runner, ALoopBindsItsBodyOnceForEachShape) {
  FakeDevice device;
  Loaded loaded(device, loop_graph());
  loaded.check({integers({}, {10}), floats({2})});
  const int binds = device.binds;
  loaded.check({integers({}, {10}), floats({2}, 2)});
  EXPECT_EQ(device.binds, binds);
}

TEST(Runner, AFailureAtAnyAllocationLeaksNothing) {
  FakeDevice device;
  run_control_flow(device);
  for (int allowed = 0, needed = device.allocations; allowed < needed; ++allowed) {
    device.allocations_left = allowed;
    EXPECT_THAT([&] { run_control_flow(device); }, fails(ErrorCode::out_of_memory, "needed"));
    EXPECT_EQ(device.live_bytes(), 0);
  }
}

TEST(Runner, RecoversFromRunningOutOfMemory) {
  FakeDevice device;
  Loaded loaded(device, layer_graph());
  for (int allowed = 0; allowed < 3; ++allowed) {
    const std::vector inputs{floats({4 << allowed, 32})};
    device.allocations_left = allowed;
    EXPECT_THAT([&] { loaded.check(inputs); }, fails(ErrorCode::out_of_memory, "needed"));
    device.allocations_left = -1;
    loaded.check(inputs);
  }
}

TEST(Runner, KeepsTheMemoryThatTheCallersGraphUses) {
  FakeDevice device;
  Loaded loaded(device, layer_graph());
  device.caller_is_capturing = true;
  for (int run = 0; run < 3; ++run) loaded.runner.enqueue(nullptr, std::vector{floats({2, 32})});
  EXPECT_EQ(device.captures, 0);
  const std::size_t small = device.live_bytes();
  device.caller_is_capturing = false;
  loaded.check({floats({64, 32})});

  FakeDevice other;
  Loaded uncaptured(other, layer_graph());
  const std::size_t idle = other.live_bytes();
  uncaptured.check({floats({64, 32})});
  EXPECT_EQ(device.live_bytes(), other.live_bytes() + small - idle);
}

/// The first input with the second after it.
Graph appending_graph() {
  Graph graph;
  Builder b(graph);
  const Value past = b.input("a", {DType::f32, {2, Expr::symbol(0), 4}});
  b.output("y", b.concat({past, b.input("b", {DType::f32, {2, 1, 4}})}, 1));
  return graph;
}

Tensor appended(Loaded& loaded, const Tensor& past) {
  loaded.runner.enqueue(nullptr, std::vector{past, floats({2, 1, 4})});
  return loaded.runner.output(0);
}

TEST(Runner, ACacheThatIsFedBackIsNeitherAllocatedNorCopied) {
  FakeDevice device;
  Loaded loaded(device, appending_graph());
  std::vector<Tensor> held{floats({2, 3, 4})};
  for (int step = 0; step < 2; ++step) held.push_back(appended(loaded, held.back()));
  const int allocations = device.allocations, launches = device.launches;
  for (int step = 0; step < 100; ++step) held.push_back(appended(loaded, held.back()));
  EXPECT_EQ(device.allocations, allocations);
  EXPECT_EQ(device.launches - launches, 100);
}

TEST(Runner, GoingBackToOnePastAllocatesNothingOnceWarm) {
  FakeDevice device;
  Loaded loaded(device, appending_graph());
  Tensor past = floats({2, 3, 4}), last;
  for (int generation = 0; generation < 4; ++generation, past = last) {
    for (int run = 0; run < 5; ++run) last = appended(loaded, past);
    const int allocations = device.allocations;
    for (int run = 0; run < 5; ++run) last = appended(loaded, past);
    EXPECT_EQ(device.allocations, allocations) << generation;
  }
}

TEST(Runner, APresentStaysWhereACapturedRunWritesIt) {
  FakeDevice device;
  Loaded loaded(device, appending_graph());
  const Tensor past = appended(loaded, appended(loaded, floats({2, 3, 4})));
  device.caller_is_capturing = true;
  const Tensor captured = appended(loaded, past);
  device.caller_is_capturing = false;
  EXPECT_EQ(appended(loaded, past).data(), captured.data());
}

TEST(Runner, NamesTheNodeThatPreventsCapture) {
  FakeDevice device;
  Loaded loaded(device, filter_graph());
  device.caller_is_capturing = true;
  EXPECT_THAT([&] { loaded.runner.enqueue(nullptr, std::vector{floats({2})}); },
              fails(ErrorCode::unsupported, "'positive'"));
}

TEST(Runner, TestsShapesAgainstEachOtherAndTheModel) {
  Graph graph;
  Builder b(graph);
  const Expr n = Expr::symbol(0);
  const Value first = b.input("a", {DType::f32, {n}});
  b.output("y", first + b.input("b", {DType::f32, {n}}));
  b.require(equal(n % 2, 0), "the length must be even");
  FakeDevice device;
  Loaded loaded(device, graph);
  EXPECT_THAT([&] { loaded.check({floats({2}), floats({4})}); },
              fails(ErrorCode::invalid_argument, "'b'", "[4]", "[2]"));
  EXPECT_THAT([&] { loaded.check({floats({3}), floats({3})}); }, fails(ErrorCode::invalid_argument, "[3]", "even"));
  loaded.check({floats({4}), floats({4})});
}

}  // namespace
}  // namespace ingot::test
