#include "common/files.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <vector>

#include "common/console.h"

namespace ingot_tools {
namespace {

/// Its inode, which hard links share, and its real path, which holds before it is made and after it is replaced.
std::vector<std::string> identities_of(const std::filesystem::path& file) {
  struct stat status{};
  const bool exists = stat(file.c_str(), &status) == 0;
  if (file.empty() || (exists && !S_ISREG(status.st_mode))) return {};
  std::vector<std::string> identities;
  if (exists) identities.push_back(fmt::format("{}:{}", status.st_dev, status.st_ino));
  std::error_code unreachable;
  const std::filesystem::path real = std::filesystem::weakly_canonical(std::filesystem::absolute(file), unreachable);
  if (!unreachable) identities.push_back(real.string());
  return identities;
}

[[noreturn]] void fail_to_share(const std::filesystem::path& file, std::string_view written, std::string_view other) {
  fail("Cannot write {} as {}: it is {}. Name another file", file.string(), written, other);
}

/// Leaves the file system as it was.
void check_writable(const std::filesystem::path& path) {
  if (const int created = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600); created >= 0) {
    close(created);
    unlink(path.c_str());
  } else if (errno != EEXIST || access(path.c_str(), W_OK) != 0) {
    fail_to("write", path, errno);
  } else if (std::filesystem::is_directory(path)) {
    fail_to("write", path, EISDIR);
  }
}

}  // namespace

void fail_to(std::string_view verb, const std::filesystem::path& path, int error) {
  fail("Cannot {} {}: {}", verb, path.string(), std::generic_category().message(error));
}

void check_readable(const std::filesystem::path& path) {
  if (access(path.c_str(), R_OK) != 0) fail_to("read", path, errno);
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes << std::flush;
  if (!file) fail_to("write", path, errno);
}

FileClaims::FileClaims() {
  read("/proc/self/exe", "this program");
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* claims) {
        static_cast<FileClaims*>(claims)->read(library->dlpi_name, "a plugin or another library in use");
        return 0;
      },
      this);
}

void FileClaims::read(const std::filesystem::path& file, std::string_view role) {
  const Claim* other = find(file);
  if (other != nullptr && other->is_written) fail_to_share(other->file, other->role, role);
  add({file, std::string(role)});
}

void FileClaims::write(const std::filesystem::path& file, std::string_view role) {
  if (file.empty()) return;
  if (const Claim* other = find(file)) fail_to_share(file, role, other->role);
  check_writable(file);
  add({file, std::string(role), true});
}

const FileClaims::Claim* FileClaims::find(const std::filesystem::path& file) const {
  for (const std::string& identity : identities_of(file)) {
    if (claims_.contains(identity)) return &claims_.at(identity);
  }
  return nullptr;
}

void FileClaims::add(const Claim& claim) {
  for (const std::string& identity : identities_of(claim.file)) claims_.emplace(identity, claim);
}

}  // namespace ingot_tools
