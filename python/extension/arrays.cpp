#include "arrays.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>

#include "gil.h"

namespace ingot::python {
namespace {

struct ElementType {
  DType dtype;
  std::string_view name;
  nb::dlpack::dtype_code code;

  nb::dlpack::dtype dlpack() const {
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
  }
};

using enum nb::dlpack::dtype_code;
constexpr auto kTypes = std::to_array<ElementType>({{DType::f32, "float32", Float},
                                                    {DType::f16, "float16", Float},
                                                    {DType::i64, "int64", Int},
                                                    {DType::i32, "int32", Int},
                                                    {DType::bf16, "bfloat16", Bfloat},
                                                    {DType::f64, "float64", Float},
                                                    {DType::i16, "int16", Int},
                                                    {DType::i8, "int8", Int},
                                                    {DType::u64, "uint64", UInt},
                                                    {DType::u32, "uint32", UInt},
                                                    {DType::u16, "uint16", UInt},
                                                    {DType::u8, "uint8", UInt},
                                                    {DType::boolean, "bool", Bool},
                                                    {DType::f8e4m3, "float8_e4m3fn", Float8_E4M3FN},
                                                    {DType::f8e4m3fnuz, "float8_e4m3fnuz", Float8_E4M3FNUZ},
                                                    {DType::f8e5m2, "float8_e5m2", Float8_E5M2},
                                                    {DType::f8e5m2fnuz, "float8_e5m2fnuz", Float8_E5M2FNUZ},
                                                    {DType::f8e8m0, "float8_e8m0fnu", Float8_E8M0FNU}});

[[noreturn]] void refuse(std::string_view name, std::string_view problem) {
  throw Error(ErrorCode::invalid_argument, "'" + std::string(name) + "' " + std::string(problem));
}

bool is_row_major(const nb::ndarray<nb::ro>& array) {
  std::int64_t stride = 1;
  for (std::size_t axis = array.ndim(); axis-- > 0; stride *= array.shape_ptr()[axis]) {
    if (array.shape(axis) > 1 && array.stride(axis) != stride) return array.size() == 0;
  }
  return true;
}

Device device_of(const nb::ndarray<nb::ro>& array, std::string_view name) {
  const int kind = array.device_type();
  if (kind == nb::device::cpu::value || kind == nb::device::cuda_host::value) return Device::cpu();
  if (kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value)
    return Device::cuda(array.device_id());
  refuse(name, "is neither on the host nor on an NVIDIA GPU");
}

}  // namespace

std::string_view type_name(DType dtype) {
  if (dtype == DType::i4) return "int4";  // No array has it.
  const auto* type = std::ranges::find(kTypes, dtype, &ElementType::dtype);
  return type != kTypes.end() ? type->name : name_of(dtype);
}

DType parse_type(std::string_view name) {
  const auto* type = std::ranges::find(kTypes, name, &ElementType::name);
  if (type == kTypes.end()) refuse(name, "is not the name of a type, such as float16 or int32");
  return type->dtype;
}

nb::ndarray<nb::ro> import_array(nb::handle object, std::string_view name) {
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(object, array, false)) refuse(name, "is not an array of numbers that DLPack can share");
  return array;
}

Tensor view_of(const nb::ndarray<nb::ro>& array, std::string_view name) {
  const auto* type = std::ranges::find(kTypes, array.dtype(), &ElementType::dlpack);
  if (type == kTypes.end()) refuse(name, "has a type that no ONNX model takes here, such as a complex one");
  if (!is_row_major(array)) refuse(name, "is not contiguous. Pass a row-major copy of it");
  return Tensor::borrow(const_cast<void*>(array.data()), type->dtype,
                        {array.shape_ptr(), array.shape_ptr() + array.ndim()}, device_of(array, name));
}

Tensors tensors_of(const nb::dict& arrays) {
  Tensors tensors;
  for (const auto [key, value] : arrays) {
    const std::string name = nb::str(key).c_str();
    const auto array = std::make_shared<nb::ndarray<nb::ro>>(import_array(value, name));
    const Tensor view = view_of(*array, name);
    tensors[name] = Tensor::borrow(view.data(), view.dtype(), view.shape(), view.device(), array);
  }
  return tensors;
}

Tensors finished_tensors_of(const nb::dict& arrays) {
  Tensors tensors = tensors_of(arrays);
  without_gil([&] {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.device() != Device::cpu()) Stream::borrow(tensor.device(), nullptr).synchronize();
    }
  });
  return tensors;
}

nb::object export_tensor(const Tensor& tensor) {
  const auto* type = std::ranges::find(kTypes, tensor.dtype(), &ElementType::dtype);
  if (type == kTypes.end()) refuse(name_of(tensor.dtype()), "has no form in DLPack. Choose another with io_types");
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const int kind = tensor.device() == Device::cpu() ? nb::device::cpu::value : nb::device::cuda::value;
  return nb::cast(nb::ndarray<nb::array_api>(tensor.data(), shape.size(), shape.data(), owner, nullptr, type->dlpack(),
                                             kind, tensor.device().ordinal));
}

}  // namespace ingot::python
