// Tensors to and from DLPack, with no copy.
#pragma once

#include <ingot/ingot.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <string_view>

namespace ingot::python {

namespace nb = nanobind;

/// NumPy's names, and PyTorch's for the types that NumPy lacks.
std::string_view type_name(DType dtype);
DType parse_type(std::string_view name);

/// Refers to the memory of a DLPack capsule or of anything that makes one. The caller must keep `array` alive.
Tensor view_of(const nb::ndarray<nb::ro>& array, std::string_view name);
nb::ndarray<nb::ro> import_array(nb::handle object, std::string_view name);
/// Tensors that keep their arrays alive.
Tensors tensors_of(const nb::dict& arrays);
/// The same for a reader on any stream: it waits for the default one, on which DLPack has ordered their producers.
Tensors finished_tensors_of(const nb::dict& arrays);

/// An object with __dlpack__ that keeps the tensor alive.
nb::object export_tensor(const Tensor& tensor);

}  // namespace ingot::python
