// libnvinfer.so. Dims has 32-bit extents before version 10, so src/ is compiled once for each width.
#include <cstdint>

extern "C" {

void* ingot_nvinfer8_library() noexcept;
void* ingot_nvinfer10_library() noexcept;

void* ingot_nvinfer_library(std::int32_t major) noexcept {
  return major < 10 ? ingot_nvinfer8_library() : ingot_nvinfer10_library();
}
}
