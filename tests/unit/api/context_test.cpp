#include "support/cache_suite.h"
#include "support/context_suite.h"

namespace ingot::test {

#ifdef __GLIBC__
std::size_t bytes_used_on(Device /*device*/) { return static_cast<std::size_t>(mallinfo().hblkhd); }
#endif

namespace {

INSTANTIATE_TEST_SUITE_P(Cpu, ContextTest, testing::Values(Device::cpu()));

constexpr ErrorCode kMistake = ErrorCode::invalid_argument;

Profile batches(std::int64_t min, std::int64_t opt, std::int64_t max) {
  return {{"x", {{min, 32}, {opt, 32}, {max, 32}}}};
}

TEST(Mistakes, InputsAreCheckedByNameTypeAndShape) {
  Context context = engine_of(layer_graph(), Device::cpu(), {batches(1, 2, 8)}).context();
  const auto running = [&](const Tensors& inputs) { return [&context, inputs] { context.run(inputs); }; };
  EXPECT_THAT(running({}), fails(kMistake, "'x' is missing"));
  EXPECT_THAT(running({{"z", floats({1, 32})}}), fails(kMistake, "'z'", "'x'"));
  EXPECT_THAT(running({{"x", floats({1, 32}).to(DType::f16)}}), fails(kMistake, "f32", "f16"));
  EXPECT_THAT(running({{"x", floats({32})}}), fails(kMistake, "[32]", "[1 to 8, 32]"));
  EXPECT_THAT(running({{"x", floats({9, 32})}}), fails(kMistake, "[9, 32]", "profile 0 takes [1 to 8, 32]"));
}

TEST(Mistakes, BindingsAreChecked) {
  const Stream stream(Device::cpu());
  Context context = engine_of(layer_graph(), Device::cpu()).context();
  EXPECT_THAT([&] { context.enqueue(stream); }, fails(kMistake, "'x' is not bound"));
  EXPECT_THAT([&] { context.output("y"); }, fails(kMistake, "no outputs"));
  EXPECT_THAT([&] { context.bind("z", floats({1})); }, fails(kMistake, "'x'", "'y'"));
  EXPECT_THAT([&] { context.bind("y", floats({4, 31})); }, fails(kMistake, "[-1, 32]", "[4, 31]"));
  context.bind("x", floats({4, 32}));
  context.bind("y", floats({3, 32}));
  EXPECT_THAT([&] { context.enqueue(stream); }, fails(kMistake, "[4, 32]", "[3, 32]"));
  context.bind("y", floats({5, 32}));
  context.enqueue(stream);
  EXPECT_EQ(context.output("y").shape(), (Extents{4, 32}));
}

TEST(Mistakes, ProfilesAreChecked) {
  const auto building = [](const Profile& profile) {
    return [profile] { engine_of(layer_graph(), Device::cpu(), {profile}); };
  };
  EXPECT_THAT(building({{"z", {}}}), fails(kMistake, "'z'", "'x'"));
  EXPECT_THAT(building({{"x", {{1}, {1}, {1}}}}), fails(kMistake, "[1]", "[0 or more, 32]"));
  EXPECT_THAT(building(batches(1, 9, 8)), fails(kMistake, "min <= opt <= max", "[9, 32]"));
}

TEST(Profiles, EachHasItsOwnPlan) {
  const Engine engine = engine_of(layer_graph(), Device::cpu(), {batches(1, 1, 1), batches(2, 4, 8)});
  const Tensor x = floats({5, 32});
  expect_outputs(layer_graph(), {x}, {engine.context({.profile = 1}).run({{"x", x}}).at("y")});
  EXPECT_THAT([&] { engine.context().run({{"x", x}}); }, fails(kMistake, "[1, 32]"));
  EXPECT_THAT([&] { engine.context({.profile = 2}); }, fails(kMistake, "no profile 2"));
}

}  // namespace
}  // namespace ingot::test
