#include "base/fail.h"

#include <fmt/format.h>

namespace ingot {

void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

}  // namespace ingot
