#include "serve/http/values.h"

#include <charconv>
#include <cmath>
#include <cstring>

#include "serve/core/datatypes.h"

namespace ingot_tools::serve::http {
namespace {

template <class T>
std::optional<T> element_of(const json::value& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.is_bool()) return value.get_bool();
    if (value.is_int64()) return value.get_int64() != 0;
  } else if constexpr (std::is_integral_v<T>) {
    boost::system::error_code inexact;
    if (const T number = value.to_number<T>(inexact); !inexact) return number;
  } else {
    if (value.is_number()) return value.to_number<T>();
    if (value == "NaN") return std::numeric_limits<T>::quiet_NaN();
    if (value == "Infinity") return std::numeric_limits<T>::infinity();
    if (value == "-Infinity") return -std::numeric_limits<T>::infinity();
  }
  return std::nullopt;
}

/// Returns the first value that does not suit, or null.
template <class T>
const json::value* flatten(const json::array& data, T*& next) {
  for (const json::value& value : data) {
    if (value.is_array()) {
      if (const json::value* unsuited = flatten(value.get_array(), next)) return unsuited;
    } else if (const std::optional<T> element = element_of<T>(value)) {
      *next++ = *element;
    } else {
      return &value;
    }
  }
  return nullptr;
}

template <class T>
void append_element(T value, std::string& text) {
  if constexpr (std::is_same_v<T, bool>) {
    text += value ? "true" : "false";
  } else if (std::isnan(value)) {
    text += "\"NaN\"";
  } else if (std::isinf(value)) {
    text += value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  } else {
    std::array<char, 32> digits{};
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  }
}

}  // namespace

std::size_t count_values(const json::array& data) {
  std::size_t count = 0;
  for (std::size_t first = 0; const json::value& value : data) {
    const std::size_t own = value.is_array() ? count_values(value.get_array()) : 1;
    if (&value == data.begin()) first = own;
    if (own != first || value.is_array() != data[0].is_array())
      fail("a tensor's data must be one array, or nested ones of equal size");
    count += own;
  }
  return count;
}

void read_values(const json::array& data, const ingot::Tensor& tensor, std::string_view name) {
  const ingot::DType dtype = tensor.dtype();
  const ingot::Tensor wide = widened(dtype) == dtype ? tensor : ingot::Tensor(widened(dtype), tensor.shape());
  with_element_type(dtype, [&]<class T>(T) {
    T* next = wide.values<T>().data();
    if (const json::value* unsuited = flatten(data, next))
      fail("the data of input {:?} must be {} values, but has {:.40}", name, datatype_of(dtype), json_text(*unsuited));
  });
  if (wide.dtype() != dtype) std::memcpy(tensor.data(), wide.to(dtype).data(), tensor.bytes());
}

void write_values(const ingot::Tensor& tensor, std::string& text) {
  const ingot::Tensor wide = tensor.to(widened(tensor.dtype()));
  text += '[';
  with_element_type(tensor.dtype(), [&]<class T>(T) {
    for (const T value : wide.values<T>()) {
      if (text.back() != '[') text += ',';
      append_element(value, text);
    }
  });
  text += ']';
}

}  // namespace ingot_tools::serve::http
