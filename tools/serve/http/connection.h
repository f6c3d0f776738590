#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/beast/core/basic_stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

#include "serve/http/awaiting.h"
#include "serve/http/message.h"
#include "serve/models/facilities.h"

namespace ingot_tools::serve::http {

using Socket = asio::basic_stream_socket<asio::ip::tcp, Strand>;

/// One client's HTTP/1.1, with or without TLS, within the server's limits of size and time. A request that breaks the
/// rules is a Refusal; a client that has gone, or is too slow, is a boost::system::system_error.
class Connection {
 public:
  /// `tls` may be null.
  Connection(Socket socket, asio::ssl::context* tls, Facilities& facilities);

  Awaitable<> open();
  /// Reads the next request's line and headers.
  Awaitable<> read_head();
  std::string_view method() const { return parser_->get().method_string(); }
  std::string_view target() const { return parser_->get().target(); }
  /// Empty if it is absent.
  std::string_view header(std::string_view name) const { return parser_->get()[name]; }
  /// Whole and decompressed. Where its length is known, it comes from the socket straight into one of the buffers.
  Awaitable<Bytes> read_body();

  Awaitable<> send(Answer answer);
  /// Sends one server-sent event, after the answer's head if it is the first.
  Awaitable<> send_event(std::string data);
  Awaitable<> end_events();
  bool is_sending_events() const { return is_sending_events_; }

  /// Makes the next answer the last.
  void close_after_answer() { is_last_ = true; }
  bool may_go_on() const { return !is_last_; }
  /// Lets the client finish sending first, since it would otherwise get a reset in place of its answer.
  Awaitable<> close();

  bool is_on_loopback() const { return is_on_loopback_; }
  bool has_hung_up();

 private:
  Awaitable<std::size_t> read_some(asio::mutable_buffer room);
  Awaitable<> read_more();
  Awaitable<> write(std::vector<asio::const_buffer> parts);
  Awaitable<Bytes> read_sized(std::size_t size);
  Awaitable<Bytes> read_chunked();
  bool parse_pending();
  std::string head_of(const Answer& answer);
  void allow(Clock::duration time);
  void count_moved(std::size_t bytes);

  Facilities& facilities_;
  boost::beast::basic_stream<asio::ip::tcp, Strand> stream_;
  std::optional<asio::ssl::stream<decltype(stream_)&>> tls_;
  boost::beast::flat_buffer pending_;
  std::optional<boost::beast::http::request_parser<boost::beast::http::buffer_body>> parser_;
  Clock::time_point deadline_;
  std::size_t moved_ = 0;  // Since the deadline was set.
  bool is_on_loopback_ = false, is_read_ = false, is_last_ = false, is_sending_events_ = false;
};

}  // namespace ingot_tools::serve::http
