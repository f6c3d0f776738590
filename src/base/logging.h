#pragma once

#include <fmt/base.h>

#include "ingot/log.h"

namespace ingot {

/// Formats the message only if the sink wants it.
void write_log(Severity severity, fmt::string_view format, fmt::format_args args);

template <class... Args>
void log(Severity severity, fmt::format_string<Args...> format, Args&&... args) {
  write_log(severity, format.str, fmt::make_format_args(args...));
}

}  // namespace ingot
