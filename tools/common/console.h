// What the programs print, in the line format that trtexec's users already parse.
#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "ingot/ingot.h"

namespace ingot_tools {

/// Prints each line of `text` behind a time stamp and a severity letter. Errors and warnings go to stderr.
void print(ingot::Severity severity, std::string_view text);

/// Sends the library's messages through print().
void print_library_messages(bool verbose);

/// Shows a status line until the next print(), if stderr is a terminal.
void show_progress(const ingot::Progress& progress);

/// Prints the opening "&&&& RUNNING" line.
void announce(std::string_view program, std::string_view command);
/// Prints the closing line, and returns the exit status that goes with it.
int conclude(bool passed);
/// Reports an error and ends the process, from any thread, where unwinding is impossible or would wait for ever.
[[noreturn]] void abandon(const std::exception& error);

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  print(ingot::Severity::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  print(ingot::Severity::warning, fmt::format(format, std::forward<Args>(args)...));
}

/// Throws. CommandLine::run() prints the message as an [E] line.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw ingot::Error(ingot::ErrorCode::invalid_argument, fmt::format(format, std::forward<Args>(args)...));
}

inline double mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace ingot_tools
