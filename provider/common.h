#pragma once

#include <fmt/format.h>
#include <ingot/ingot.h>
#include <onnxruntime_cxx_api.h>

namespace ingot::provider {

inline constexpr const char* kName = "IngotExecutionProvider";

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::invalid_argument, fmt::format(format, std::forward<Args>(args)...));
}

/// No exception may pass into ONNX Runtime.
template <class Work>
OrtStatus* status_of(Work work) noexcept {
  try {
    return work(), nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, fmt::format("Ingot: {}", error.what()).c_str());
  }
}

}  // namespace ingot::provider
