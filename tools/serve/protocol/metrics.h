#pragma once

#include "serve/protocol/service.h"

namespace ingot_tools::serve {

/// In Prometheus's text format, under Triton's names where it has them.
std::string metrics_text(const Service& service);

}  // namespace ingot_tools::serve
