// The files that flags name. Every failure gives the path and the reason.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace ingot_tools {

/// `error` is a value of errno.
[[noreturn]] void fail_to(std::string_view verb, const std::filesystem::path& path, int error);

void check_readable(const std::filesystem::path& path);

/// The whole file. Fails if it has the zeros of UTF-16.
std::string read_text_file(const std::filesystem::path& path);

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Keeps a command from writing over a file that it reads, or writing one file twice. Files are told apart by what they
/// are, not by how they are spelled, so links make no difference. Claims may come in any order, and those of an empty
/// path or of a device such as /dev/null count for nothing.
class FileClaims {
 public:
  /// Claims the program and the libraries that it has loaded, so load any plugins first.
  FileClaims();

  /// `role` ends the sentence "it is ...". Fails if the file is to be written.
  void read(const std::filesystem::path& file, std::string_view role);
  /// Fails if the file is claimed already, or cannot be written.
  void write(const std::filesystem::path& file, std::string_view role);
  bool is_claimed(const std::filesystem::path& file) const { return find(file) != nullptr; }

 private:
  struct Claim {
    std::filesystem::path file;
    std::string role;
    bool is_written = false;
  };

  const Claim* find(const std::filesystem::path& file) const;
  void add(const Claim& claim);

  std::map<std::string, Claim> claims_;  // By each of the file's identities.
};

}  // namespace ingot_tools
