#pragma once

#include "serve/http/message.h"

namespace ingot_tools::serve::http {

/// Undoes a request's Content-Encoding. Refuses as soon as that gives more than `most` bytes.
Bytes decompressed(const Bytes& body, std::string_view encoding, Buffers& buffers, std::size_t most);

/// Compresses an answer in the way that its request's Accept-Encoding prefers, if any.
void compress_answer(Answer& answer, std::string_view accepted, Buffers& buffers);

}  // namespace ingot_tools::serve::http
