#include "serve/grpc/call.h"

#include <deque>

#include "serve/core/text_file.h"
#include "serve/grpc/methods.h"
#include "serve/grpc/wire.h"

namespace ingot_tools::serve::rpc {
namespace {

/// A stream reads so far ahead of its answers, so that its requests can share batches.
constexpr std::size_t kMostInOneStream = 64;

grpc::StatusCode code_of(Status status) {
  switch (status) {
    case Status::unauthorised:
      return grpc::UNAUTHENTICATED;
    case Status::forbidden:
      return grpc::PERMISSION_DENIED;
    case Status::not_found:
      return grpc::NOT_FOUND;
    case Status::too_large:
      return grpc::RESOURCE_EXHAUSTED;
    case Status::failed:
      return grpc::INTERNAL;
    case Status::unavailable:
      return grpc::UNAVAILABLE;
    default:
      return grpc::INVALID_ARGUMENT;
  }
}

grpc::Status status_for(const std::exception_ptr& error) {
  constexpr std::size_t kLongest = 2000;  // It travels in a header, which clients bound.
  const Refusal refusal = refusal_of(error);
  return {code_of(refusal.status), only_utf8(std::string_view(refusal.what()).substr(0, kLongest))};
}

bool is_loopback(std::string_view peer) {
  return peer.starts_with("ipv4:127.") || peer.starts_with("ipv6:%5B::1%5D") || peer.starts_with("ipv6:%5B::ffff:127.");
}

std::string_view authorization_of(const grpc::CallbackServerContext& context) {
  const auto found = context.client_metadata().find("authorization");
  return found == context.client_metadata().end() ? "" : std::string_view(found->second.data(), found->second.size());
}

/// What both kinds of call have. gRPC calls OnDone() last, once it has been finished.
class Call : public grpc::ServerGenericBidiReactor {
 public:
  Call(grpc::CallbackServerContext& context, const Method& method, Service& service, Watchdog& watchdog)
      : context_(context),
        method_(method),
        caller_{service, service.options.shared_memory && is_loopback(context.peer())},
        watchdog_(watchdog) {}

  void OnCancel() override { *caller_.abandoned = true; }
  void OnDone() override {
    watchdog_.forget(context_);
    delete this;
  }

 protected:
  void allow(Clock::duration time) { watchdog_.allow(context_, time); }
  const Options& options() const { return caller_.service.options; }

  grpc::CallbackServerContext& context_;
  const Method& method_;
  const Caller caller_;
  Watchdog& watchdog_;
  grpc::ByteBuffer request_;
};

class UnaryCall : public Call {
 public:
  UnaryCall(grpc::CallbackServerContext& context, const Method& method, Service& service, Watchdog& watchdog)
      : Call(context, method, service, watchdog),
        ticket_(method.access == Access::work ? service.admission.admit() : nullptr) {
    allow(options().client_timeout);
    StartRead(&request_);
  }

  void OnReadDone(bool ok) override {
    watchdog_.forget(context_);
    try {
      if (!ok) fail("the call has no message");
      grpc::ByteBuffer request;
      request.Swap(&request_);
      const Caller caller = caller_;  // The call may be over before answer() returns.
      method_.answer(caller, request, std::bind_front(&UnaryCall::respond, this));
    } catch (...) {
      Finish(status_for(std::current_exception()));
    }
  }

 private:
  void respond(const std::exception_ptr& error, const grpc::ByteBuffer& answer) {
    if (error) return Finish(status_for(error));
    answer_ = answer;
    allow(options().client_timeout);
    StartWriteAndFinish(&answer_, {}, grpc::Status::OK);
  }

  Ticket ticket_;
  grpc::ByteBuffer answer_;
};

/// Answers come in the order of their requests. One that fails is answered with an error_message, and the rest go on.
class StreamedCall : public Call {
 public:
  StreamedCall(grpc::CallbackServerContext& context, const Method& method, Service& service, Watchdog& watchdog)
      : Call(context, method, service, watchdog) {
    advance(std::unique_lock(mutex_));
  }

