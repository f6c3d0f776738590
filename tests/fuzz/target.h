// What every fuzz target shares. Each includes this once, and defines read().
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

#include "ingot/ingot.h"

namespace ingot::test {

/// May refuse the bytes with an Error, and must do nothing worse.
void read(std::span<const std::byte> bytes);

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// An internal error is a finding, because it cannot tell the user what to mend.
template <class Work>
void allowing_refusal(Work work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::internal) return;
    std::fprintf(stderr, "Internal error: %s\n", error.what());
    std::abort();
  }
}

}  // namespace ingot::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  ingot::test::allowing_refusal([&] { ingot::test::read(std::as_bytes(std::span(data, size))); });
  return 0;
}
