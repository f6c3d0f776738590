#include "common/files.h"

#include <fstream>
#include <sstream>
#include <vector>

#include "base/platform/platform.h"
#include "common/console.h"
#include "common/values.h"

namespace ingot_tools {
namespace {

namespace platform = ingot::platform;

/// That which hard links share, and its real path, which holds before it is made and after it is replaced.
std::vector<std::string> identities_of(const std::filesystem::path& file) {
  if (file.empty()) return {};
  std::vector<std::string> identities;
  if (const std::optional<std::string> identity = platform::identity_of(file)) {
    if (std::error_code gone; !std::filesystem::is_regular_file(file, gone)) return {};
    identities.push_back(*identity);
  }
  std::error_code unreachable;
  const std::filesystem::path real = std::filesystem::weakly_canonical(std::filesystem::absolute(file), unreachable);
  if (!unreachable) identities.push_back(platform::kIsWindows ? lower_case(real.string()) : real.string());
  return identities;
}

[[noreturn]] void fail_to_share(const std::filesystem::path& file, std::string_view written, std::string_view other) {
  fail("Cannot write {} as {}: it is {}. Name another file", file.string(), written, other);
}

/// Leaves the file system as it was.
void check_writable(const std::filesystem::path& path) {
  try {
    platform::Descriptor::create(path, std::filesystem::perms::owner_all);
    std::filesystem::remove(path);
  } catch (const std::system_error& error) {
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) fail_to("write", path, EISDIR);
    const bool exists = error.code() == std::errc::file_exists;
    if (const std::error_code cause = exists ? platform::check_access(path, platform::Access::write) : error.code())
      fail("Cannot write {}: {}", path.string(), cause.message());
  }
}

}  // namespace

void fail_to(std::string_view verb, const std::filesystem::path& path, int error) {
  fail("Cannot {} {}: {}", verb, path.string(), std::generic_category().message(error));
}

void check_readable(const std::filesystem::path& path) {
  if (const std::error_code cause = platform::check_access(path, platform::Access::read))
    fail("Cannot read {}: {}", path.string(), cause.message());
}

std::string read_text_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail_to("read", path, errno);
  if (std::filesystem::is_directory(path)) fail_to("read", path, EISDIR);
  std::string text = (std::ostringstream() << file.rdbuf()).str();
  if (text.find('\0') != std::string::npos) fail("{} is not UTF-8 text. Save it as UTF-8", path.string());
  return text;
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes << std::flush;
  if (!file) fail_to("write", path, errno);
}

FileClaims::FileClaims() {
  read(platform::program_file(), "this program");
  for (const std::filesystem::path& file : platform::library_files()) read(file, "a plugin or another library in use");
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
