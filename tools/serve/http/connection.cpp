#include "serve/http/connection.h"

#include <poll.h>

#include <boost/beast/http/status.hpp>

#include "serve/http/compression.h"

namespace ingot_tools::serve::http {
namespace {

namespace beast = boost::beast;

/// Little, because what it takes of a body is copied once more.
constexpr std::size_t kReadAhead = 4096;
constexpr std::size_t kBytesForEachTimeout = 1'000'000;
constexpr std::chrono::seconds kLingering{2};

}  // namespace

Connection::Connection(Socket socket, asio::ssl::context* tls, Facilities& facilities)
    : facilities_(facilities), stream_(std::move(socket)) {
  if (tls != nullptr) tls_.emplace(stream_, *tls);
}

Awaitable<> Connection::open() {
  stream_.socket().set_option(asio::ip::tcp::no_delay(true));
  asio::ip::address peer = stream_.socket().remote_endpoint().address();
  if (peer.is_v6() && peer.to_v6().is_v4_mapped()) peer = asio::ip::make_address_v4(asio::ip::v4_mapped, peer.to_v6());
  is_on_loopback_ = peer.is_loopback();
  stream_.expires_after(facilities_.options.client_timeout);
  if (tls_) co_await tls_->async_handshake(asio::ssl::stream_base::server, kAwaited);
}

void Connection::allow(Clock::duration time) {
  deadline_ = Clock::now() + time;
  moved_ = 0;
}

void Connection::count_moved(std::size_t bytes) {
  moved_ += bytes;
  if (moved_ >= kBytesForEachTimeout) allow(facilities_.options.client_timeout);
}

Awaitable<std::size_t> Connection::read_some(asio::mutable_buffer room) {
  stream_.expires_at(deadline_);
  return tls_ ? tls_->async_read_some(room, kAwaited) : stream_.async_read_some(room, kAwaited);
}

Awaitable<> Connection::read_more() {
  if (pending_.size() > Options::kMostHeaderBytes) fail("a chunk's size or trailer is too long");
  pending_.commit(co_await read_some(pending_.prepare(kReadAhead)));
}

/// Returns whether it needs more bytes to go on.
bool Connection::parse_pending() {
  if (pending_.size() == 0) return true;
  boost::system::error_code error;
  pending_.consume(parser_->put(pending_.data(), error));
  if (error == beast::http::error::header_limit)
    refuse(Status::headers_too_large, "the headers are over the limit of {} bytes", Options::kMostHeaderBytes);
  if (error && error != beast::http::error::need_more && error != beast::http::error::need_buffer)
    fail("the request is not valid HTTP/1.1: {}", error.message());
  return error == beast::http::error::need_more;
}

Awaitable<> Connection::read_head() {
  const Options& options = facilities_.options;
  allow(parser_ ? options.idle_timeout() : options.client_timeout);
  is_read_ = is_sending_events_ = false;
  parser_.emplace();
  parser_->header_limit(Options::kMostHeaderBytes);
  parser_->body_limit(boost::none);
  if (pending_.size() == 0) co_await read_more();
  allow(options.client_timeout);
  while (!parser_->is_header_done()) {
    if (parse_pending()) co_await read_more();
  }
  if (!header("Transfer-Encoding").empty() && !beast::iequals(header("Transfer-Encoding"), "chunked"))
    fail("the only Transfer-Encoding is chunked. Compress with Content-Encoding");
  is_read_ = parser_->is_done();
  is_last_ |= !parser_->keep_alive() || parser_->get().version() < 11 || method() == "HEAD";
}

Awaitable<Bytes> Connection::read_body() {
  const std::size_t size = parser_->content_length().value_or(0), most = facilities_.options.max_request_bytes;
  check_request_size(size, most);
  if (beast::iequals(header("Expect"), "100-continue")) {
    std::vector<asio::const_buffer> parts(1, asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")));
    co_await write(std::move(parts));
  }
  Awaitable<Bytes> reading = parser_->chunked() ? read_chunked() : read_sized(size);
  const Bytes body = co_await std::move(reading);
  is_read_ = true;
  co_return decompressed(body, header("Content-Encoding"), facilities_.buffers, most);
}

Awaitable<Bytes> Connection::read_sized(std::size_t size) {
  Bytes body = facilities_.buffers.for_request(size);
  const asio::mutable_buffer whole(body.data(), size);
  std::size_t filled = asio::buffer_copy(whole, pending_.data());
  pending_.consume(filled);
  while (filled < size) {
    const std::size_t count = co_await read_some(whole + filled);
    count_moved(count);
    filled += count;
  }
  co_return body;
}

Awaitable<Bytes> Connection::read_chunked() {
  GrowingBytes body(facilities_.buffers, facilities_.options.max_request_bytes);
  beast::http::buffer_body::value_type& target = parser_->get().body();
  while (!parser_->is_done()) {
    const std::span<char> room = body.room();
    target.data = room.data();
    target.size = room.size();
    const bool needs_more = parse_pending();
    body.keep(room.size() - target.size);
    count_moved(room.size() - target.size);
    if (needs_more) co_await read_more();
  }
  co_return body.bytes();
}

Awaitable<> Connection::write(std::vector<asio::const_buffer> parts) {
  allow(facilities_.options.client_timeout);
  while (!parts.empty()) {
    stream_.expires_at(deadline_);
    Awaitable<std::size_t> writing =
        tls_ ? tls_->async_write_some(parts, kAwaited) : stream_.async_write_some(parts, kAwaited);
    std::size_t count = co_await std::move(writing);
    count_moved(count);
    while (!parts.empty() && count >= parts[0].size()) {
      count -= parts[0].size();
      parts.erase(parts.begin());
    }
    if (!parts.empty()) parts[0] += count;
  }
}

std::string Connection::head_of(const Answer& answer) {
  is_last_ |= !is_read_;
  const auto status = static_cast<unsigned>(answer.status);
  return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}{}\r\n", status,
                     std::string_view(obsolete_reason(beast::http::int_to_status(status))), answer.type, answer.headers,
                     is_last_ ? "Connection: close\r\n" : "");
}

