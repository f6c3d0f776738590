#include "serve/core/access.h"

#include <openssl/sha.h>

#include <algorithm>

#include "common/values.h"
#include "ingot/text.h"
#include "serve/core/refusal.h"
#include "serve/core/text_file.h"

namespace ingot_tools::serve {

BearerTokens::BearerTokens(const std::filesystem::path& file) {
  if (file.empty()) return;
  for (int number = 0; const std::string& line : read_lines(file)) {
    ++number;
    if (line.empty() || line.starts_with('#')) continue;
    if (!std::ranges::all_of(line, [](unsigned char c) { return std::isgraph(c) && c != '"'; }))
      fail("{}:{}: a token must stand alone on its line, in ASCII with no spaces or quotes", file.string(), number);
    digests_.push_back(digest_of(line));
  }
  if (digests_.empty()) fail("{} holds no token. Write one, as with: openssl rand -hex 32", file.string());
}

void BearerTokens::check(std::string_view authorization) const {
  if (digests_.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  if (lower_case(authorization.substr(0, kScheme.size())) != kScheme)
    refuse(Status::unauthorised, "this server needs the header \"authorization: Bearer TOKEN\"");
  if (std::ranges::count(digests_, digest_of(ingot::trimmed(authorization.substr(kScheme.size())))) == 0)
    refuse(Status::unauthorised, "the bearer token is not one of this server's");
}

BearerTokens::Digest BearerTokens::digest_of(std::string_view token) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

std::optional<Identity> Identity::of(const Options& options) {
  if (options.certificate.empty()) return std::nullopt;
  return Identity{read_text(options.certificate), read_text(options.key)};
}

PortTaken::PortTaken(std::string_view host, int port)
    : std::runtime_error(fmt::format("{} is in use. Choose another --port or --grpc-port", host_and_port(host, port))) {
}

std::string host_and_port(std::string_view host, int port) {
  return host.find(':') == std::string_view::npos ? fmt::format("{}:{}", host, port)
                                                  : fmt::format("[{}]:{}", host, port);
}

}  // namespace ingot_tools::serve
