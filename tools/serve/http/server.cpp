#include "serve/http/server.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "serve/http/routes.h"

namespace ingot_tools::serve::http {

struct Server::State {
  explicit State(Service& service) : service(service), acceptor(asio::make_strand(service.network.context())) {}

  Service& service;
  asio::basic_socket_acceptor<asio::ip::tcp, Strand> acceptor;
  std::optional<asio::ssl::context> tls;
  std::atomic<std::size_t> connections = 0;
  asio::ip::tcp::endpoint address;
};

namespace {

asio::ssl::context tls_of(const Identity& identity) {
  asio::ssl::context tls(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
  tls.set_password_callback([](std::size_t, asio::ssl::context::password_purpose) { return ""; });  // Never prompt.
  try {
    tls.use_certificate_chain(asio::buffer(identity.certificates));
    tls.use_private_key(asio::buffer(identity.key), asio::ssl::context::pem);
    if (SSL_CTX_check_private_key(tls.native_handle()) != 1) throw std::runtime_error("they are of different kinds");
  } catch (const std::runtime_error& error) {
    fail("--tls-cert and --tls-key must be a certificate and its own key, in PEM with no passphrase: {}", error.what());
  }
  return tls;
}

void start_listening(Server::State& state) {
  const Options& options = state.service.options;
  try {
    asio::ip::tcp::resolver resolver(state.service.network.context());
    const asio::ip::tcp::endpoint address =
        *resolver.resolve(options.host, std::to_string(options.port), asio::ip::tcp::resolver::passive).begin();
    state.acceptor.open(address.protocol());
    state.acceptor.set_option(asio::socket_base::reuse_address(true));
    state.acceptor.bind(address);
    state.acceptor.listen();
    state.address = state.acceptor.local_endpoint();
  } catch (const boost::system::system_error& error) {
    if (error.code() == asio::error::address_in_use) throw PortTaken(options.host, options.port);
    fail("cannot listen on {}: {}. Choose another --host or --port", host_and_port(options.host, options.port),
         error.code().message());
  }
}

/// Ends by throwing if the client leaves first.
Awaitable<> converse(std::shared_ptr<Server::State> state, Socket socket, bool is_one_too_many) {
  Connection connection(std::move(socket), state->tls ? &*state->tls : nullptr, state->service);
  co_await connection.open();
  while (connection.may_go_on()) co_await answer_next(state->service, connection, is_one_too_many);
  co_await connection.close();
}

Awaitable<> accept_all(std::shared_ptr<Server::State> state) {
  const std::size_t most = state->service.options.max_connections;
  while (state->acceptor.is_open()) {
    const Strand strand = asio::make_strand(state->service.network.context());
    Socket socket(strand);
    try {
      // Telling a client that there are too many takes a connection too. Beyond twice as many, they wait unaccepted.
      if (state->connections < 2 * most) co_await state->acceptor.async_accept(socket, kAwaited);
    } catch (const boost::system::system_error&) {  // NOLINT(bugprone-empty-catch): as when it is out of descriptors
    }
    if (socket.is_open()) {
      asio::co_spawn(strand, converse(state, std::move(socket), ++state->connections > most),
                     [state](const std::exception_ptr&) { --state->connections; });
    } else {
      asio::steady_timer pause(strand, std::chrono::milliseconds(10));
      co_await pause.async_wait(kAwaited);
    }
  }
}

}  // namespace

Server::Server(Service& service) : state_(std::make_shared<State>(service)) {
  if (service.identity) state_->tls = tls_of(*service.identity);
  start_listening(*state_);
  asio::co_spawn(state_->acceptor.get_executor(), accept_all(state_), asio::detached);
}

std::string Server::host() const { return state_->address.address().to_string(); }
int Server::port() const { return state_->address.port(); }
bool Server::is_on_loopback() const { return state_->address.address().is_loopback(); }
std::size_t Server::connections() const { return state_->connections; }

void Server::stop_accepting() {
  asio::post(state_->acceptor.get_executor(), [state = state_] { state->acceptor.close(); });
}

}  // namespace ingot_tools::serve::http
