// TensorRT's values and Ingot's.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ingot/ingot.h"
#include "reporting.h"

namespace ingot::nv {

/// These throw for a value that the other side does not have.
DType dtype_of(DataType type);
DataType data_type_of(DType dtype);
Extents extents_of(const Dims& dims);
Dims dims_of(std::span<const std::int64_t> extents);

/// Throws for null.
std::string text_of(const char* text);

class HostMemory final : public IHostMemory {
 public:
  explicit HostMemory(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}
  void* data() const noexcept override { return bytes_.data(); }
  std::size_t size() const noexcept override { return bytes_.size(); }

 private:
  mutable std::vector<std::byte> bytes_;
};

/// Where an engine's facts that ONNX has no place for are kept, in its metadata.
inline constexpr const char* kMaxBatchKey = "nvinfer.max_batch";
inline constexpr const char* kNameKey = "nvinfer.name";
/// By WeightsRole. They follow a layer's name, after a space, in the names of its weights.
inline constexpr std::string_view kRoleNames[] = {"KERNEL", "BIAS", "SHIFT", "SCALE", "CONSTANT", "ANY"};

}  // namespace ingot::nv
