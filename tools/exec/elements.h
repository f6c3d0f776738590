// Access to a host tensor's elements, whatever their type.
#pragma once

#include <cstdint>

#include "ingot/tensor.h"

namespace ingot_tools::exec {

/// True for booleans too.
inline bool is_integer(ingot::DType dtype) {
  using enum ingot::DType;
  for (const ingot::DType integer : {boolean, i2, u2, i4, u4, i8, u8, i16, u16, i32, u32, i64, u64}) {
    if (dtype == integer) return true;
  }
  return false;
}

/// Calls `visit` on each element in turn, as whichever of float, double, int64_t and uint64_t holds it exactly.
template <class Visit>
void for_each_element(const ingot::Tensor& tensor, Visit visit) {
  const auto visit_as = [&]<class T>(ingot::DType dtype, T) {
    const ingot::Tensor converted = tensor.to(dtype);
    for (const T value : converted.values<T>()) visit(value);
  };
  if (tensor.dtype() == ingot::DType::u64) return visit_as(ingot::DType::u64, std::uint64_t{});
  if (tensor.dtype() == ingot::DType::f64) return visit_as(ingot::DType::f64, double{});
  if (is_integer(tensor.dtype())) return visit_as(ingot::DType::i64, std::int64_t{});
  return visit_as(ingot::DType::f32, float{});
}

/// Wide enough for every element type, 64-bit integers included.
using Exact = long double;

inline std::vector<Exact> exact_values(const ingot::Tensor& tensor) {
  std::vector<Exact> values;
  values.reserve(static_cast<std::size_t>(tensor.count()));
  for_each_element(tensor, [&](auto value) { values.push_back(value); });
  return values;
}

}  // namespace ingot_tools::exec
