#include "cpu/backend.h"

#include <gtest/gtest.h>

#include <future>

#include "cpu/host/threads.h"
#include "ingot/error.h"

namespace ingot::cpu {
namespace {

TEST(Backend, RefusesAnotherVersion) {
  EXPECT_EQ(ingot_backend("0.0.0-other"), nullptr);
  EXPECT_NE(ingot_backend(INGOT_VERSION), nullptr);
}

TEST(Backend, RefusesATacticThatCannotRunTheTask) {
  const auto executor = ingot_backend(INGOT_VERSION)->open(0);
  EXPECT_THROW(executor->load({.tactic = {"winograd"}}, {}, {}), Error);
  EXPECT_THROW(executor->load({.tactic = {"no such kernel"}}, {}, {}), Error);
}

TEST(Threads, RunningContextsShareTheCores) {
  const int cores = thread_limit(0);
  const auto mine = claim_share(), nested = claim_share();
  EXPECT_EQ(thread_share(0, cores), cores);
  auto other = std::async(std::launch::async, claim_share).get();
  EXPECT_EQ(thread_share(0, cores), std::max(cores / 2, 1));
  EXPECT_EQ(thread_share(5, 5), 5);
  other.reset();
  EXPECT_EQ(thread_share(0, cores), cores);
}

}  // namespace
}  // namespace ingot::cpu
