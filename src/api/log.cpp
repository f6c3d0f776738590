#include "ingot/log.h"

#include "base/logging.h"

namespace ingot {

void set_log_sink(LogSink sink, Severity most_detailed) { route_log(std::move(sink), most_detailed); }

std::string_view version() { return INGOT_VERSION; }

}  // namespace ingot
