#include "serve/grpc/server.h"

#include <absl/log/globals.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "serve/grpc/call.h"

namespace ingot_tools::serve::rpc {
namespace {

constexpr int kMostStreamsOnConnection = 1024;

int milliseconds_in(Clock::duration time) {
  return static_cast<int>(std::min<std::int64_t>(time / std::chrono::milliseconds(1), INT32_MAX));
}

std::shared_ptr<grpc::ServerCredentials> credentials_of(const std::optional<Identity>& identity) {
  if (!identity) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({identity->key, identity->certificates});
  return grpc::SslServerCredentials(options);
}

void set_limits(grpc::ServerBuilder& builder, const Options& options) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(options.max_request_bytes));
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(options.max_buffer_bytes));
  for (const auto& [name, value] : std::map<std::string, int>{
           {GRPC_ARG_ALLOW_REUSEPORT, 0},  // Or a second server would silently take half of the first one's clients.
           {GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, options.max_connections},
           {GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostStreamsOnConnection},
           {GRPC_ARG_MAX_METADATA_SIZE, Options::kMostHeaderBytes},
           {GRPC_ARG_ABSOLUTE_MAX_METADATA_SIZE, Options::kMostHeaderBytes},
           {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, milliseconds_in(options.client_timeout)},
           {GRPC_ARG_MAX_CONNECTION_IDLE_MS, milliseconds_in(options.idle_timeout())},
           {GRPC_ARG_ENABLE_CHANNELZ, 0},
       })
    builder.AddChannelArgument(name, value);
}

}  // namespace

struct Server::State : grpc::CallbackGenericService {
  explicit State(Service& service) : service(service) {}
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    return start_call(*context, service, watchdog);
  }

  Service& service;
  Watchdog watchdog;
  int port = 0;
  std::unique_ptr<grpc::Server> server;
};

Server::Server(Service& service, std::string_view host, int port) : state_(std::make_shared<State>(service)) {
  // Any client could fill the log with failed handshakes and damaged messages.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(host_and_port(host, port), credentials_of(service.identity), &state_->port);
  builder.RegisterCallbackGenericService(state_.get());
  set_limits(builder, service.options);
  state_->server = builder.BuildAndStart();
  if (!state_->server) throw PortTaken(host, port);
}

int Server::port() const { return state_->port; }

void Server::cancel_late_calls() { state_->watchdog.cancel_late_calls(); }

void Server::shut_down(Clock::duration patience) {
  state_->server->Shutdown(std::chrono::system_clock::now() + patience);
}

}  // namespace ingot_tools::serve::rpc
