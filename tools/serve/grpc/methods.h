#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "serve/protocol/service.h"

namespace ingot_tools::serve::rpc {

struct Caller {
  Service& service;
  bool is_on_loopback;
  /// Set once the client has cancelled the call, or its deadline has passed.
  std::shared_ptr<std::atomic<bool>> abandoned = std::make_shared<std::atomic<bool>>();
};

struct Method {
  Access access;
  /// Either throws or sees that `done` is called. It never blocks.
  std::function<void(const Caller&, const grpc::ByteBuffer& request, Done<grpc::ByteBuffer> done)> answer;
  bool is_streamed = false;
};

/// By a path such as /inference.GRPCInferenceService/ModelInfer. Null if there is none.
const Method* find_method(const std::string& path);

}  // namespace ingot_tools::serve::rpc
