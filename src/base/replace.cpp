#include "base/replace.h"

#include <fmt/format.h>

#include <random>

#include "base/fail.h"
#include "base/platform/platform.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using Pieces = std::span<const std::span<const std::byte>>;

constexpr std::string_view kTemporaryPrefix = ".ingot-", kTemporarySuffix = ".part";

/// The last link may name a file that does not exist yet.
fs::path end_of_links(fs::path file) {
  for (std::error_code not_a_link;;) {
    const fs::path target = fs::read_symlink(file, not_a_link);
    if (not_a_link) return file;
    file = file.parent_path() / target;
  }
}

void write_all(const platform::Descriptor& file, Pieces pieces) {
  for (std::span<const std::byte> rest : pieces) {
    while (!rest.empty()) rest = rest.subspan(file.write(rest));
  }
}

fs::perms first_permissions(const fs::file_status& old, Keeping keeping) {
  constexpr fs::perms kPrivate{0600}, kUsual{0666};
  if (keeping == Keeping::as_a_cache) return kPrivate;
  return fs::exists(old) ? old.permissions() & fs::perms::owner_all : kUsual;
}

void write_and_rename(const fs::path& target, const fs::file_status& old, Pieces pieces, Keeping keeping) {
  const bool for_the_user = keeping == Keeping::for_the_user;
  std::random_device random;
  const fs::path folder = target.parent_path();
  const fs::path temporary =
      folder / fmt::format("{}{:08x}{:08x}{}", kTemporaryPrefix, random(), random(), kTemporarySuffix);
  const auto opened = platform::Descriptor::create(temporary, first_permissions(old, keeping));
  try {
    if (for_the_user && fs::exists(old)) opened.copy_permissions_from(target);
    write_all(opened, pieces);
    if (for_the_user) opened.sync();
    platform::rename_over(temporary, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove(temporary, ignored);
    throw;
  }
  if (for_the_user) platform::sync_folder(folder);
}

}  // namespace

void replace_file(const fs::path& file, Pieces pieces, Keeping keeping) {
  try {
    const fs::file_status old = fs::status(file);
    // Renaming would replace a device such as /dev/null, instead of writing to it.
    if (fs::exists(old) && !fs::is_regular_file(old)) return write_all(platform::Descriptor::for_writing(file), pieces);
    write_and_rename(end_of_links(file), old, pieces, keeping);
  } catch (const std::system_error& error) {
    fail(ErrorCode::io, "cannot write '{}': {}", file.string(), error.code().message());
  }
}

bool is_temporary_name(std::string_view name) {
  return name.starts_with(kTemporaryPrefix) && name.ends_with(kTemporarySuffix);
}

}  // namespace ingot
