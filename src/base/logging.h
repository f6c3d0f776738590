#pragma once

#include <fmt/format.h>

#include "ingot/log.h"

namespace ingot {

/// What set_log_sink() does.
void route_log(LogSink sink, Severity most_detailed);
/// Formats the message only if the sink wants it.
void write_log(Severity severity, fmt::string_view format, fmt::format_args args);

template <class... Args>
void log(Severity severity, fmt::format_string<Args...> format, Args&&... args) {
  write_log(severity, format.str, fmt::make_format_args(args...));
}

}  // namespace ingot
