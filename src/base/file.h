#pragma once

#include <array>
#include <filesystem>

#include "base/system.h"

namespace ingot {

/// An open file. Its errors name the path that the user gave, which need not be the one that was opened.
class File {
 public:
  /// Its size and when it was last written.
  using Version = std::array<std::int64_t, 3>;

  /// For reading.
  explicit File(const std::filesystem::path& path);
  /// `flags` and `mode` are those of open().
  File(const std::filesystem::path& opened, int flags, std::filesystem::path shown, unsigned mode = 0);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  std::string name() const { return shown_.string(); }
  Version version() const;
  std::size_t size() const { return version()[0]; }

  /// Aligned as by allocate_host().
  SharedBytes read(std::size_t offset, std::size_t count) const;
  SharedBytes read() const { return read(0, size()); }
  void append(std::span<const std::span<const std::byte>> pieces) const;
  [[noreturn]] void fail_with_errno() const;

 private:
  std::size_t transferred(std::ptrdiff_t result) const;
  [[noreturn]] void fail_with(std::string_view reason) const;

  std::filesystem::path shown_;
  bool writing_;
  int descriptor_;
};

}  // namespace ingot
