// What the harness prints. The lines look like ingotexec's.
#pragma once

#include <exception>
#include <span>
#include <string_view>

#include "exec/console.h"

namespace ingot_mlperf {

using ingotexec::fail;
using ingotexec::info;
using ingotexec::warn;

/// Prints the opening "&&&& RUNNING" line, and keeps the command for the closing one.
void announce(std::span<const std::string_view> command);

/// Prints the closing line, and returns the exit status that goes with it.
int conclude(bool passed);

/// Reports an error and ends the process. LoadGen cannot be unwound, and would wait for ever for a missing response.
[[noreturn]] void abandon(const std::exception& error);

}  // namespace ingot_mlperf
