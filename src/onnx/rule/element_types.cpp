#include "onnx/rule/element_types.h"

#include <cmath>

#include "base/fail.h"
#include "base/number.h"

namespace ingot::importer {

DType element_type(std::int64_t code) {
  constexpr int kString = 8, kComplex64 = 14, kComplex128 = 15;
  if (code == kString) fail(ErrorCode::unsupported, "string tensors are not supported");
  if (code == kComplex64 || code == kComplex128) fail(ErrorCode::unsupported, "complex tensors are not supported");
  if (code <= 0) fail(ErrorCode::invalid_model, "{} is not an element type", code);
  if (code > static_cast<int>(DType::i2)) fail(ErrorCode::unsupported, "element type {} is not supported", code);
  return static_cast<DType>(code);
}

int bit_width(DType dtype) {
  if (dtype == DType::u2 || dtype == DType::i2) return 2;
  if (dtype == DType::u4 || dtype == DType::i4 || dtype == DType::f4e2m1) return 4;
  return static_cast<int>(8 * size_of(dtype));
}

Bounds bounds_of(DType dtype) {
  switch (dtype) {
    case DType::f8e4m3:
      return {-448, 448};
    case DType::f8e4m3fnuz:
      return {-240, 240};
    case DType::f8e5m2:
    case DType::f8e5m2fnuz:
      return {-57344, 57344};
    case DType::f4e2m1:
      return {-6, 6};
    case DType::f8e8m0:
      return {0x1p-127, 0x1p127};
    default:
      const double span = std::ldexp(1.0, bit_width(dtype));
      return is_signed(dtype) ? Bounds{-span / 2, span / 2 - 1} : Bounds{0, span - 1};
  }
}

}  // namespace ingot::importer
