#pragma once

#include <functional>
#include <string_view>

#include "ingot/export.h"

namespace ingot {

enum class Severity { error, warning, info, verbose };

/// Called from any thread, one message at a time.
using LogSink = std::function<void(Severity, std::string_view)>;

/// Sends messages up to `most_detailed` to `sink`, for the whole process. An empty sink restores the default,
/// which prints warnings to stderr. The old sink is never called after this returns.
INGOT_API void set_log_sink(LogSink sink, Severity most_detailed = Severity::info);

/// This release, as "major.minor.patch".
INGOT_API std::string_view version();

}  // namespace ingot
