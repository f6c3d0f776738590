#pragma once

#include "serve/protocol/service.h"

namespace ingot_tools::serve::http {

/// Accepts connections and answers them, on the service's network threads, until the process ends.
class Server {
 public:
  /// Throws PortTaken, or fails for another reason.
  explicit Server(Service& service);

  /// As a number.
  std::string host() const;
  int port() const;
  bool is_on_loopback() const;
  std::size_t connections() const;
  /// Those that are open go on.
  void stop_accepting();

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace ingot_tools::serve::http
