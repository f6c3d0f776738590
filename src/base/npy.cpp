#include "base/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/fail.h"
#include "base/memory.h"
#include "base/number.h"

namespace ingot {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxRank = 64;  // NumPy's own limit.

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

[[noreturn]] void damaged(std::string_view why) {
  fail(ErrorCode::invalid_argument, "the .npy file is damaged: {}", why);
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
std::string_view text_after(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  if (at == std::string_view::npos) damaged("its header is incomplete");
  return skip(header.substr(at + key.size()), "'\": ");
}

DType parse_dtype(std::string_view descr) {
  static constexpr std::pair<std::string_view, DType> kCodes[] = {
      {"f2", DType::f16}, {"f4", DType::f32}, {"f8", DType::f64}, {"b1", DType::boolean},
      {"i1", DType::i8},  {"i2", DType::i16}, {"i4", DType::i32}, {"i8", DType::i64},
      {"u1", DType::u8},  {"u2", DType::u16}, {"u4", DType::u32}, {"u8", DType::u64}};
  descr = descr.substr(0, std::min<std::size_t>(descr.find_first_of("'\""), 16));
  for (const auto& [code, dtype] : kCodes) {
    if (skip(descr, "<>|=") == code) return dtype;
  }
  fail(ErrorCode::unsupported, "the .npy file holds {:?}, and only booleans, integers and floats can be read", descr);
}

Extents parse_shape(std::string_view text) {
  if (!text.starts_with('(')) damaged("its shape is not a tuple");
  Extents shape;
  for (text = skip(text, "( "); !text.starts_with(')'); text = skip(text, "L, ")) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc() || shape.size() > kMaxRank) damaged("its shape cannot be read");
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  }
  return shape;
}

void copy_from_column_major(const char* source, const Tensor& tensor) {
  const Extents& shape = tensor.shape();
  const auto size = static_cast<std::int64_t>(size_of(tensor.dtype()));
  const std::int64_t count = tensor.count();
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t rest = i, target = 0;
    for (const std::int64_t extent : shape) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    std::copy_n(source + i * size, size, static_cast<char*>(tensor.data()) + target * size);
  }
}

void swap_byte_order(const Tensor& tensor) {
  const std::size_t size = size_of(tensor.dtype());
  char* const begin = static_cast<char*>(tensor.data());
  for (char *at = begin, *end = begin + tensor.bytes(); at < end; at += size) std::reverse(at, at + size);
}

}  // namespace

bool is_npy(std::span<const std::byte> bytes) { return as_text(bytes).starts_with(kMagic); }

Tensor parse_npy(std::span<const std::byte> bytes) {
  constexpr std::size_t kLengthAt = 8;
  const std::string_view file = as_text(bytes);
  if (!is_npy(bytes) || file.size() < kLengthAt + 4) damaged("it has no header");
  const DType length_type = file[kMagic.size()] == 1 ? DType::u16 : DType::u32;
  const auto length = static_cast<std::size_t>(load_number(file.data() + kLengthAt, length_type, 0).integer);
  const std::string_view rest = file.substr(kLengthAt + size_of(length_type));
  if (length > rest.size()) damaged("its header is cut short");
  const std::string_view header = rest.substr(0, length), data = rest.substr(length);

  const std::string_view descr = text_after(header, "descr");
  const DType dtype = parse_dtype(descr);
  const Extents shape = parse_shape(text_after(header, "shape"));
  if (bytes_of(dtype, shape) != data.size()) {
    fail(ErrorCode::invalid_argument, "the .npy file is damaged: {}{} needs {} bytes, but it holds {}", name_of(dtype),
         extents_text(shape), bytes_of(dtype, shape), data.size());
  }

  Tensor tensor(dtype, shape);
  if (text_after(header, "fortran_order").starts_with("True")) {
    copy_from_column_major(data.data(), tensor);
  } else {
    std::memcpy(tensor.data(), data.data(), data.size());
  }
  if (descr.starts_with('>')) swap_byte_order(tensor);
  return tensor;
}

}  // namespace ingot
