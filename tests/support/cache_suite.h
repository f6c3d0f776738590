// What a Context promises about caches, on every device. These are more tests of ContextTest.
#pragma once

#include <set>

#include "runtime/present.h"
#include "support/context_suite.h"

namespace ingot::test {

/// y = attention of x [2, 2, n, 16] over itself after `past`, which comes back as `present`.
inline Graph cached_attention_graph() {
  Graph graph;
  Builder b(graph);
  const Value x = b.input("x", {DType::f16, {2, 2, Expr::symbol(0), 16}});
  const Value present = b.concat({b.input("past", {DType::f16, {2, 2, Expr::symbol(1), 16}}), x}, 2);
  b.output("y", b.attention(x, present, present, std::nullopt, {.scale = 0.25}));
  b.output("present", present);
  return graph;
}

TEST_P(ContextTest, ACacheMayGrowInPlace) {
  constexpr std::int64_t kRoom = 50;
  const Engine engine = engine_of(cached_attention_graph(), device());
  ASSERT_EQ(engine.caches().size(), 1);
  EXPECT_EQ(engine.caches()[0].present, "present");
  Context in_place = engine.context(), dense = engine.context();
  const Stream stream(device());
  const Tensor memory(DType::f16, {2, 2, kRoom, 16}, device());
  const auto values = [](const Tensor& tensor) { return elements(tensor.to(Device::cpu()).to(DType::f32)); };
  Tensor past(DType::f16, {2, 2, 0, 16});
  for (const int count : {37, 1, 1, 1, 1, 2, 6, 1}) {
    const Tensor x = floats({2, 2, count, 16}, past.shape()[2]).to(DType::f16);
    in_place.bind("x", x.to(device()));
    in_place.bind_cache("past", memory, past.shape()[2]);
    in_place.enqueue(stream);
    in_place.wait();
    const Tensors expected = dense.run({{"x", x}, {"past", past}});
    EXPECT_EQ(values(in_place.output("y")), values(expected.at("y")));
    past = expected.at("present");
  }
  EXPECT_EQ(values(in_place.output("present")), values(past));

  constexpr ErrorCode kMistake = ErrorCode::invalid_argument;
  in_place.bind_cache("past", memory, kRoom);
  EXPECT_THAT([&] { in_place.enqueue(stream); }, fails(kMistake, "[2, 2, 51, 16]", "[2, 2, 50, 16]"));
  EXPECT_THAT([&] { in_place.bind_cache("past", memory, 51); }, fails(kMistake, "capacity cannot be 50"));
  EXPECT_THAT([&] { in_place.bind_cache("x", memory, 1); }, fails(kMistake, "cannot grow in place"));
  in_place.unbind("present");
  EXPECT_THAT([&] { in_place.enqueue(stream); }, fails(kMistake, "'past' is not"));
  EXPECT_EQ(values(memory), values(past));
}

TEST_P(ContextTest, APresentThatIsFedBackOutlastsTheNextRun) {
  const Engine engine = engine_of(cached_attention_graph(), device());
  Context fed_back = engine.context(), dense = engine.context();
  const Stream stream(device());
  const auto values = [](const Tensor& tensor) { return elements(tensor.to(Device::cpu()).to(DType::f32)); };
  Tensor expected(DType::f16, {2, 2, 0, 16}), past = expected.to(device());
  for (const int count : {37, 1, 1, 1, 30, 1}) {
    const Tensor x = floats({2, 2, count, 16}, past.shape()[2]).to(DType::f16);
    fed_back.bind("x", x.to(device()));
    fed_back.bind("past", past);
    fed_back.enqueue(stream);
    fed_back.wait();
    EXPECT_EQ(values(past), values(expected));
    expected = dense.run({{"x", x}, {"past", expected}}).at("present");
    past = fed_back.output("present");
    EXPECT_EQ(values(past), values(expected));
  }
}

/// A program's place in one sequence for cached_attention_graph(), beside a second that only ever has dense tensors.
struct Decoding {
  explicit Decoding(const Engine& engine)
      : dense(std::make_shared<Context>(engine.context())),
        stream(engine.device()),
        cache(expected.to(engine.device())) {}

