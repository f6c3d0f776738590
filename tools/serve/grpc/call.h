#pragma once

#include <grpcpp/generic/callback_generic_service.h>

#include "serve/protocol/service.h"

namespace ingot_tools::serve::rpc {

/// Cancels the calls whose clients are too slow to send a message or to take one. Any thread may use it.
class Watchdog {
 public:
  /// `time` replaces any that the call had.
  void allow(grpc::CallbackServerContext& call, Clock::duration time);
  void forget(grpc::CallbackServerContext& call);
  void cancel_late_calls();

 private:
  std::recursive_mutex mutex_;  // Cancelling a call may end it on the same thread.
  std::map<grpc::CallbackServerContext*, Clock::time_point> deadlines_;
};

/// Starts answering a call. It checks the token before it reads a message.
grpc::ServerGenericBidiReactor* start_call(grpc::GenericCallbackServerContext& context, Service& service,
                                           Watchdog& watchdog);

}  // namespace ingot_tools::serve::rpc
