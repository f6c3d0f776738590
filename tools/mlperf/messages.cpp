#include "messages.h"

#include <fmt/ranges.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace ingot_mlperf {
namespace {

std::string command_line;

void print_status(std::string_view status) {
  fmt::print("&&&& {} Ingot.ingot-mlperf [Ingot v{}] # {}\n", status, ingot::version(), command_line);
  std::fflush(stdout);
}

}  // namespace

void announce(std::span<const std::string_view> command) {
  command_line = fmt::to_string(fmt::join(command, " "));
  print_status("RUNNING");
}

int conclude(bool passed) {
  print_status(passed ? "PASSED" : "FAILED");
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

void abandon(const std::exception& error) {
  ingotexec::print(ingot::Severity::error, error.what());
  std::_Exit(conclude(false));
}

}  // namespace ingot_mlperf
