#include "common/console.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <string>
#include "base/platform/platform.h"

namespace ingot_tools {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

std::mutex console_mutex;
bool progress_is_showing = false;
std::string status_ending;

std::string time_stamp() {
  const std::tm local = ingot::platform::local_time();
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%m/%d/%Y-%H:%M:%S", &local);
  return text.data();
}

void print_status(std::string_view status) {
  std::puts(fmt::format("&&&& {} {}", status, status_ending).c_str());
  std::fflush(stdout);
}

}  // namespace

void print(ingot::Severity severity, std::string_view text) {
  const std::scoped_lock lock(console_mutex);
  if (std::exchange(progress_is_showing, false)) std::fputs(kEraseLine, stderr);

  std::FILE* const stream = severity <= ingot::Severity::warning ? stderr : stdout;
  const std::string prefix = fmt::format("[{}] [{}]", time_stamp(), "EWIV"[static_cast<int>(severity)]);
  do {
    const std::string_view line = text.substr(0, text.find('\n'));
    std::fputs(fmt::format("{} {}\n", prefix, line).c_str(), stream);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  } while (!text.empty());
  std::fflush(stream);
}

void print_library_messages(bool verbose) {
  ingot::set_log_sink(
      [](ingot::Severity severity, std::string_view text) { print(severity, fmt::format("[Ingot] {}", text)); },
      verbose ? ingot::Severity::verbose : ingot::Severity::info);
}

void show_progress(const ingot::Progress& progress) {
  if (!ingot::platform::is_terminal(stderr)) return;
  const std::scoped_lock lock(console_mutex);
  fmt::print(stderr, "{}{}", kEraseLine, progress.phase);
  if (progress.total > 1) fmt::print(stderr, " {}/{}", progress.done, progress.total);
  progress_is_showing = true;
}

void announce(std::string_view program, std::string_view command) {
  status_ending = fmt::format("Ingot.{} [Ingot v{}] # {}", program, ingot::version(), command);
  print_status("RUNNING");
}

int conclude(bool passed) {
  print_status(passed ? "PASSED" : "FAILED");
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

void abandon(const std::exception& error) {
  print(ingot::Severity::error, error.what());
  std::_Exit(conclude(false));
}

}  // namespace ingot_tools
