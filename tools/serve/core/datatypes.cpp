#include "serve/core/datatypes.h"

namespace ingot_tools::serve {

std::string_view datatype_of(ingot::DType dtype) {
  using enum ingot::DType;
  static const std::map<ingot::DType, std::string_view> kNames{
      {boolean, "BOOL"}, {u8, "UINT8"},  {u16, "UINT16"}, {u32, "UINT32"}, {u64, "UINT64"},
      {i8, "INT8"},      {i16, "INT16"}, {i32, "INT32"},  {i64, "INT64"},  {f16, "FP16"},
      {bf16, "BF16"},    {f32, "FP32"},  {f64, "FP64"}};
  const auto found = kNames.find(dtype);
  return found == kNames.end() ? "" : found->second;
}

}  // namespace ingot_tools::serve
