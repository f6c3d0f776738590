#include <gtest/gtest.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <future>
#include <latch>
#include <numeric>
#include <set>
#include <thread>

#include "cpu/host/threads.h"
#include "ir/builder.h"
#include "support/forking.h"
#include "support/sample_graphs.h"

namespace ingot::cpu {
namespace {

bool does_each_item_once(int threads, int count) {
  std::vector<int> visits(count);
  std::vector<int> by_thread(threads);
  for_each_item(threads, count, [&](std::int64_t item, int thread) {
    ++visits.at(item);
    ++by_thread.at(thread);
  });
  return std::ranges::count(visits, 1) == count && std::reduce(by_thread.begin(), by_thread.end()) == count;
}

TEST(Team, DoesEachItemOnceWhateverItsSizeAndWhoeverElseIsRunning) {
  const auto many_times = [] {
    for (int round = 0; round < 2000; ++round) ASSERT_TRUE(does_each_item_once(1 + round % 5, round % 97));
  };
  const std::jthread other(many_times);
  many_times();
}

TEST(Team, GivesAnItemNoHelpersOfItsOwn) {
  std::atomic<int> on_first_thread = 0;
  for_each_item(3, 8, [&](std::int64_t /*item*/, int /*thread*/) {
    for_each_item(3, 8, [&](std::int64_t /*item*/, int thread) { on_first_thread += thread == 0 ? 1 : 0; });
  });
  EXPECT_EQ(on_first_thread, 64);
}

#ifndef _WIN32
/// Ends only once each of the threads has taken an item.
std::vector<pthread_t> gather(int threads) {
  std::vector<pthread_t> members(threads);
  std::latch all(threads);
  for_each_item(threads, threads, [&](std::int64_t /*item*/, int thread) {
    members[thread] = pthread_self();
    all.arrive_and_wait();
  });
  return members;
}

TEST(Team, DoesNotWaitForAHelperThatCannotRun) {
  static std::latch stopped(1);
  EXPECT_TRUE(test::holds_in_a_child([] {
    const auto stop_for_ever = [](int /*signal*/) {
      stopped.count_down();
      while (true) pause();
    };
    std::signal(SIGUSR1, stop_for_ever);
    pthread_kill(gather(2)[1], SIGUSR1);
    stopped.wait();
    return does_each_item_once(2, 100) && does_each_item_once(2, 100);
  }));
}

TEST(Team, AForkedChildHasHelpersAndAllTheCores) {
  gather(3);
  const std::shared_ptr<void> parents = std::async(std::launch::async, claim_share).get();
  EXPECT_TRUE(test::holds_in_a_child([] {
    const auto mine = claim_share();
    const std::vector<pthread_t> members = gather(3);
    return std::set(members.begin(), members.end()).size() == 3 && thread_share(0, thread_limit(0)) == thread_limit(0);
  }));
  EXPECT_TRUE(does_each_item_once(3, 100));
}

TEST(Team, AForkedChildRunsOldAndNewContextsWhileItsParentIsBusy) {
  Graph graph;
  Builder b(graph);
  const Value x = b.input("x", {DType::f32, {128, 128}});
  b.output("y", b.matmul(b.matmul(x, x), b.constant(test::floats({128, 128}))));  // oneDNN's kernel, then Ingot's.
  const Engine engine = test::engine_of(graph, Device::cpu());
  const Tensors inputs{{"x", test::floats({128, 128}, 2)}};
  const Tensor expected = engine.context({.threads = 3}).run(inputs).at("y");
  const auto is_right = [&](Context& context) {
    return std::memcmp(context.run(inputs).at("y").data(), expected.data(), expected.bytes()) == 0;
  };
  const auto a_new_one_is_right = [&] {
    Context context = engine.context({.threads = 3});
    return is_right(context);
  };

  Context used = engine.context({.threads = 3});
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(a_new_one_is_right());
  });
  for (int child = 0; child < 10; ++child) {
    ASSERT_TRUE(is_right(used));
    ASSERT_TRUE(test::holds_in_a_child([&] { return is_right(used) && a_new_one_is_right(); }));
  }
}
#endif

}  // namespace
}  // namespace ingot::cpu