  static std::vector<float> values(const Tensor& tensor) { return elements(tensor.to(Device::cpu()).to(DType::f32)); }

  /// Checks the attention's result, but does not read the cache.
  void advance(Context& context, std::int64_t count, int seed = 0) {
    const Tensor x = floats({2, 2, count, 16}, seed * 1000 + static_cast<int>(cache.shape()[2])).to(DType::f16);
    context.bind("x", x.to(stream.device()));
    context.bind("past", cache);
    context.enqueue(stream);
    context.wait();
    cache = context.output("present");
    const Tensors results = dense->run({{"x", x}, {"past", expected}});
    expected = results.at("present").to(DType::f32).to(DType::f16);
    EXPECT_EQ(cache.shape(), expected.shape());
    EXPECT_THAT(values(context.output("y")), testing::Pointwise(testing::FloatNear(4e-3F), values(results.at("y"))));
  }

  void expect_cache() const { EXPECT_EQ(values(cache), values(expected)); }
  /// Null while the cache is dense.
  const Room* room() const { return Present::behind(cache)->contents().room.get(); }

  std::shared_ptr<Context> dense;
  Stream stream;
  Tensor expected{DType::f16, {2, 2, 0, 16}}, cache;
};

TEST_P(ContextTest, APresentThatIsFedBackGrowsInPlace) {
  const Engine engine = engine_of(cached_attention_graph(), device());
  Decoding sequence(engine);
  std::vector<Decoding> held;
  {
    Context context = engine.context();
    for (const int count : {37, 1, 1, 1, 3, 84, 1, 1, 1, 300, 1}) {
      sequence.advance(context, count);
      held.push_back(sequence);
    }
  }
  std::vector<std::int64_t> capacities;
  for (const Decoding& each : held) capacities.push_back(each.room() != nullptr ? each.room()->capacity() : 0);
  EXPECT_THAT(capacities, testing::ElementsAre(0, 128, 128, 128, 128, 128, 128, 256, 256, 1024, 1024));
  EXPECT_EQ(held[1].room(), held[6].room());
  EXPECT_EQ(held[7].room(), held[8].room());
  for (const Decoding& each : held) each.expect_cache();
}

TEST_P(ContextTest, ACacheThatIsForkedOrRewoundIsCopied) {
  const Engine engine = engine_of(cached_attention_graph(), device());
  Context context = engine.context(), other = engine.context();
  Decoding first(engine);
  first.advance(context, 20);
  const Decoding prompt = first;
  first.advance(context, 1);
  const Decoding shared = first;
  std::vector<Decoding> forks{shared, shared, shared, prompt};
  for (int step = 0; step < 3; ++step) {
    for (int i = 0; i < 4; ++i) forks[i].advance(i == 2 ? other : context, 1, i + 1);
  }
  EXPECT_EQ(forks[0].room(), shared.room());
  EXPECT_EQ((std::set{forks[0].room(), forks[1].room(), forks[2].room(), forks[3].room(), {}}.size()), 5);
  forks.insert(forks.end(), {prompt, shared});
  for (const Decoding& each : forks) each.expect_cache();
}

TEST_P(ContextTest, ThreadsMayForkAndReadOneCache) {
  const Engine engine = engine_of(cached_attention_graph(), device());
  Context context = engine.context();
  Decoding shared(engine);
  for (const int count : {20, 1}) shared.advance(context, count);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&engine, fork = shared, shared, i]() mutable {
      Context own = engine.context();
      fork.stream = Stream(engine.device());
      for (int step = 0; step < 4; ++step) fork.advance(own, 1, i + 1);
      shared.expect_cache();
      fork.expect_cache();
    });
  }
}

TEST_P(ContextTest, APresentThatIsHeldOutlastsOtherPrompts) {
  const Engine engine = engine_of(cached_attention_graph(), device());
  Context context = engine.context();
  std::vector<Decoding> prompts(4, Decoding(engine));
  for (int i = 0; i < 4; ++i) prompts[i].advance(context, 9, i);
  for (const Decoding& each : prompts) each.expect_cache();
}

