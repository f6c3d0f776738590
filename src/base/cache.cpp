#include "base/cache.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <tuple>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "base/fork.h"
#include "base/logging.h"
#include "base/memory.h"
#include "base/replace.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr std::array kBoundedFolders{"engines", "kernels", "plans", "saved"};
constexpr std::uint32_t kDefaultLimitMib = 4096;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::size_t cache_limit() {
  const std::string_view text = variable("INGOT_CACHE_MIB");
  std::uint32_t mib = kDefaultLimitMib;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mib);
  if (!text.empty() && (error != std::errc() || end != text.data() + text.size())) {
    log(Severity::warning, "INGOT_CACHE_MIB must be a whole number of MiB, not {:?}. Using {}.", text,
        kDefaultLimitMib);
    mib = kDefaultLimitMib;
  }
  return std::size_t{mib} << 20;
}

/// Any failure shows when a file is written there.
void make_private_folders(const fs::path& folder) {
  if (platform::make_private_folder(folder) != std::errc::no_such_file_or_directory || !folder.has_relative_path())
    return;
  make_private_folders(folder.parent_path());
  std::ignore = platform::make_private_folder(folder);
}

bool is_digest(std::string_view name) {
  return name.size() == digest("").size() && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

struct CachedFile {
  fs::file_time_type last_used;
  std::size_t bytes;
  fs::path path;
};

std::vector<CachedFile> bounded_files(const fs::path& root) {
  std::vector<CachedFile> files;
  for (const char* folder : kBoundedFolders) {
    std::error_code error;
    for (fs::directory_iterator at(root / folder, error), end; at != end; at.increment(error)) {
      const std::string name = at->path().filename().string();
      std::error_code gone;
      if ((!is_digest(name) && !is_temporary_name(name)) || !fs::is_regular_file(at->symlink_status(gone))) continue;
      CachedFile file{at->last_write_time(gone), at->file_size(gone), at->path()};
      if (!gone) files.push_back(std::move(file));
    }
  }
  return files;
}

/// Deletes the least recently used files until at most `bytes` are left.
void shrink_to(const fs::path& root, std::size_t bytes) {
  std::vector<CachedFile> files = bounded_files(root);
  std::ranges::sort(files, std::greater(), &CachedFile::last_used);
  std::size_t total = 0;
  std::error_code ignored;
  for (const CachedFile& file : files) {
    total += file.bytes;
    if (total > bytes) fs::remove(file.path, ignored);
  }
}

/// Listing the cache is slow, so each listing frees enough for many more files.
void make_room(const fs::path& root, std::size_t bytes) {
  const std::size_t limit = cache_limit(), reserve = std::max(limit / 16, bytes);
  if (bytes > limit) {
    fail(ErrorCode::io, "{} is more than the cache's limit of {}, which INGOT_CACHE_MIB sets", size_text(bytes),
         size_text(limit));
  }
  static struct {
    std::size_t root = 0, limit = 0, bytes = 0;
  } room;
  const auto lock = lock_against_forks();
  if (room.root != hash_value(root) || room.limit != limit || room.bytes < bytes) {
    shrink_to(root, limit - reserve);
    room = {hash_value(root), limit, reserve};
  }
  room.bytes -= bytes;
}

}  // namespace

fs::path cache_directory() {
  if (fs::path own = variable("INGOT_CACHE_DIR"); !own.empty()) return own;
  return platform::user_cache_folder() / "ingot";
}

SharedBytes read_cached(const fs::path& file) {
  const File opened(file);
  if (opened.descriptor().another_user_could_write()) {
    fail(ErrorCode::io, "'{}' is not used, because another user could have written it", file.string());
  }
  std::error_code ignored;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return opened.read();
}

void write_cached(const fs::path& file, std::span<const std::span<const std::byte>> pieces) {
  const fs::path root = cache_directory(), folder = file.parent_path();
  if (std::ranges::count(kBoundedFolders, folder.filename()) > 0) {
    std::size_t bytes = 0;
    for (const std::span<const std::byte> piece : pieces) bytes += piece.size();
    make_room(root, bytes);
  }
  make_private_folders(folder);
  // A folder that the user named may hold other things, and be meant for others too.
  if (std::error_code ignored; variable("INGOT_CACHE_DIR").empty())
    fs::permissions(root, fs::perms::owner_all, ignored);
  replace_file(file, pieces, Keeping::as_a_cache);
}

}  // namespace ingot
