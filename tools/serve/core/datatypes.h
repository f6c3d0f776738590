// The protocol's names for element types.
#pragma once

#include <optional>

#include "ingot/tensor.h"

namespace ingot_tools::serve {

/// Such as "FP32". Empty if the protocol has none.
std::string_view datatype_of(ingot::DType dtype);

/// Calls `visit` with a value of the C++ type that holds `dtype`'s elements, which for 16-bit floats is float.
template <class Visit>
void with_element_type(ingot::DType dtype, const Visit& visit) {
  using enum ingot::DType;
  switch (dtype) {
    case boolean:
      return visit(bool{});
    case u8:
      return visit(std::uint8_t{});
    case u16:
      return visit(std::uint16_t{});
    case u32:
      return visit(std::uint32_t{});
    case u64:
      return visit(std::uint64_t{});
    case i8:
      return visit(std::int8_t{});
    case i16:
      return visit(std::int16_t{});
    case i32:
      return visit(std::int32_t{});
    case i64:
      return visit(std::int64_t{});
    case f64:
      return visit(double{});
    default:
      return visit(float{});
  }
}

/// The type whose elements with_element_type() gives.
inline ingot::DType widened(ingot::DType dtype) {
  return dtype == ingot::DType::f16 || dtype == ingot::DType::bf16 ? ingot::DType::f32 : dtype;
}

}  // namespace ingot_tools::serve