Awaitable<> Connection::send(Answer answer) {
  compress_answer(answer, header("Accept-Encoding"), facilities_.buffers);
  answer.add_header("Content-Length", std::to_string(answer.size()));
  if (method() == "HEAD") answer.body.clear();
  const std::string head = head_of(answer);
  std::vector<asio::const_buffer> parts(1, asio::buffer(head));
  for (const Bytes& part : answer.body) parts.emplace_back(part.data(), part.size);
  co_await write(std::move(parts));
}

Awaitable<> Connection::send_event(std::string data) {
  const bool is_chunked = parser_->get().version() >= 11;  // Otherwise closing marks the end.
  std::string text;
  if (!std::exchange(is_sending_events_, true)) {
    Answer answer{.type = "text/event-stream; charset=utf-8"};
    answer.add_header("Cache-Control", "no-cache");
    if (is_chunked) answer.add_header("Transfer-Encoding", "chunked");
    text = head_of(answer);
  }
  const std::string event = data.empty() ? "" : fmt::format("data: {}\n\n", data);
  text += is_chunked ? fmt::format("{:x}\r\n{}\r\n", event.size(), event) : event;
  std::vector<asio::const_buffer> parts(1, asio::buffer(text));
  co_await write(std::move(parts));
}

Awaitable<> Connection::end_events() { return send_event(""); }

Awaitable<> Connection::close() {
  if (tls_) {
    stream_.expires_after(kLingering);
    if (is_read_) co_await tls_->async_shutdown(kAwaited);
  } else {
    stream_.socket().shutdown(Socket::shutdown_send);
  }
  allow(kLingering);
  pending_.clear();
  while (!is_read_) co_await read_some(pending_.prepare(16 * kReadAhead));
}

bool Connection::has_hung_up() {
  pollfd state{stream_.socket().native_handle(), POLLRDHUP, 0};
  return poll(&state, 1, 0) > 0;
}

}  // namespace ingot_tools::serve::http
