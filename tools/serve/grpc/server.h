#pragma once

#include "serve/protocol/service.h"

namespace ingot_tools::serve::rpc {

/// Answers gRPC, on the library's own threads.
class Server {
 public:
  /// `host` is a number, so gRPC looks nothing up. Throws PortTaken.
  Server(Service& service, std::string_view host, int port);

  int port() const;
  /// Call it often.
  void cancel_late_calls();
  /// Tells clients to go elsewhere, waits for their calls until the deadline, and cancels the rest.
  void shut_down(Clock::duration patience);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ingot_tools::serve::rpc
