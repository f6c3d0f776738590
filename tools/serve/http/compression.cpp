#include "serve/http/compression.h"

#include <zlib.h>

#include "common/values.h"
#include "ingot/text.h"

namespace ingot_tools::serve::http {
namespace {

constexpr int kGzipHeader = 16, kEitherHeader = 32;  // Added to zlib's window bits.
constexpr std::size_t kLeastWorthCompressing = 256, kMostForZlib = INT32_MAX;

using Ending = std::unique_ptr<z_stream, int (*)(z_stream*)>;

void point(Bytef*& next, uInt& available, std::span<char> bytes) {
  next = reinterpret_cast<Bytef*>(bytes.data());
  available = bytes.size();
}

std::string preferred_encoding(std::string_view accepted) {
  std::string best;
  double best_weight = 0;
  for (const std::string& item : split(lower_case(accepted), ',')) {
    const std::string_view name = ingot::trimmed(std::string_view(item).substr(0, item.find(';')));
    const std::size_t at = item.find("q=");
    const double weight = at == std::string::npos ? 1 : std::strtod(item.c_str() + at + 2, nullptr);
    if ((name == "gzip" || name == "deflate" || name == "identity") && weight > best_weight)
      std::tie(best, best_weight) = std::pair(name, weight);
  }
  return best == "identity" ? "" : best;
}

}  // namespace

Bytes decompressed(const Bytes& body, std::string_view encoding, Buffers& buffers, std::size_t most) {
  const std::string name = lower_case(encoding);
  if (name.empty() || name == "identity") return body;
  if (name != "gzip" && name != "deflate")
    refuse(Status::unknown_encoding, "the Content-Encoding {} is not supported. Use gzip or deflate",
           excerpt(encoding));
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK) throw std::bad_alloc();
  const Ending ending(&stream, inflateEnd);
  point(stream.next_in, stream.avail_in, {body.data(), body.size});
  GrowingBytes plain(buffers, most);
  while (true) {
    const std::span<char> room = plain.room();
    point(stream.next_out, stream.avail_out, room);
    const int result = inflate(&stream, Z_NO_FLUSH);
    plain.keep(room.size() - stream.avail_out);
    if (result == Z_STREAM_END && stream.avail_in == 0) return plain.bytes();
    if (result == Z_STREAM_END) {
      inflateReset(&stream);  // A gzip file may be several joined.
    } else if (result != Z_OK) {
      fail("the body is not valid {}: {}", name, stream.msg != nullptr ? stream.msg : "it ends too soon");
    }
  }
}

void compress_answer(Answer& answer, std::string_view accepted, Buffers& buffers) {
  if (accepted.empty() || answer.size() < kLeastWorthCompressing || answer.size() > kMostForZlib) return;
  const std::string name = preferred_encoding(accepted);
  z_stream stream{};
  const int window = MAX_WBITS + (name == "gzip" ? kGzipHeader : 0);
  if (name.empty() || deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY) != Z_OK) return;
  const Ending ending(&stream, deflateEnd);
  const Bytes packed = buffers.for_answer(deflateBound(&stream, answer.size()));
  point(stream.next_out, stream.avail_out, {packed.data(), packed.size});
  for (const Bytes& part : answer.body) {
    point(stream.next_in, stream.avail_in, {part.data(), part.size});
    deflate(&stream, Z_NO_FLUSH);
  }
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END) return;
  answer.body = {packed.part(0, stream.total_out)};
  answer.add_header("Content-Encoding", name);
}

}  // namespace ingot_tools::serve::http
