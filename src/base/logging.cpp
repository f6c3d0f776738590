#include "base/logging.h"

#include <fmt/format.h>

#include <atomic>
#include <cstdio>
#include <memory>
#include <mutex>
#include "base/platform/platform.h"

namespace ingot {
namespace {

struct Logger {
  std::recursive_mutex mutex;  // A sink may call Ingot, which may log.
  LogSink sink;
  std::atomic<Severity> most_detailed = Severity::warning;
};

// Never destroyed, so that static destructors may log.
Logger& logger() {
  static Logger& instance = *new Logger;
  return instance;
}

// A fork cannot wait for a sink, which may need a lock that the forking thread holds, such as Python's.
[[maybe_unused]] const bool kUnlocksLogger =
    platform::on_fork(nullptr, nullptr, [] { std::construct_at(&logger().mutex); });

}  // namespace

void route_log(LogSink sink, Severity most_detailed) {
  const std::lock_guard lock(logger().mutex);
  logger().most_detailed = sink ? most_detailed : Severity::warning;
  logger().sink = std::move(sink);
}

void write_log(Severity severity, fmt::string_view format, fmt::format_args args) {
  if (severity > logger().most_detailed) return;
  const std::string message = fmt::vformat(format, args);
  const std::lock_guard lock(logger().mutex);
  if (severity > logger().most_detailed) return;
  if (logger().sink) {
    logger().sink(severity, message);
  } else {
    std::fprintf(stderr, "Ingot %s: %s\n", severity == Severity::error ? "error" : "warning", message.c_str());
  }
}

}  // namespace ingot
