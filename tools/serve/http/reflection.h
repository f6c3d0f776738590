#pragma once

#include <google/protobuf/message.h>

#include "serve/core/json.h"

namespace ingot_tools::serve::http {

/// As the protocol has it, which is not as protobuf's own JSON does: 64-bit integers are numbers, and fields keep their
/// names and are there even when they are zero.
json::object to_json(const google::protobuf::Message& message);

}  // namespace ingot_tools::serve::http
