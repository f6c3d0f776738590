#pragma once

#include <array>
#include <filesystem>

#include "base/platform/platform.h"
#include "base/system.h"

namespace ingot {

/// A file that is open for reading. Every failure is an ErrorCode::io that names it.
class File {
 public:
  /// Its size and when it was last written.
  using Version = std::array<std::int64_t, 3>;

  explicit File(const std::filesystem::path& path);

  const platform::Descriptor& descriptor() const { return descriptor_; }
  std::string name() const { return path_.string(); }
  Version version() const;
  std::size_t size() const { return version()[0]; }

  /// Aligned as by allocate_host().
  SharedBytes read(std::size_t offset, std::size_t count) const;
  SharedBytes read() const { return read(0, size()); }
  /// As map_file().
  SharedBytes map() const;

 private:
  std::filesystem::path path_;
  platform::Descriptor descriptor_;
};

}  // namespace ingot
