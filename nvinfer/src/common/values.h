// TensorRT's values and Ingot's.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/reporting.h"
#include "ingot/ingot.h"

namespace ingot::nv {

/// These throw for a value that the other side does not have.
DType dtype_of(DataType type);
DataType data_type_of(DType dtype);
Extents extents_of(const Dims& dims);
Dims dims_of(std::span<const std::int64_t> extents);

std::int64_t count_of(const Extents& shape);
/// The most elements that a tensor has if its values give a shape.
inline constexpr std::int64_t kLongestShape = 64;

/// Whether it is FP32, FP16 or BF16.
inline bool is_real(DType dtype) { return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16; }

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
inline constexpr const char* kShapeModelKey = "nvinfer.shape_model";
/// By WeightsRole. They follow a layer's name, after a space, in the names of its weights.
inline constexpr std::string_view kRoleNames[] = {"KERNEL", "BIAS", "SHIFT", "SCALE", "CONSTANT", "ANY"};

}  // namespace ingot::nv
