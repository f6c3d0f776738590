// The parts of Device that need no back end. The rest is in api/.
#include "ingot/device.h"

#include <charconv>

#include "base/fail.h"

namespace ingot {

Device Device::parse(std::string_view text) {
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  const std::string_view number = text.starts_with("cuda:") ? text.substr(5) : text;
  int ordinal = 0;
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), ordinal);
  if (error != std::errc() || end != number.data() + number.size() || ordinal < 0) {
    fail(ErrorCode::invalid_argument, "'{}' is not a device: use cpu, cuda, cuda:N or a GPU's number", text);
  }
  return cuda(ordinal);
}

std::string Device::name() const { return kind == Kind::cpu ? "cpu" : "cuda:" + std::to_string(ordinal); }

}  // namespace ingot