TEST_P(ContextTest, APresentMayBeWrittenAndBorrowedThroughItsPointer) {
  const Engine engine = engine_of(cached_attention_graph(), device());
  Context context = engine.context();
  Decoding sequence(engine);
  for (const int count : {20, 1}) sequence.advance(context, count);
  const Decoding before = sequence;
  sequence.advance(context, 1);
  void* const pointer = sequence.cache.data();
  EXPECT_EQ(context.output("present").data(), pointer);
  sequence.expected = floats({2, 2, 22, 16}, 7).to(DType::f16);
  sequence.cache.copy_from(sequence.expected, sequence.stream);
  sequence.stream.synchronize();
  for (int step = 0; step < 4; ++step) {
    sequence.cache = Tensor::borrow(sequence.cache.data(), DType::f16, sequence.cache.shape(), device());
    sequence.advance(context, 1);
  }
  sequence.expect_cache();
  before.expect_cache();
}

TEST_P(ContextTest, ACacheStaysDenseWhileTheProgramReadsIt) {
  const Engine engine = engine_of(cached_attention_graph(), device());
  Context context = engine.context();
  Decoding sequence(engine);
  for (int step = 0; step < 8; ++step) {
    sequence.advance(context, 1);
    EXPECT_EQ(sequence.room(), nullptr);
    if (step % 3 == 0) sequence.expect_cache();
  }
  for (int step = 0; step < 40; ++step) sequence.advance(context, 1);
  EXPECT_NE(sequence.room(), nullptr);
  sequence.expect_cache();
}

TEST_P(ContextTest, ACacheThatHasGrownMayGoToTheCallersMemory) {
  const Engine engine = engine_of(cached_attention_graph(), device());
  Context context = engine.context();
  Decoding sequence(engine);
  for (const int count : {20, 1, 1}) sequence.advance(context, count);
  const Tensor own(DType::f16, {2, 2, 23, 16}, device());
  context.bind("present", own);
  sequence.advance(context, 1);
  EXPECT_EQ(Decoding::values(own), Decoding::values(sequence.expected));
}

TEST_P(ContextTest, RunsThatGrowACacheNeedNotBeWaitedFor) {
  const Engine engine = engine_of(cached_attention_graph(), device());
  Context context = engine.context();
  const std::array streams{Stream(device()), Stream(device())};
  const Tensor x = floats({2, 2, 1, 16}).to(DType::f16);
  context.bind("x", x.to(device()));
  context.bind("past", Tensor(DType::f16, {2, 2, 0, 16}, device()));
  constexpr int kTokens = 300;
  for (int step = 0; step < kTokens; ++step) {
    context.enqueue(streams[step % 2]);
    context.bind("past", context.output("present"));
  }
  const std::vector<float> rows = Decoding::values(x), all = Decoding::values(context.output("present"));
  ASSERT_EQ(all.size(), rows.size() * kTokens);
  for (std::size_t i = 0; i < all.size(); ++i) ASSERT_EQ(all[i], rows[i / (kTokens * 16) * 16 + i % 16]) << i;
}

TEST_P(ContextTest, TheResultsOfRunMayBeFedBack) {
  const Engine engine = engine_of(cached_attention_graph(), device());
  Context context = engine.context(), other = engine.context();
  Decoding sequence(engine);
  std::vector<std::pair<Tensor, Tensor>> held{{sequence.expected, sequence.expected}};
  for (const int count : {20, 1, 1, 1}) {
    const Tensor past = held.back().first, x = floats({2, 2, count, 16}, static_cast<int>(past.shape()[2]));
    sequence.advance(other, count);
    held.emplace_back(context.run({{"x", x.to(DType::f16)}, {"past", past}}).at("present"), sequence.expected);
  }
  if (device() == Device::cpu()) {
    ASSERT_NE(Present::behind(held[2].first)->contents().room, nullptr);
    EXPECT_EQ(Present::behind(held[2].first)->contents().room, Present::behind(held[4].first)->contents().room);
  }
  for (const auto& [present, expected] : held) EXPECT_EQ(Decoding::values(present), Decoding::values(expected));
}

}  // namespace ingot::test
