#pragma once

#include <vector>

#include "serve/core/buffers.h"
#include "serve/core/json.h"

namespace ingot_tools::serve::http {

/// Triton's header for the length of the JSON that comes before binary tensors.
inline constexpr std::string_view kJsonLength = "Inference-Header-Content-Length";

struct Answer {
  Status status = Status::ok;
  std::string_view type = "application/json";
  std::vector<Bytes> body;
  std::string headers;  ///< Any others, each ending in CRLF.

  void add_header(std::string_view name, std::string_view value) { headers += fmt::format("{}: {}\r\n", name, value); }
  std::size_t size() const {
    std::size_t total = 0;
    for (const Bytes& part : body) total += part.size;
    return total;
  }
};

inline Answer json_answer(const json::value& value, Status status = Status::ok) {
  return {.status = status, .body = {Bytes::of(json_text(value))}};
}

}  // namespace ingot_tools::serve::http
