// The outer layer of an engine file: a header, a table, and checksummed sections. docs/engine-file.md has the layout.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/system.h"

namespace ingot {

/// Raised whenever an older release could misread a file.
inline constexpr std::uint32_t kFormatVersion = 1;

struct Section {
  enum class Kind : std::uint64_t { model = 1, plans = 2, weights = 3 };
  Kind kind;
  std::uint64_t checksum = 0;  ///< hash_bytes() of the contents. Tensors name their section by it.
  SharedBytes contents;
};

/// A whole file, in order, without copying the sections.
std::vector<SharedBytes> pack_sections(std::span<const Section> sections);
/// Tests every checksum. Throws ErrorCode::invalid_engine with a message that says what the file is instead, to follow
/// its name. The sections share the file's memory, and each starts at a multiple of 64 bytes within it.
std::vector<Section> unpack_sections(const SharedBytes& file);
/// How many of these bytes belong to the engine that they start with, which may be followed by others.
std::size_t container_bytes(std::span<const std::byte> bytes);

/// Without the JSON that Ultralytics writes before an engine, after four bytes that give its length.
std::span<const std::byte> after_metadata(std::span<const std::byte> bytes);

/// Takes over a container of bytes.
template <class Container>
SharedBytes share(Container bytes) {
  auto owner = std::make_shared<Container>(std::move(bytes));
  return {std::as_bytes(std::span(*owner)), owner};
}

}  // namespace ingot
