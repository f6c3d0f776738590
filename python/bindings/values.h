// Values that cross between TensorRT's interfaces and Python. Their Python classes are in ingot/tensorrt/_values.py.
#pragma once

#include <NvInferPlugin.h>
#include <NvOnnxParser.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <span>

namespace ingot::python {

namespace nb = nanobind;

/// Looked up late, because the package imports this module.
inline nb::object python_value(const char* name) { return nb::module_::import_("ingot.tensorrt._values").attr(name); }

/// A pointer or a CUDA handle, as an integer.
struct Address {
  Address() = default;
  explicit Address(const void* given) : pointer(const_cast<void*>(given)) {}
  template <class T>
  operator T*() const {  // NOLINT(google-explicit-constructor)
    return static_cast<T*>(pointer);
  }

  void* pointer = nullptr;
};

inline std::vector<Address> addresses_of(const void* const* pointers, int count) {
  return std::vector<Address>(pointers, pointers + count);
}

/// The memory of any buffer, for the length of a call.
using Bytes = std::span<const char>;

}  // namespace ingot::python

namespace nanobind::detail {

/// Makes a caster of two functions that may throw: Self::read(handle) and Self::write(value).
template <class Self>
struct throwing_caster {
  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept try {
    return static_cast<Self*>(this)->read(source), true;
  } catch (const std::exception&) {
    return false;
  }
  template <class T>
  static handle convert(const T& value) noexcept try {
    return Self::write(value).release();
  } catch (python_error& error) {
    return error.restore(), handle();
  }
};

#define INGOT_CASTER(Type, accepted, given)                                                               \
  NB_TYPE_CASTER(Type, io_name(accepted, given))                                                          \
  static handle from_cpp(const Value& source, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept { \
    return convert(source);                                                                               \
  }

template <>
struct type_caster<ingot::python::Address> : throwing_caster<type_caster<ingot::python::Address>> {
  INGOT_CASTER(ingot::python::Address, "typing.SupportsInt", "int")
  void read(handle source) {
    if (isinstance<str>(source) || isinstance<float_>(source)) throw cast_error();
    value.pointer = source.is_none() ? nullptr : reinterpret_cast<void*>(cast<std::uintptr_t>(int_(source)));
  }
  static object write(const Value& source) { return int_(reinterpret_cast<std::uintptr_t>(source.pointer)); }
};

template <>
struct type_caster<ingot::python::Bytes> : throwing_caster<type_caster<ingot::python::Bytes>> {
  INGOT_CASTER(ingot::python::Bytes, "typing_extensions.Buffer", "bytes")
  void read(handle source) {
    const auto release = [](Py_buffer* held) { PyBuffer_Release(held), delete held; };
    view.reset(new Py_buffer{}, release);
    if (PyObject_GetBuffer(source.ptr(), view.get(), PyBUF_SIMPLE) != 0) throw python_error();
    value = {static_cast<const char*>(view->buf), static_cast<std::size_t>(view->len)};
  }
  static object write(const Value& source) { return bytes(source.data(), source.size()); }

  std::shared_ptr<Py_buffer> view;
};

/// Fills an array of at most MAX_DIMS from a sequence, and returns how many it had.
template <class Element>
int read_dimensions(handle source, Element* elements) {
  const auto given = cast<std::vector<Element>>(list(source));
  if (given.size() > nvinfer1::Dims::MAX_DIMS) throw cast_error();
  std::ranges::copy(given, elements);
  return static_cast<int>(given.size());
}

template <>
struct type_caster<nvinfer1::Dims> : throwing_caster<type_caster<nvinfer1::Dims>> {
  INGOT_CASTER(nvinfer1::Dims, "collections.abc.Iterable[int]", "ingot.tensorrt._values.Dims")
  void read(handle source) { value = {}, value.nbDims = read_dimensions(source, value.d); }
  static object write(const Value& source) {
    static const handle type = ingot::python::python_value("Dims").release();
    return source.nbDims < 0 ? type(none()) : type(std::vector(source.d, source.d + source.nbDims));
  }
};

template <>
struct type_caster<nvinfer1::Permutation> : throwing_caster<type_caster<nvinfer1::Permutation>> {
  INGOT_CASTER(nvinfer1::Permutation, "collections.abc.Iterable[int]", "ingot.tensorrt._values.Permutation")
  void read(handle source) { value = {{0, 1, 2, 3, 4, 5, 6, 7}}, read_dimensions(source, value.order); }
  static object write(const Value& source) {
    return ingot::python::python_value("Permutation")(std::vector(source.order, std::end(source.order)));
  }
};

template <>
struct type_caster<nvinfer1::DimsExprs> : throwing_caster<type_caster<nvinfer1::DimsExprs>> {
  INGOT_CASTER(nvinfer1::DimsExprs, "ingot.tensorrt._values.DimsExprs", "ingot.tensorrt._values.DimsExprs")
  void read(handle source) { value = {}, value.nbDims = read_dimensions(source, value.d); }
  static object write(const Value& source) {
    const std::vector dimensions(source.d, source.d + source.nbDims);
    return ingot::python::python_value("DimsExprs")(cast(dimensions, rv_policy::reference));
  }
};

/// It refers to the memory of what it was given, which the caller must keep.
template <>
struct type_caster<nvinfer1::Weights> : throwing_caster<type_caster<nvinfer1::Weights>> {
  INGOT_CASTER(nvinfer1::Weights, "ingot.tensorrt._values.WeightsLike", "ingot.tensorrt._values.WeightsLike")
  void read(handle source) {
    const object weights = ingot::python::python_value("weights_of")(source);
    value = {cast<nvinfer1::DataType>(weights.attr("dtype")), cast<ingot::python::Address>(weights.attr("ptr")),
             cast<std::int64_t>(weights.attr("size"))};
  }
  static object write(const Value& source) {
    return ingot::python::python_value("array_of")(source.type, ingot::python::Address(source.values), source.count);
  }
};

#undef INGOT_CASTER

}  // namespace nanobind::detail
