#include "common/values.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace ingot::nv {
namespace {

// By DataType.
constexpr std::array kDTypes{DType::f32,    DType::f16,  DType::i8,  DType::i32, DType::boolean, DType::u8,
                             DType::f8e4m3, DType::bf16, DType::i64, DType::i4,  DType::f4e2m1,  DType::f8e8m0};

}  // namespace

DType dtype_of(DataType type) {
  const auto index = static_cast<std::size_t>(type);
  if (index >= kDTypes.size()) fail("{} is not a DataType", static_cast<int>(type));
  return kDTypes[index];
}

DataType data_type_of(DType dtype) {
  const auto* found = std::ranges::find(kDTypes, dtype);
  if (found == kDTypes.end()) fail("there is no DataType for {}", name_of(dtype));
  return static_cast<DataType>(found - kDTypes.begin());
}

Extents extents_of(const Dims& dims) {
  if (dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS) fail("the dimensions are not set: nbDims is {}", dims.nbDims);
  return {dims.d, dims.d + dims.nbDims};
}

Dims dims_of(std::span<const std::int64_t> extents) {
  if (extents.size() > Dims::MAX_DIMS) fail("a rank of {} is more than Dims can hold", extents.size());
  Dims dims{static_cast<int>(extents.size()), {}};
  for (Dims::Extent* next = dims.d; const std::int64_t extent : extents) {
    if (!std::in_range<Dims::Extent>(extent)) fail("a dimension of {} is more than Dims can hold", extent);
    *next++ = static_cast<Dims::Extent>(extent);
  }
  return dims;
}

std::int64_t count_of(const Extents& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::string text_of(const char* text) {
  if (text == nullptr) fail("a name is null");
  return text;
}

}  // namespace ingot::nv
