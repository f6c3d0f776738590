// Messages to and from gRPC's buffers. Raw tensors are copied once on the way in, and not at all on the way out.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "serve/protocol/inference.h"

namespace ingot_tools::serve::rpc {

/// Reads a ModelInferRequest.
InferRequest read_inference(const grpc::ByteBuffer& message, Service& service);
/// A ModelInferResponse, or that inside a ModelStreamInferResponse.
grpc::ByteBuffer write_inference(const InferResponse& response, bool is_streamed);

/// For the other messages, which are small.
void read_message(const grpc::ByteBuffer& bytes, google::protobuf::Message& message);
grpc::ByteBuffer write_message(const google::protobuf::Message& message);

}  // namespace ingot_tools::serve::rpc
