#pragma once

#include "NvInfer.h"
#include "NvInferPluginUtils.h"

/// Registers the stock plugins, of which Ingot has EfficientNMS_TRT. `logger` is an ILogger or null.
static inline bool initLibNvInferPlugins(void* logger, const char* /*libNamespace*/) noexcept {
  nvinfer1::detail::library().useLogger(static_cast<nvinfer1::ILogger*>(logger));
  return true;
}
