#include <unistd.h>

#include "cuda/device/driver.h"
#include "runtime/modules.h"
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

TEST_P(CallerTest, ItsOwnGraphMayHoldAnEnqueue) {
  Context context = engine_of(layer_, device()).context();
  const Tensor x(DType::f32, {3, 32}, device()), y(DType::f32, {3, 32}, device());
  context.bind("x", x);
  context.bind("y", y);
  Executor& executor = executor_for(device());
  const auto entered = executor.enter();
  const auto graph = executor.capture([&](Handle stream) { context.enqueue(Stream::borrow(device(), stream)); });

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
  const auto graph = executor.capture([&](Handle stream) { context.enqueue(Stream::borrow(device(), stream)); });
  for (int run = 0; run < 3; ++run) {
    graph(nullptr);
    EXPECT_THAT(elements(context.output("y")), testing::ElementsAre(run, 3));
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
