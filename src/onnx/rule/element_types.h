// Facts about ONNX's element types.
#pragma once

#include <cstdint>

#include "ingot/tensor.h"

namespace ingot::importer {

/// The type with this TensorProto.DataType code. Strings and complex numbers are refused.
DType element_type(std::int64_t code);
int bit_width(DType dtype);

struct Bounds {
  double lowest, highest;
};

/// The finite range of an integer type, or of a float type of at most 8 bits.
Bounds bounds_of(DType dtype);

}  // namespace ingot::importer
