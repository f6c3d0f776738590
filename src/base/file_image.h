#pragma once

#include <atomic>
#include <filesystem>

#include "base/file.h"

namespace ingot {

/// A private copy of a file, whose idle parts can give their memory back and rely on the file instead.
class FileImage {
 public:
  explicit FileImage(const std::filesystem::path& path);

  const SharedBytes& contents() const { return contents_; }
  /// The part keeps its address and contents, but may be read only after check_unchanged(). Other memory is ignored.
  void set_aside(std::span<const std::byte> part);
  /// Throws ErrorCode::io if something was set aside and the file has since been written over. Deleting or renaming it
  /// does no harm.
  void check_unchanged() const;

 private:
  File file_;
  File::Version version_;
  SharedBytes contents_;
  std::atomic<bool> relies_on_file_ = false;
};

}  // namespace ingot
