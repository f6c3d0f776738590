#include "base/memory.h"

#include <fmt/ranges.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"

namespace ingot {
namespace {

constexpr std::size_t kCacheLine = 64;

[[noreturn]] void out_of_memory(std::size_t bytes) {
  fail(ErrorCode::out_of_memory, "out of host memory: {} more was needed", size_text(bytes));
}

// Large blocks come straight from the system, so that they go back to it when released, and ask for huge pages,
// which makes touching them for the first time several times faster.
std::shared_ptr<void> allocate_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) out_of_memory(bytes);
  madvise(pages, bytes, MADV_HUGEPAGE);
  return {pages, [bytes](void* start) { munmap(start, bytes); }};
}

}  // namespace

std::size_t bytes_of(DType dtype, const Extents& shape) {
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
    fail(ErrorCode::invalid_argument, "the shape {} has a negative dimension", extents_text(shape));
  }
  std::size_t bytes = size_of(dtype);
  if (std::ranges::count(shape, 0) > 0) return 0;
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > kMaxBytes) {
      fail(ErrorCode::out_of_memory, "a tensor of {}{} is larger than the limit of {}", name_of(dtype),
           extents_text(shape), size_text(kMaxBytes));
    }
  }
  return bytes;
}

std::shared_ptr<void> allocate_host(std::size_t bytes) {
  if (bytes >= kOwnPagesBytes) return allocate_pages(bytes);
  void* block = std::aligned_alloc(kCacheLine, align_up(std::max<std::size_t>(bytes, 1), kCacheLine));
  if (block == nullptr) out_of_memory(bytes);
  return {block, [](void* start) { std::free(start); }};
}

std::string size_text(std::size_t bytes) {
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  double size = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; size >= 1024; size /= 1024) ++prefix;
  return fmt::format("{:.1f} {}iB", size, *prefix);
}

std::string extents_text(const Extents& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace ingot
