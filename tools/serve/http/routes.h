#pragma once

#include "serve/http/connection.h"
#include "serve/protocol/service.h"

namespace ingot_tools::serve::http {

/// Reads one request and answers it, whatever is wrong with it. `is_one_too_many` is for a connection over the limit.
Awaitable<> answer_next(Service& service, Connection& connection, bool is_one_too_many);

}  // namespace ingot_tools::serve::http
