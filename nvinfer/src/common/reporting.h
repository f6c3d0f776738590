// Failures become messages to the user's logger, and no exception leaves the library.
#pragma once

#include <fmt/format.h>

#include <exception>
#include <string>
#include <type_traits>

#include "NvInfer.h"
#include "ingot/error.h"

namespace ingot::nv {

using namespace nvinfer1;  // NOLINT(google-build-using-namespace)
using Level = ILogger::Severity;

/// Also routes Ingot's own messages there. Null changes nothing.
void use_logger(ILogger* logger);
ILogger* current_logger();
void use_recorder(IErrorRecorder* recorder);
IErrorRecorder* current_recorder();
void forget_listener(const void* object);

void report(Level level, const std::string& message) noexcept;

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ingot::ErrorCode::invalid_argument, fmt::format(format, std::forward<Args>(args)...));
}

/// Returns the result of `work`, or true if it has none. After a failure it returns false, null or a rank of -1.
template <class Work>
auto guarded(const char* function, Work work) noexcept {
  using Result = decltype(work());
  try {
    if constexpr (std::is_void_v<Result>) {
      work();
      return true;
    } else {
      return work();
    }
  } catch (const std::exception& error) {
    report(Level::kERROR, fmt::format("{}: {}", function, error.what()));
  } catch (...) {
    report(Level::kERROR, fmt::format("{}: a callback threw an exception", function));
  }
  if constexpr (std::is_void_v<Result>) {
    return false;
  } else if constexpr (std::is_same_v<Result, Dims>) {
    return Dims{-1, {}};
  } else {
    return Result{};
  }
}

template <class Interface>
class Reports : public Interface {
 public:
  void setErrorRecorder(IErrorRecorder* recorder) noexcept override { use_recorder(recorder); }
  IErrorRecorder* getErrorRecorder() const noexcept override { return current_recorder(); }
};

}  // namespace ingot::nv
