// The files in cache_directory(). They are private to the user, and bounded in size.
#pragma once

#include "base/system.h"

namespace ingot {

/// Like read_file(), and marks the file as recently used. It refuses one that another user could have written.
SharedBytes read_cached(const std::filesystem::path& file);

/// Writes `file`, which is cache_directory() / folder / name, making the folders if need be. It is not synced, so its
/// reader must notice damage. If the files that digest() named would then pass INGOT_CACHE_MIB,
/// the least recently used of them are deleted first. Throws ErrorCode::io if it cannot be kept.
void write_cached(const std::filesystem::path& file, std::span<const std::span<const std::byte>> pieces);

}  // namespace ingot
