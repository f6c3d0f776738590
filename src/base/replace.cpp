#include "base/replace.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <vector>

#include "base/fail.h"
#include "base/file.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryPrefix = ".ingot-", kTemporarySuffix = ".part";

/// The last link may name a file that does not exist yet.
fs::path end_of_links(fs::path file) {
  for (std::error_code not_a_link;;) {
    const fs::path target = fs::read_symlink(file, not_a_link);
    if (not_a_link) return file;
    file = file.parent_path() / target;
  }
}

/// Each step that the file system or the user's rights forbid leaves `copy` more private, never less.
void copy_permissions(const fs::path& original, const struct stat& status, const File& copy) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  const int descriptor = copy.descriptor();
  bool group_is_kept = fchown(descriptor, status.st_uid, status.st_gid) == 0 ||
                       fchown(descriptor, static_cast<uid_t>(-1), status.st_gid) == 0;
  fremovexattr(descriptor, kAccessList);  // The folder's default.
  std::vector<char> list(XATTR_SIZE_MAX);
  if (const ssize_t size = getxattr(original.c_str(), kAccessList, list.data(), list.size()); size > 0) {
    group_is_kept = group_is_kept && fsetxattr(descriptor, kAccessList, list.data(), size, 0) == 0;
  }
  const mode_t group = group_is_kept ? S_IRWXG : (status.st_mode & S_IRWXO) << 3;
  fchmod(descriptor, status.st_mode & (S_IRWXU | group | S_IRWXO));
}

/// The new file is in place by now, so a folder that cannot be read or synced is no failure.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

void replace_file(const fs::path& file, std::span<const std::span<const std::byte>> pieces, Keeping keeping) {
  struct stat old{};
  const bool exists = stat(file.c_str(), &old) == 0, for_the_user = keeping == Keeping::for_the_user;
  if (!exists && errno != ENOENT) {
    fail(ErrorCode::io, "cannot write '{}': {}", file.string(), std::generic_category().message(errno));
  }
  // Renaming would replace a device such as /dev/null, instead of writing to it.
  if (exists && !S_ISREG(old.st_mode)) return File(file, O_WRONLY, file).append(pieces);

  std::random_device random;
  const fs::path target = end_of_links(file), folder = target.parent_path();
  const fs::path temporary =
      folder / fmt::format("{}{:08x}{:08x}{}", kTemporaryPrefix, random(), random(), kTemporarySuffix);
  const mode_t mode = !for_the_user ? 0600 : exists ? old.st_mode & S_IRWXU : 0666;
  const File opened(temporary, O_WRONLY | O_CREAT | O_EXCL, file, mode);
  try {
    if (for_the_user && exists) copy_permissions(target, old, opened);
    opened.append(pieces);
    // EINVAL is from a file system that has nothing to sync.
    if (for_the_user && fsync(opened.descriptor()) != 0 && errno != EINVAL) opened.fail_with_errno();
    if (rename(temporary.c_str(), target.c_str()) != 0) opened.fail_with_errno();
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
  if (for_the_user) sync_folder(folder);
}

bool is_temporary_name(std::string_view name) {
  return name.starts_with(kTemporaryPrefix) && name.ends_with(kTemporarySuffix);
}

}  // namespace ingot
