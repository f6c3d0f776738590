// Whole files, hashes and parallel loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace ingot {

/// Read-only bytes, valid while `owner` lives.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<void> owner;
};

/// Reading the result kills the process if the file has since been cut short, so do not keep it for long.
SharedBytes map_file(const std::filesystem::path& file);
/// A private copy, aligned as by allocate_host(), that is safe whatever becomes of the file.
SharedBytes read_file(const std::filesystem::path& file);
/// As replace_file(), for a file that the user keeps.
void write_atomically(const std::filesystem::path& file, std::span<const std::span<const std::byte>> pieces);
/// INGOT_CACHE_DIR, or ingot/ in the user's cache folder. It may not exist or be writable.
std::filesystem::path cache_directory();

std::uint64_t hash_bytes(std::span<const std::byte> bytes);
/// A 128-bit hash in hexadecimal, for cache keys.
std::string digest(std::string_view text);

/// Calls `work(0)` to `work(count - 1)` on all cores, and rethrows the first failure. For builds and loads, not runs.
/// The calling thread takes part. A call from inside `work` uses no further threads.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace ingot
