// Replacing a file so that no reader sees it half written.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace ingot {

enum class Keeping {
  /// It takes the owner and permissions of the file that it replaces, and survives a power cut.
  for_the_user,
  /// Only its owner can read it, and a power cut may damage it.
  as_a_cache,
};

/// Writes the pieces in order to a temporary file beside `file`, or beside where its links lead, then renames it.
void replace_file(const std::filesystem::path& file, std::span<const std::span<const std::byte>> pieces,
                  Keeping keeping);

/// Whether replace_file() names its temporary files so. A process that is killed leaves one behind.
bool is_temporary_name(std::string_view name);

}  // namespace ingot
