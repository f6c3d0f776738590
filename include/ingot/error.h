#pragma once

#include <stdexcept>
#include <string>

namespace ingot {

enum class ErrorCode {
  invalid_argument,  ///< The call was wrong: a name, type, shape, option or index in the data.
  invalid_model,     ///< The ONNX model is damaged or breaks the specification.
  unsupported,       ///< Valid, but Ingot cannot run it.
  invalid_engine,    ///< The engine file is damaged, too new or not an engine.
  io,
  device,  ///< The device, its driver or one of its libraries is missing or has failed.
  out_of_memory,
  cancelled,
  internal,  ///< A fault in Ingot.
};

/// The one exception that Ingot throws. Its message names the cause and, where there is one, the fix.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace ingot
