#pragma once

#include <fmt/format.h>

#include "ingot/error.h"

namespace ingot {

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(code, format.str, fmt::make_format_args(args...));
}

}  // namespace ingot
