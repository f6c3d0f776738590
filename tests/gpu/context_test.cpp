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
