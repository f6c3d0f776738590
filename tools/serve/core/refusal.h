// Why a request is not answered, in a form that both protocols can send.
#pragma once

#include <exception>
#include <functional>
#include <stdexcept>

#include "common/console.h"

namespace ingot_tools::serve {

/// Numbered as HTTP numbers them.
enum class Status {
  ok = 200,
  bad_request = 400,
  unauthorised = 401,
  forbidden = 403,
  not_found = 404,
  wrong_method = 405,
  too_large = 413,
  unknown_encoding = 415,
  headers_too_large = 431,
  failed = 500,
  unavailable = 503,
};

struct Refusal : std::runtime_error {
  Refusal(Status status, const std::string& message) : std::runtime_error(message), status(status) {}
  Status status;
};

/// For a bad request, fail() is shorter.
template <class... Args>
[[noreturn]] void refuse(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(status, fmt::format(format, std::forward<Args>(args)...));
}

/// What to tell the client of any exception.
Refusal refusal_of(const std::exception_ptr& error);

/// A client's text, short and escaped enough to stand in a message.
std::string excerpt(std::string_view text);

/// Called once, with an error or else a result.
template <class T>
using Done = std::function<void(std::exception_ptr, T)>;

}  // namespace ingot_tools::serve
