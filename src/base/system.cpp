#include "base/system.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "base/file.h"
#include "base/replace.h"
#include "base/thread.h"

namespace ingot {

namespace fs = std::filesystem;

SharedBytes map_file(const fs::path& file) { return File(file).map(); }

SharedBytes read_file(const fs::path& file) { return File(file).read(); }

void write_atomically(const fs::path& file, std::span<const std::span<const std::byte>> pieces) {
  replace_file(file, pieces, Keeping::for_the_user);
}

std::uint64_t hash_bytes(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work) {
  static thread_local bool inside = false;
  const std::size_t threads = inside || count < 2 ? 1 : std::min(count, platform::usable_cores());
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
      while (helpers.size() + 1 < threads) helpers.push_back(start_thread([&](const auto&) { take_jobs(); }));
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work
    }
    take_jobs();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ingot
