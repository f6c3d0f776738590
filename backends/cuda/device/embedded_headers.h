#pragma once

#include <span>

namespace ingot::cuda {

/// One file of backends/cuda/kernels/, for generated kernels to include.
struct EmbeddedHeader {
  const char* name;  ///< The bare file name, such as "gemm.cuh".
  const char* text;
};

/// Every kernel header. The build generates the definition (cmake/embed_headers.cmake).
std::span<const EmbeddedHeader> embedded_headers();

}  // namespace ingot::cuda