  void OnReadDone(bool ok) override {
    if (ok) start_request();
    std::unique_lock lock(mutex_);
    is_reading_ = false;
    has_read_all_ = !ok;
    advance(std::move(lock));
  }

  void OnWriteDone(bool /*ok*/) override {  // After a failure, reading fails too.
    std::unique_lock lock(mutex_);
    is_writing_ = false;
    exchanges_.pop_front();
    advance(std::move(lock));
  }

 private:
  struct Exchange {
    Ticket ticket;
    std::optional<grpc::ByteBuffer> answer;
  };

  void start_request() {
    std::unique_lock lock(mutex_);
    Exchange& exchange = exchanges_.emplace_back();
    lock.unlock();
    try {
      exchange.ticket = caller_.service.admission.admit();
      method_.answer(caller_, request_, std::bind_front(&StreamedCall::respond, this, std::ref(exchange)));
    } catch (...) {
      respond(exchange, std::current_exception(), {});
    }
    request_.Clear();
  }

  void respond(Exchange& exchange, const std::exception_ptr& error, const grpc::ByteBuffer& answer) {
    inference::ModelStreamInferResponse failure;
    if (error) failure.set_error_message(status_for(error).error_message());
    std::unique_lock lock(mutex_);
    exchange.answer = error ? write_message(failure) : answer;
    advance(std::move(lock));
  }

  /// Starts whatever can start. A read or write that it has claimed keeps the call alive while it is unlocked.
  void advance(std::unique_lock<std::mutex> lock) {
    const bool reads = !is_reading_ && !has_read_all_ && exchanges_.size() < kMostInOneStream;
    const grpc::ByteBuffer* answer =
        !is_writing_ && !exchanges_.empty() && exchanges_[0].answer ? &*exchanges_[0].answer : nullptr;
    const bool finishes = has_read_all_ && exchanges_.empty();
    is_reading_ |= reads;
    is_writing_ |= answer != nullptr;
    if (answer != nullptr) {
      allow(options().client_timeout);
    } else if (exchanges_.empty()) {
      allow(options().idle_timeout());
    } else if (!is_writing_) {
      watchdog_.forget(context_);
    }
    lock.unlock();
    if (reads) StartRead(&request_);
    if (answer != nullptr) StartWrite(answer);
    if (finishes) Finish(grpc::Status::OK);
  }

  std::mutex mutex_;
  std::deque<Exchange> exchanges_;
  bool is_reading_ = false, is_writing_ = false, has_read_all_ = false;
};

struct RefusedCall : grpc::ServerGenericBidiReactor {
  explicit RefusedCall(const grpc::Status& status) { Finish(status); }
  void OnDone() override { delete this; }
};

}  // namespace

void Watchdog::allow(grpc::CallbackServerContext& call, Clock::duration time) {
  const std::scoped_lock lock(mutex_);
  deadlines_[&call] = Clock::now() + time;
}

void Watchdog::forget(grpc::CallbackServerContext& call) {
  const std::scoped_lock lock(mutex_);
  deadlines_.erase(&call);
}

void Watchdog::cancel_late_calls() {
  const std::scoped_lock lock(mutex_);
  const auto is_late = [now = Clock::now()](const auto& entry) { return entry.second < now; };
  for (auto late = deadlines_.end(); (late = std::ranges::find_if(deadlines_, is_late)) != deadlines_.end();)
    deadlines_.extract(late).key()->TryCancel();
}

grpc::ServerGenericBidiReactor* start_call(grpc::GenericCallbackServerContext& context, Service& service,
                                           Watchdog& watchdog) {
  try {
    const Method* method = find_method(context.method());
    if (method == nullptr || method->access != Access::probe) service.tokens.check(authorization_of(context));
    if (method == nullptr) return new RefusedCall({grpc::UNIMPLEMENTED, "Ingot does not have this method"});
    if (method->is_streamed) return new StreamedCall(context, *method, service, watchdog);
    return new UnaryCall(context, *method, service, watchdog);
  } catch (...) {
    return new RefusedCall(status_for(std::current_exception()));
  }
}

}  // namespace ingot_tools::serve::rpc
