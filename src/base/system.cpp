#include "base/system.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/mman.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "base/file.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

std::size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? static_cast<std::size_t>(CPU_COUNT(&cores)) : 1;
}

}  // namespace

SharedBytes map_file(const fs::path& file) {
  const File opened(file);
  const std::size_t size = opened.size();
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, opened.descriptor(), 0);
  if (start == MAP_FAILED) opened.fail_with_errno();
  return {{static_cast<const std::byte*>(start), size}, {start, [size](void* pages) { munmap(pages, size); }}};
}

SharedBytes read_file(const fs::path& file) { return File(file).read(); }

void write_atomically(const fs::path& file, std::span<const std::span<const std::byte>> pieces) {
  std::error_code ignored;
  // Renaming would replace a device such as /dev/null, or a link, instead of writing to it.
  const bool exists = fs::exists(file, ignored);
  if (exists && !fs::is_regular_file(file, ignored)) return File(file, O_WRONLY, file).append(pieces);
  const fs::path target = exists ? fs::canonical(file, ignored) : file;

  std::random_device random;
  const fs::path temporary = target.parent_path() / fmt::format(".ingot-{:08x}{:08x}.part", random(), random());
  const File opened(temporary, O_WRONLY | O_CREAT | O_EXCL, file);
  try {
    opened.append(pieces);
    if (rename(temporary.c_str(), target.c_str()) != 0) opened.fail_with_errno();
  } catch (...) {
    fs::remove(temporary, ignored);
    throw;
  }
}

fs::path cache_directory() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value != nullptr ? value : "");
  };
  if (fs::path own = variable("INGOT_CACHE_DIR"); !own.empty()) return own;
  if (const fs::path shared = variable("XDG_CACHE_HOME"); !shared.empty()) return shared / "ingot";
  return variable("HOME") / ".cache" / "ingot";
}

std::uint64_t hash_bytes(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work) {
  static thread_local bool inside = false;
  const std::size_t threads = inside || count < 2 ? 1 : std::min(count, usable_cores());
  if (threads == 1) {
    for (std::size_t i = 0; i < count; ++i) work(i);
    return;
  }

  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto take_jobs = [&] {
    inside = true;
    try {
      for (std::size_t i = next++; i < count; i = next++) work(i);
    } catch (...) {
      next = count;
      const std::lock_guard lock(mutex);
      if (!failure) failure = std::current_exception();
    }
    inside = false;
  };
  {
    std::vector<std::jthread> helpers;
    try {
      while (helpers.size() + 1 < threads) helpers.emplace_back(take_jobs);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work
    }
    take_jobs();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ingot
