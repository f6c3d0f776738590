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

/// Refers to the value's memory, which is on `device`.
inline Tensor view_of(const auto& value, Device device) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  return Tensor::borrow(const_cast<void*>(value.GetTensorRawData()), static_cast<DType>(info.GetElementType()),
                        info.GetShape(), device);
}

}  // namespace ingot::provider
