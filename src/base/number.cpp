#include "base/number.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/fail.h"
#include "base/small_float.h"

namespace ingot {
namespace {

enum class Family : std::uint8_t { none, boolean, signed_integer, unsigned_integer, floating };

struct Traits {
  std::string_view name;
  int bits = 0;
  Family family = Family::none;
};

constexpr auto kTraits = [] {
  using enum Family;
  std::array<Traits, 256> table{};
  const auto set = [&](DType dtype, Traits traits) { table[static_cast<std::size_t>(dtype)] = traits; };
  set(DType::boolean, {"bool", 8, boolean});
  set(DType::i2, {"i2", 2, signed_integer});
  set(DType::i4, {"i4", 4, signed_integer});
  set(DType::i8, {"i8", 8, signed_integer});
  set(DType::i16, {"i16", 16, signed_integer});
  set(DType::i32, {"i32", 32, signed_integer});
  set(DType::i64, {"i64", 64, signed_integer});
  set(DType::u2, {"u2", 2, unsigned_integer});
  set(DType::u4, {"u4", 4, unsigned_integer});
  set(DType::u8, {"u8", 8, unsigned_integer});
  set(DType::u16, {"u16", 16, unsigned_integer});
  set(DType::u32, {"u32", 32, unsigned_integer});
  set(DType::u64, {"u64", 64, unsigned_integer});
  set(DType::f4e2m1, {"f4e2m1", 4, floating});
  set(DType::f8e4m3, {"f8e4m3", 8, floating});
  set(DType::f8e4m3fnuz, {"f8e4m3fnuz", 8, floating});
  set(DType::f8e5m2, {"f8e5m2", 8, floating});
  set(DType::f8e5m2fnuz, {"f8e5m2fnuz", 8, floating});
  set(DType::f8e8m0, {"f8e8m0", 8, floating});
  set(DType::f16, {"f16", 16, floating});
  set(DType::bf16, {"bf16", 16, floating});
  set(DType::f32, {"f32", 32, floating});
  set(DType::f64, {"f64", 64, floating});
  return table;
}();

const Traits& traits(DType dtype) {
  const Traits& found = kTraits[static_cast<std::size_t>(dtype)];
  if (found.family == Family::none) {
    fail(ErrorCode::invalid_argument, "{} is not the number of an element type", static_cast<int>(dtype));
  }
  return found;
}

std::int64_t wrap(std::int64_t value, DType dtype) {
  const int spare = 64 - traits(dtype).bits;
  const std::uint64_t top = static_cast<std::uint64_t>(value) << spare;
  return is_signed(dtype) ? static_cast<std::int64_t>(top) >> spare : static_cast<std::int64_t>(top >> spare);
}

template <class Integer>
std::int64_t saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  const bool too_large = value >= static_cast<double>(Limits::max());
  return static_cast<std::int64_t>(too_large ? Limits::max() : static_cast<Integer>(value));
}

std::int64_t truncate(double value, DType to) {
  switch (compute_type(to)) {
    case DType::i32:
      return saturate<std::int32_t>(value);
    case DType::u64:
      return saturate<std::uint64_t>(value);
    default:
      return saturate<std::int64_t>(value);
  }
}

// A template, so that a 64-bit integer is rounded to f32 once and not by way of f64.
template <class Source>
double round_to(Source value, DType to) {
  if (to == DType::f32) return static_cast<float>(value);
  if (to == DType::f64) return static_cast<double>(value);
  return decode_small_float(encode_small_float(static_cast<double>(value), to), to);
}

// By memcpy, since a model's data need not be aligned.
template <class T>
T read(const void* data, std::int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(data) + index * std::int64_t{sizeof(T)}, sizeof(T));
  return value;
}

template <class T>
void write(void* data, std::int64_t index, T value) {
  std::memcpy(static_cast<char*>(data) + index * std::int64_t{sizeof(T)}, &value, sizeof(T));
}

}  // namespace

std::size_t size_of(DType dtype) { return static_cast<std::size_t>(traits(dtype).bits + 7) / 8; }
std::string_view name_of(DType dtype) { return traits(dtype).name; }

bool is_valid(DType dtype) { return kTraits[static_cast<std::size_t>(dtype)].family != Family::none; }
bool is_float(DType dtype) { return traits(dtype).family == Family::floating; }
bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }
bool is_signed(DType dtype) {
  return traits(dtype).family == Family::signed_integer || (is_float(dtype) && dtype != DType::f8e8m0);
}

DType compute_type(DType dtype) {
  if (dtype == DType::u32) return DType::i64;
  if (dtype == DType::boolean || traits(dtype).bits >= 32) return dtype;
  return is_float(dtype) ? DType::f32 : DType::i32;
}

Number convert(Number value, DType from, DType to) {
  if (to == DType::boolean) return {.integer = is_float(from) ? value.real != 0 : value.integer != 0};
  if (!is_float(to)) return {.integer = wrap(is_float(from) ? truncate(value.real, to) : value.integer, to)};
  if (is_float(from)) return {.real = round_to(value.real, to)};
  if (from == DType::u64) return {.real = round_to(static_cast<std::uint64_t>(value.integer), to)};
  return {.real = round_to(value.integer, to)};
}

Number load_number(const void* data, DType dtype, std::int64_t index) {
  switch (dtype) {
    case DType::f32:
      return {.real = read<float>(data, index)};
    case DType::f64:
      return {.real = read<double>(data, index)};
    case DType::f16:
      return {.real = decode_f16(read<std::uint16_t>(data, index))};
    case DType::bf16:
      return {.real = decode_bf16(read<std::uint16_t>(data, index))};
    case DType::boolean:
      return {.integer = read<std::uint8_t>(data, index) != 0};
    case DType::i64:
    case DType::u64:
      return {.integer = read<std::int64_t>(data, index)};
    case DType::i32:
    case DType::u32:
      return {.integer = wrap(read<std::int32_t>(data, index), dtype)};
    case DType::i16:
    case DType::u16:
      return {.integer = wrap(read<std::int16_t>(data, index), dtype)};
    default:
      break;
  }
  const auto byte = read<std::uint8_t>(data, index);
  if (is_float(dtype)) return {.real = decode_small_float(byte, dtype)};
  return {.integer = wrap(byte, dtype)};
}

void store_number(void* data, DType dtype, std::int64_t index, Number value) {
  switch (dtype) {
    case DType::f32:
      return write(data, index, static_cast<float>(value.real));
    case DType::f64:
      return write(data, index, value.real);
    case DType::f16:
    case DType::bf16:
      return write(data, index, static_cast<std::uint16_t>(encode_small_float(value.real, dtype)));
    case DType::boolean:
      return write<std::uint8_t>(data, index, value.integer != 0);
    case DType::i64:
    case DType::u64:
      return write(data, index, value.integer);
    case DType::i32:
    case DType::u32:
      return write(data, index, static_cast<std::uint32_t>(value.integer));
    case DType::i16:
    case DType::u16:
      return write(data, index, static_cast<std::uint16_t>(value.integer));
    default:
      break;
  }
  const std::int64_t byte = is_float(dtype) ? encode_small_float(value.real, dtype) : wrap(value.integer, dtype);
  write(data, index, static_cast<std::uint8_t>(byte));
}

}  // namespace ingot
