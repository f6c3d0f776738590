// What C++20 has no word for, and compilers spell differently.
#pragma once

#include <concepts>
#include <limits>
#include <type_traits>

#ifndef __GNUC__
#include <intrin.h>
#endif

/// Marks a function that is looked up by name in its library.
#ifdef _WIN32
#define INGOT_VISIBLE __declspec(dllexport)
#else
#define INGOT_VISIBLE [[gnu::visibility("default")]]
#endif

namespace ingot::platform {

/// `sum` is meaningless if this returns true.
template <std::integral T>
bool add_overflows(T a, std::type_identity_t<T> b, T& sum) {
#ifdef __GNUC__
  return __builtin_add_overflow(a, b, &sum);
#else
  if (b > 0 ? a > std::numeric_limits<T>::max() - b : a < std::numeric_limits<T>::min() - b) return true;
  sum = a + b;
  return false;
#endif
}

/// `product` is meaningless if this returns true.
template <std::integral T>
bool multiply_overflows(T a, std::type_identity_t<T> b, T& product) {
#ifdef __GNUC__
  return __builtin_mul_overflow(a, b, &product);
#else
  using Bits = std::make_unsigned_t<T>;
  product = static_cast<T>(static_cast<Bits>(a) * static_cast<Bits>(b));
  if (std::is_signed_v<T> && a == T(-1)) return b == std::numeric_limits<T>::min();
  return a != 0 && product / a != b;
#endif
}

enum class Cache { second = 2, first = 3 };

/// Starts fetching a line into that level of the cache. The address need not be valid.
template <Cache kLevel = Cache::first>
#ifdef __GNUC__
[[gnu::always_inline]] inline void prefetch(const void* address) {
  __builtin_prefetch(address, 0, static_cast<int>(kLevel));
}
#else
void prefetch(const void* address) {
  _mm_prefetch(static_cast<const char*>(address), kLevel == Cache::first ? _MM_HINT_T0 : _MM_HINT_T1);
}
#endif

}  // namespace ingot::platform
