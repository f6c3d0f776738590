// Who may use the server, and how it proves who it is.
#pragma once

#include <array>

#include "serve/core/options.h"

namespace ingot_tools::serve {

/// What a route or method asks of its caller.
enum class Access {
  probe,     ///< It needs no token, and is answered during a drain.
  watching,  ///< It is answered during a drain.
  work,
};

class BearerTokens {
 public:
  /// With no file, everyone is let in.
  explicit BearerTokens(const std::filesystem::path& file);

  /// Refuses with 401 unless this value of an Authorization header holds one of the tokens.
  void check(std::string_view authorization) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  static Digest digest_of(std::string_view token);

  std::vector<Digest> digests_;  // Comparing these takes a time that tells nothing of the tokens.
};

/// In PEM.
struct Identity {
  std::string certificates, key;

  static std::optional<Identity> of(const Options& options);
};

/// Another program has the port, so the next one may do.
struct PortTaken : std::runtime_error {
  PortTaken(std::string_view host, int port);
};

/// As in a URL.
std::string host_and_port(std::string_view host, int port);

}  // namespace ingot_tools::serve
