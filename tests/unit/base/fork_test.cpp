#include "base/fork.h"

#include <chrono>
#include <latch>
#include <thread>

#include "base/logging.h"
#include "support/expectations.h"
#include "support/forking.h"

namespace ingot::test {
namespace {

#ifndef _WIN32
TEST(Fork, WaitsForWorkThatIsHalfDone) {
  std::latch begun(1);
  bool is_done = false;
  const std::jthread worker([&] {
    const auto lock = lock_against_forks();
    begun.count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    is_done = true;
  });
  begun.wait();
  EXPECT_TRUE(holds_in_a_child([&] { return lock_against_forks() && is_done; }));
}

TEST(Fork, LetsAChildLogWhileItsParentIsInASink) {
  std::latch in_sink(1), forked(1);
  std::string heard;
  const auto sink = [&](Severity, std::string_view message) {
    heard = message;
    if (message == "child") return;
    in_sink.count_down();
    forked.wait();
  };
  set_log_sink(sink, Severity::warning);
  const std::jthread speaker([] { log(Severity::warning, "parent"); });
  in_sink.wait();
  EXPECT_TRUE(holds_in_a_child([&] {
    log(Severity::warning, "child");
    return heard == "child";
  }));
  forked.count_down();
  set_log_sink({});
}
#endif

}  // namespace
}  // namespace ingot::test
