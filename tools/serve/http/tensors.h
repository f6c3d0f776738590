// Inference in HTTP's form: JSON, with Triton's extension for binary tensors.
#pragma once

#include "serve/http/message.h"
#include "serve/protocol/inference.h"

namespace ingot_tools::serve::http {

/// `json_length` is the value of that header, or empty. Binary tensors stay where they lie in the body.
void read_inference(InferRequest& request, const Bytes& body, std::string_view json_length, Facilities& facilities);

Answer write_inference(const InferResponse& response);

}  // namespace ingot_tools::serve::http
