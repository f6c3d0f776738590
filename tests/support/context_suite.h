// What a Context promises on every device. Each test executable includes this once and instantiates ContextTest.
#pragma once

#include <malloc.h>

#include <algorithm>
#include <array>
#include <random>
#include <thread>

#include "ir/builder.h"
#include "support/expectations.h"
#include "support/sample_graphs.h"

namespace ingot::test {

/// By anything, in this process or not. The executable defines it.
std::size_t bytes_used_on(Device device);

class ContextTest : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    try {
      device().model();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  static Device device() { return GetParam(); }

  // Three times, since a run is first launched, then captured, then replayed.
  static void check_run(Context& context, const Graph& graph, const std::vector<Tensor>& inputs) {
    Tensors named;
    for (const Port& input : graph.inputs) named.emplace(input.name, inputs[named.size()]);
    for (int run = 0; run < 3; ++run) {
      const Tensors results = context.run(named);
      std::vector<Tensor> outputs;
      for (const Port& output : graph.outputs) outputs.push_back(results.at(output.name));
      expect_outputs(graph, inputs, outputs);
    }
  }

  const Graph layer_ = layer_graph();
};

TEST_P(ContextTest, RunsAtAnyShape) {
  Context context = engine_of(layer_, device()).context();
  for (const int batch : {3, 0, 70, 1, 3}) check_run(context, layer_, {floats({batch, 32}, batch)});
}

TEST_P(ContextTest, ManyBranchesGiveTheSameResultEveryTime) {
  Graph graph;
  Builder b(graph);
  const Value x = b.input("x", {DType::f32, {Expr::symbol(0, {1, 64}), 24}});
  std::vector<Value> ends(12, x);
  for (int branch = 0; Value& end : ends) {
    for (int step = 0, steps = 2 + branch++ % 4; step < steps; ++step)
      end = b.softmax(end * static_cast<double>(branch), {step % 2});
  }
  b.output("y", b.concat(ends, 1));
  Context context = engine_of(graph, device()).context();
  for (int run = 0; run < 8; ++run) check_run(context, graph, {floats({40, 24}, run)});
}

TEST_P(ContextTest, SizesMayDependOnData) {
  const Graph graph = filter_graph();
  Context context = engine_of(graph, device()).context();
  for (const int size : {9, 0, 300, 1}) check_run(context, graph, {floats({size}, size)});
}

TEST_P(ContextTest, BranchesMayDifferInShape) {
  const Graph graph = branch_graph();
  Context context = engine_of(graph, device()).context();
  for (const int flag : {1, 0, 1}) check_run(context, graph, {integers({}, {flag}, DType::boolean), floats({5})});
}

TEST_P(ContextTest, LoopsMayGrow) {
  const Graph graph = loop_graph();
  Context context = engine_of(graph, device()).context();
  for (const int trips : {3, 0, 80, 1}) check_run(context, graph, {integers({}, {trips}), floats({2})});
}

TEST_P(ContextTest, AnIndexOutOfRangeNamesItsNode) {
  const Graph graph = lookup_graph();
  Context context = engine_of(graph, device()).context();
  EXPECT_THAT([&] { context.run({{"ids", integers({2}, {3, 10})}}); },
              fails(ErrorCode::invalid_argument, "index 10 is out of range", "length 10", "'lookup'"));
  EXPECT_THAT([&] { context.run({{"ids", integers({1}, {-12})}}); }, fails(ErrorCode::invalid_argument, "index -12 "));
  check_run(context, graph, {integers({2}, {9, -10})});
}

TEST_P(ContextTest, FloatsReadThroughABadIndexAreNaN) {
  for (const DType table : {DType::f32, DType::i8}) {
    Graph graph;
    Builder b(graph);
    const Value rows =
        b.gather(b.constant(integers({3, 2}, {1, 2, 3, 4, 5, 6}).to(table)), b.input("ids", {DType::i64, {4}}), 0);
    b.output("y", b.map(Fn::max, {b.cast(rows, DType::f32) * 0.5, b.scalar(DType::f32, 0)}));
    Context context = engine_of(graph, device()).context();
    context.bind("ids", integers({4}, {-1, 3, 0, -4}).to(device()));
    context.enqueue(Stream(device()));
    EXPECT_THROW(context.wait(), Error);
    EXPECT_THAT(elements(context.output("y")),
                testing::Pointwise(testing::NanSensitiveFloatEq(), {2.5F, 3.F, NAN, NAN, .5F, 1.F, NAN, NAN}));
  }
}

TEST_P(ContextTest, EachRunIsCountedInItsDraws) {
  const Engine engine = engine_of(draws_graph(), device());
  Context context = engine.context();
  const auto draws = [](Context& of) { return elements(of.run({}).at("y")); };
  for (int lap = 0; lap < 2; ++lap) {
    context.seed(7);
    for (int run = 0; run < 4; ++run) EXPECT_THAT(draws(context), testing::ElementsAre(run, 7));
  }
  Context first = engine.context(), second = engine.context();
  EXPECT_NE(draws(first)[1], draws(second)[1]);
}

TEST_P(ContextTest, ALoopMayBeCancelled) {
  int trips = 0;
  const Graph graph = loop_graph();
  Context context = engine_of(graph, device()).context({.keep_going = [&] { return ++trips != 5; }});
  EXPECT_THAT([&] { context.run({{"trips", integers({}, {1'000'000'000})}, {"x", floats({2})}}); },
              fails(ErrorCode::cancelled, "cancelled"));
  check_run(context, graph, {integers({}, {3}), floats({2})});
}

TEST_P(ContextTest, TakesUnalignedMemory) {
  const Stream stream(device());
  const Tensor x = floats({3, 32}), memory(DType::f32, {200}, device());
  const auto at = [&](int offset) {
    return Tensor::borrow(static_cast<float*>(memory.data()) + offset, DType::f32, {3, 32}, device());
  };
  at(1).copy_from(x, stream);
  Context context = engine_of(layer_, device()).context();
  context.bind("x", at(1));
  context.bind("y", at(99));
  context.enqueue(stream);
  context.wait();
  expect_outputs(layer_, {x}, {at(99)});
}

TEST_P(ContextTest, AnOutputMayBeTheNextInput) {
  const Stream stream(device());
  Context context = engine_of(layer_, device()).context();
  Tensor x = floats({3, 32}).to(device());
  for (int run = 0; run < 4; ++run) {
    const Tensor before(DType::f32, x.shape());
    before.copy_from(x, stream);
    context.bind("x", x);
    context.enqueue(stream);
    context.wait();
    x = context.output("y");
    expect_outputs(layer_, {before}, {x});
  }
}

TEST_P(ContextTest, ProfilingLeavesTheRightOutputs) {
  Context context = engine_of(layer_, device()).context();
  const Tensor x = floats({3, 32});
  context.bind("x", x.to(device()));
  const std::vector<StepTiming> steps = context.profile(Stream(device()));
  ASSERT_FALSE(steps.empty());
  EXPECT_THAT(steps[0].nodes, testing::Contains("dense"));
  EXPECT_EQ(steps[0].flops, 2 * 3 * 32 * 32);
  EXPECT_GT(steps[0].milliseconds, 0);
  expect_outputs(layer_, {x}, {context.output("y")});
}

TEST_P(ContextTest, SurvivesEveryOrderOfDestructionWithWorkInFlight) {
  const std::vector<std::byte> bytes = engine_of(layer_, device()).serialize();
  const Tensor x = floats({4, 32});
  std::array order{0, 1, 2, 3, 4};
  do {
    const auto hold = [](auto object) { return std::make_shared<decltype(object)>(std::move(object)); };
    auto engine = hold(Engine::load(bytes, {.device = device()}));
    auto context = hold(engine->context());
    auto stream = hold(Stream(device()));
    auto input = hold(x.to(device()));
    context->bind("x", *input);
    for (int run = 0; run < 3; ++run) context->enqueue(*stream);
    auto event = hold(stream->record());
    const Tensor y = context->output("y");

    std::array<std::shared_ptr<void>, 5> objects{std::move(engine), std::move(context), std::move(stream),
                                                 std::move(input), std::move(event)};
    for (const int object : order) objects[object].reset();
    expect_outputs(layer_, {x}, {y});
  } while (std::ranges::next_permutation(order).found);
}

TEST_P(ContextTest, SixteenThreadsShareAnEngineAndAContext) {
  const Engine engine = engine_of(layer_, device());
  Context shared = engine.context();
  std::vector<std::jthread> threads;
  for (int id = 0; id < 16; ++id) {
    threads.emplace_back([&, id] {
      for (int round = 0; round < 3; ++round) {
        Context own = engine.context();
        for (Context* context : {&own, &shared}) check_run(*context, layer_, {floats({1 + (id + round) % 5, 32}, id)});
      }
    });
  }
}

TEST_P(ContextTest, RunsOnDifferentStreamsAreOrdered) {
  // Each run reads what the one before it wrote, in place, so any overlap changes the result.
  constexpr int kThreads = 4, kRuns = 8;
  const Engine engine = engine_of(layer_, device());
  const auto run_in_place = [&](int threads, int runs) {
    const Tensor state = floats({64, 32}).to(device());
    Context context = engine.context({.threads = 1});
    context.bind("x", state);
    context.bind("y", state);
    std::vector<std::jthread> pool;
    for (int i = 0; i < threads; ++i) {
      pool.emplace_back([&] {
        for (int run = 0; run < runs; ++run) context.enqueue(Stream(device()));
      });
    }
    pool.clear();
    context.wait();
    const Tensor host = state.to(Device::cpu());
    return std::vector(host.values<float>().begin(), host.values<float>().end());
  };
  EXPECT_EQ(run_in_place(kThreads, kRuns), run_in_place(1, kThreads * kRuns));
}

TEST_P(ContextTest, TwoMayShareTheCallersMemory) {
  const Engine engine = engine_of(layer_, device(), {{{"x", {{1, 32}, {8, 32}, {4000, 32}}}}});
  EXPECT_LT(engine.memory_bytes(0, {{"x", {100, 32}}}), engine.memory_bytes());
  const Tensor room(DType::u8, {static_cast<std::int64_t>(engine.memory_bytes()) + 256}, device());
  auto* const aligned = static_cast<std::byte*>(room.data()) + -reinterpret_cast<std::uintptr_t>(room.data()) % 256;
  std::array contexts{engine.context(), engine.context(), engine.context()};
  for (Context& context : std::span(contexts).first(2))
    context.use_memory(Tensor::borrow(aligned, DType::u8, {room.count() - 256}, device()));
  for (const int batch : {4000, 7}) {
    for (Context& context : contexts) check_run(context, layer_, {floats({batch, 32}, batch)});
  }
  EXPECT_LT(contexts[0].memory_bytes(), contexts[2].memory_bytes());
}

TEST_P(ContextTest, ItsMemoryMayComeFromTheCaller) {
  std::vector<std::weak_ptr<void>> given;
  bool refuses = true;
  const auto allocator = [&](std::size_t bytes) -> std::shared_ptr<void> {
    if (refuses) return nullptr;
    const Tensor room(DType::u8, {static_cast<std::int64_t>(bytes) + 256}, device());
    const std::shared_ptr<void> memory(
        static_cast<std::byte*>(room.data()) + -reinterpret_cast<std::uintptr_t>(room.data()) % 256, [room](void*) {});
    given.push_back(memory);
    return memory;
  };
  std::optional context = engine_of(layer_, device()).context({.allocator = allocator});
  EXPECT_THAT([&] { context->run({{"x", floats({9, 32})}}); }, fails(ErrorCode::out_of_memory, "allocator"));
  refuses = false;
  check_run(*context, layer_, {floats({9, 32})});
  EXPECT_FALSE(given.empty());
  context.reset();
  EXPECT_TRUE(std::ranges::all_of(given, &std::weak_ptr<void>::expired));
}

TEST_P(ContextTest, RunningOutOfMemoryLeavesTheProcessUsable) {
  Context context = engine_of(layer_, device()).context();
  EXPECT_THAT([&] { Tensor(DType::f32, {std::int64_t{1} << 43}, device()); }, fails(ErrorCode::out_of_memory, "iB"));
  check_run(context, layer_, {floats({2, 32})});
}

#ifdef __GLIBC__
TEST_P(ContextTest, MemoryStaysFlatOverRandomShapesAndNewEngines) {
  const Engine engine = engine_of(layer_, device());
  const std::vector<std::byte> bytes = engine.serialize();
  Context kept = engine.context({.threads = 1});
  const Tensor values = floats({48, 32});
  std::mt19937 random(1);
  const auto memory_after = [&](int runs) {
    for (int run = 0; run < runs; ++run) {
      const Tensors inputs{{"x", Tensor::borrow(values.data(), DType::f32, {1 + static_cast<int>(random() % 48), 32})}};
      kept.run(inputs);
      if (run % 100 == 0) Engine::load(bytes, {.device = device()}).context({.threads = 1}).run(inputs);
    }
    return std::pair(static_cast<std::size_t>(mallinfo().uordblks), bytes_used_on(device()));
  };
  const auto [host_before, device_before] = memory_after(2'000);
  const auto [host, on_device] = memory_after(100'000);
  EXPECT_LE(host, host_before + (1 << 20));
  EXPECT_LE(on_device, device_before + (2 << 20));
}
#endif

// Constructed before any back end or driver is loaded, and so destroyed after they have shut down.
inline std::optional<Context> immortal;

TEST_P(ContextTest, MayOutliveMain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_with_work_in_flight = [&] {
    immortal = engine_of(layer_, device()).context();
    immortal->bind("x", floats({4, 32}).to(device()));
    for (int run = 0; run < 3; ++run) immortal->enqueue(Stream(device()));
    std::exit(0);
  };
  EXPECT_EXIT(exit_with_work_in_flight(), testing::ExitedWithCode(0), "");
}

}  // namespace ingot::test
