// Triton's generate extension.
#pragma once

#include "serve/http/connection.h"
#include "serve/protocol/service.h"

namespace ingot_tools::serve::http {

/// Returns the answer, unless it has streamed it as events.
Awaitable<std::optional<Answer>> generate(Service& service, Connection& connection, std::shared_ptr<Model> model,
                                          json::value request, bool streams);

}  // namespace ingot_tools::serve::http
