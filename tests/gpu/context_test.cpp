#include <unistd.h>

#include "cuda/device/driver.h"
#include "runtime/modules.h"
#include "support/cache_suite.h"
#include "support/context_suite.h"

namespace ingot::test {

std::size_t bytes_used_on(Device device) {
  const auto entered = executor_for(device).enter();
  std::size_t free = 0, total = 0;
  cuda::check(cuda::driver().cuMemGetInfo(&free, &total), "measuring memory");
  return total - free;
}

namespace {

INSTANTIATE_TEST_SUITE_P(Gpu, ContextTest, testing::Values(Device::cuda()));

class CallerTest : public ContextTest {};
INSTANTIATE_TEST_SUITE_P(Gpu, CallerTest, testing::Values(Device::cuda()));

/// Captures an enqueue as an application would.
std::function<void(Handle)> graph_of(Context& context, Device device) {
  const cuda::Driver& api = cuda::driver();
  const cuda::SharedLibrary& library = api.library;
  INGOT_ENTRY_POINT(cuStreamBeginCapture);
  INGOT_ENTRY_POINT(cuStreamEndCapture);
  const Stream stream(device);
  cuda::check(cuStreamBeginCapture(static_cast<CUstream>(stream.handle()), CU_STREAM_CAPTURE_MODE_GLOBAL), "capturing");
  context.enqueue(stream);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  cuda::check(cuStreamEndCapture(static_cast<CUstream>(stream.handle()), &graph), "capturing");
  cuda::check(api.cuGraphInstantiate(&executable, graph, 0), "capturing");
  api.cuGraphDestroy(graph);
  return [&api, kept = std::shared_ptr<CUgraphExec_st>(executable, api.cuGraphExecDestroy)](Handle on) {
    cuda::check(api.cuGraphLaunch(kept.get(), static_cast<CUstream>(on)), "launching");
  };
}

TEST_P(CallerTest, ItsOwnGraphMayHoldAnEnqueue) {
  Context context = engine_of(layer_, device()).context();
  const Tensor x(DType::f32, {3, 32}, device()), y(DType::f32, {3, 32}, device());
  context.bind("x", x);
  context.bind("y", y);
  Executor& executor = executor_for(device());
  const auto entered = executor.enter();
  const auto graph = graph_of(context, device());

  // The graph must survive the context's arena growing.
  check_run(context, layer_, {floats({500, 32})});
  const Stream stream(device());
  for (const unsigned seed : {1, 2}) {
    const Tensor values = floats({3, 32}, seed);
    x.copy_from(values, stream);
    graph(stream.handle());
    stream.synchronize();
    expect_outputs(layer_, {values}, {y});
  }
}

TEST_P(CallerTest, ItsOwnGraphDrawsAfresh) {
  Context context = engine_of(draws_graph(), device()).context();
  context.seed(3);
  Executor& executor = executor_for(device());
  const auto entered = executor.enter();
  const auto graph = graph_of(context, device());
  for (int run = 0; run < 3; ++run) {
    graph(nullptr);
    EXPECT_THAT(elements(context.output("y")), testing::ElementsAre(run, 3));
  }
}

TEST_P(CallerTest, ItsOwnGraphMayHoldASort) {
  Graph graph;
  Builder b(graph);
  b.output("y",
           b.cast(b.add(op::Sort{1}, {b.input("x", {DType::f32, {2, 9000}})}, {{DType::i64, {2, 10}}})[0], DType::f32));
  Context context = engine_of(graph, device()).context();
  const Tensor values = floats({2, 9000});
  context.bind("x", values.to(device()));
  const auto entered = executor_for(device()).enter();
  const auto sort = graph_of(context, device());
  sort(nullptr);
  expect_outputs(graph, {values}, {context.output("y")});
}

TEST_P(CallerTest, ItsOtherThreadsMaySynchroniseTheDevice) {
  const cuda::SharedLibrary& library = cuda::driver().library;
  INGOT_ENTRY_POINT(cuCtxSynchronize);
  const Engine engine = engine_of(layer_, device());
  const std::jthread other([&](const std::stop_token& stop) {
    const auto entered = executor_for(device()).enter();
    while (!stop.stop_requested()) ASSERT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
  });
  Context context = engine.context();
  for (int batch = 1; batch < 200; ++batch) check_run(context, layer_, {floats({batch, 32})});
}

TEST_P(CallerTest, ItMayResetTheDevice) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto reset_midway = [&] {
    const cuda::SharedLibrary& library = cuda::driver().library;
    INGOT_ENTRY_POINT(cuDevicePrimaryCtxReset);
    Context old = engine_of(layer_, device()).context();
    check_run(old, layer_, {floats({2, 32})});
    cuDevicePrimaryCtxReset(0);
    EXPECT_THAT([&] { old.run({{"x", floats({2, 32})}}); }, fails(ErrorCode::device, "reset"));
    Context fresh = engine_of(layer_, device()).context();
    check_run(fresh, layer_, {floats({2, 32})});
    EXPECT_THAT([&] { old.run({{"x", floats({2, 32})}}); }, fails(ErrorCode::device, "reset"));
    _exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(reset_midway(), testing::ExitedWithCode(0), "");
}

/// Layers that keep their input's shape, with a free batch.
Graph layers_over(const Shape& item, const std::function<Value(Builder&, Value)>& layer, DType dtype) {
  Graph graph;
  Builder b(graph);
  Shape shape = item;
  shape.insert(shape.begin(), Expr::symbol(0, {1, 1 << 25}));
  b.output("y", layer(b, b.input("x", {dtype, shape})));
  return graph;
}

Value convolved(Builder& b, Value x, std::int64_t groups = 1) {
  const Value weights = b.cast(b.constant(floats({64, 64 / groups, 3, 3})) * 0.05, x.dtype());
  return b.map(Fn::tanh, {b.conv(x, weights, {{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, groups})});
}

TEST_P(CallerTest, NewShapesOfALibrarysLayersTakeNoMoreOfItsMemory) {
  const Variable only("INGOT_TACTICS", "cudnn");
  const Graph graph = layers_over(
      {64, 32, 32}, [](Builder& b, Value x) { return convolved(b, convolved(b, convolved(b, x))); }, DType::f32);
  const Engine engine = engine_of(graph, device(), {{{"x", {{1, 64, 32, 32}, {32, 64, 32, 32}, {32, 64, 32, 32}}}}});
  if (engine.layer_info().find("cudnn") == std::string::npos) GTEST_SKIP() << "There is no cuDNN.";
  Context context = engine.context();
  context.run({{"x", floats({32, 64, 32, 32})}});
  const std::size_t before = bytes_used_on(device());
  for (int batch = 31; batch > 0; --batch) context.run({{"x", floats({batch, 64, 32, 32})}});
  EXPECT_LE(bytes_used_on(device()), before + (100 << 20));
}

TEST_P(CallerTest, ItsTensorsMayHaveMoreThan2To31Elements) {
  const auto attention = [](Builder& b, Value x) { return b.attention(x, x, x, {}, {0.125}); };
  const auto dense = [](Builder& b, Value x) { return b.matmul(x, b.cast(b.constant(floats({128, 128})), x.dtype())); };
  for (const Graph& graph :
       {layers_over(
            {1024}, [](Builder& b, Value x) { return b.norm(x, {{1}, 1e-5}); }, DType::f16),
        layers_over({128}, dense, DType::f16), layers_over({4, 128, 64}, attention, DType::f16),
        layers_over({64, 56, 56}, [](Builder& b, Value x) { return convolved(b, convolved(b, x), 64); }, DType::f16)}) {
    Extents one = evaluate(graph.type(graph.inputs[0].value).shape, {{0, 1}}), all = one;
    all[0] = (std::int64_t{1} << 31) / product(to_shape(one)).offset() + 2;
    const Tensor values = floats(one).to(DType::f16);
    Context context = engine_of(graph, device()).context();
    const std::vector<float> expected = elements(context.run({{"x", values}}).at("y").to(DType::f32));
    const Tensor x(DType::f16, all, device());
    const auto last_of = [&](const Tensor& whole) {
      return Tensor::borrow(static_cast<std::byte*>(whole.data()) + whole.bytes() - values.bytes(), DType::f16, one,
                            device());
    };
    const Stream stream(device());
    last_of(x).copy_from(values, stream);
    context.bind("x", x);
    context.enqueue(stream);
    context.wait();
    EXPECT_THAT(elements(last_of(context.output("y")).to(Device::cpu()).to(DType::f32)),
                testing::Pointwise(testing::FloatNear(0.02F), expected));
  }
}

/// As video decoders and PyCUDA make.
std::shared_ptr<CUctx_st> own_context() {
  const cuda::SharedLibrary& library = cuda::driver().library;
  INGOT_ENTRY_POINT(cuCtxCreate);
  INGOT_ENTRY_POINT(cuCtxDestroy);
  CUcontext context = nullptr;
  cuda::check(cuCtxCreate(&context, nullptr, 0, 0), "making a context");
  return {context, cuCtxDestroy};
}

TEST_P(CallerTest, ItsStreamsInAContextOfItsOwnAreOrdered) {
  const cuda::SharedLibrary& library = cuda::driver().library;
  INGOT_ENTRY_POINT(cuLaunchHostFunc);
  const Engine made_outside = engine_of(layer_, device());
  const auto own = own_context();
  for (const Engine& engine : {engine_of(layer_, device()), made_outside}) {
    Context context = engine.context();
    const Tensor x(DType::f32, {3, 32}, device());
    context.bind("x", x);
    for (const Stream& stream : {Stream::borrow(device(), nullptr), Stream(device())}) {
      for (const unsigned seed : {1, 2, 3}) {
        const Tensor values = floats({3, 32}, seed), source = values.to(device());
        cuLaunchHostFunc(static_cast<CUstream>(stream.handle()), [](void*) { usleep(20'000); }, nullptr);
        x.copy_from(source, stream);
        context.enqueue(stream);
        stream.synchronize();
        expect_outputs(layer_, {values}, {context.output("y")});
      }
    }
  }
}

TEST_P(CallerTest, ItMayDestroyItsContextFirst) {
  for (int lap = 0; lap < 2; ++lap) {
    auto own = own_context();
    Context context = engine_of(layer_, device()).context();
    check_run(context, layer_, {floats({2, 32})});
    own.reset();
    EXPECT_THAT([&] { context.run({{"x", floats({2, 32})}}); }, fails(ErrorCode::device, "destroyed"));
  }
}

TEST_P(CallerTest, AChildThatItForksIsToldWhyItFails) {
  GTEST_FLAG_SET(death_test_style, "fast");
  std::optional<Context> context = engine_of(layer_, device()).context();
  check_run(*context, layer_, {floats({2, 32})});
  const auto run = [&] {
    try {
      context->run({{"x", floats({2, 32})}});
    } catch (const Error& error) {
      context.reset();
      std::fputs(error.what(), stderr);
      _exit(0);
    }
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "forked");
}

TEST_P(CallerTest, ItsThreadIsLeftWithNoContext) {
  std::jthread([&] {
    Context context = engine_of(layer_, device()).context();
    check_run(context, layer_, {floats({2, 32})});
    CUcontext current = nullptr;
    EXPECT_EQ(cuda::driver().cuCtxPopCurrent(&current), CUDA_ERROR_INVALID_CONTEXT);
  });
}

TEST_P(CallerTest, ItMayMoveAnEngineToTheCpuAndBack) {
  try {
    Device::cpu().model();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const TemporaryFolder cache;
  const Variable variable("INGOT_CACHE_DIR", cache.path());
  const Warnings warnings;
  Engine engine = engine_of(layer_, device());
  for (const Device to : {Device::cpu(), device()}) {
    engine = Engine::load(engine.serialize(), {.device = to});
    Context context = engine.context();
    check_run(context, layer_, {floats({2, 32})});
  }
  EXPECT_EQ(warnings.messages.size(), 2);
}

}  // namespace
}  // namespace ingot::test
