// Element types, and the one definition of how numbers convert between them.
#pragma once

#include <cstdint>
#include <utility>

#include "ingot/tensor.h"

namespace ingot {

/// False for a number, read from a file, that names no DType.
bool is_valid(DType dtype);
bool is_float(DType dtype);
/// False for booleans.
bool is_integer(DType dtype);
bool is_signed(DType dtype);
/// The 8-bit types that back ends multiply as they are.
inline bool is_quantised(DType dtype) { return dtype == DType::i8 || dtype == DType::u8 || dtype == DType::f8e4m3; }
/// The lowest and highest value of such a type.
inline std::pair<double, double> quantised_range(DType dtype) {
  return dtype == DType::i8   ? std::pair(-128., 127.)
         : dtype == DType::u8 ? std::pair(0., 255.)
                              : std::pair(-448., 448.);
}

/// The type in which arithmetic on `dtype` is done: boolean, i32, i64, u64, f32 or f64.
/// Floats under 32 bits use f32, integers under 32 bits use i32, and u32 uses i64.
DType compute_type(DType dtype);

/// One value of a type that the holder knows. Floats are in `real`, exactly; integers and booleans in `integer`,
/// a u64 as its bits.
union Number {
  std::int64_t integer = 0;
  double real;
};

/// Floats round to nearest even. On overflow f16, bf16 and f32 become infinite, and the 8-bit and 4-bit floats do as
/// ONNX's Cast without `saturate`. Float to integer truncates and saturates in the target's compute type, NaN giving
/// 0, and then wraps. Integer to integer wraps. Anything but zero is true.
Number convert(Number value, DType from, DType to);

Number load_number(const void* data, DType dtype, std::int64_t index);
/// Converts `value` from compute_type(dtype). Signed types under a byte are stored sign-extended.
void store_number(void* data, DType dtype, std::int64_t index, Number value);

}  // namespace ingot
