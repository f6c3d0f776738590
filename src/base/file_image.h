#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/file.h"

namespace ingot {

/// A private copy of a file, whose idle parts can give their memory back and rely on the file instead.
class FileImage {
 public:
  explicit FileImage(const std::filesystem::path& path);

  const SharedBytes& contents() const { return contents_; }
  /// The part keeps its address and contents, but may be read only after check_unchanged(). Other memory is ignored.
  void set_aside(std::span<const std::byte> part);
  /// Reads what was set aside into private memory again, so that the file no longer matters. Throws ErrorCode::io if
  /// the file now holds something else. Deleting or renaming it does no harm.
  void check_unchanged();

 private:
  struct Pages {
    std::size_t offset, size;
    std::uint64_t hash;
  };

  std::span<std::byte> memory_of(const Pages& pages) const;

  std::optional<File> file_;  ///< Open only where it can stand in, since on Windows an open file cannot be replaced.
  SharedBytes contents_;
  std::vector<Pages> set_aside_;  ///< Guarded by lock_against_forks().
};

}  // namespace ingot
