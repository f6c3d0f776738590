// What ingotexec prints, in the line format that trtexec's users already parse.
#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "ingot/ingot.h"

namespace ingotexec {

/// Prints each line of `text` behind a time stamp and a severity letter. Errors and warnings go to stderr.
void print(ingot::Severity severity, std::string_view text);

/// Sends the library's messages through print().
void print_library_messages(bool verbose);

/// Shows a status line until the next print(), if stderr is a terminal.
void show_progress(const ingot::Progress& progress);

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  print(ingot::Severity::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  print(ingot::Severity::warning, fmt::format(format, std::forward<Args>(args)...));
}

/// Throws. main() prints the message as an [E] line.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw ingot::Error(ingot::ErrorCode::invalid_argument, fmt::format(format, std::forward<Args>(args)...));
}

inline double mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace ingotexec
