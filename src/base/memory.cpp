#include "base/memory.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <new>

#include "base/fail.h"
#include "base/platform/compiler.h"
#include "base/platform/platform.h"

namespace ingot {
namespace {

constexpr std::align_val_t kCacheLine{64};

[[noreturn]] void out_of_memory(std::size_t bytes) {
  fail(ErrorCode::out_of_memory, "out of host memory: {} more was needed", size_text(bytes));
}

// Large blocks come straight from the system, so that they go back to it when released.
std::shared_ptr<void> allocate_pages(std::size_t bytes) {
  std::shared_ptr<void> pages = platform::allocate_pages(bytes);
  if (!pages) out_of_memory(bytes);
  platform::prefer_huge_pages(pages.get(), bytes);
  return pages;
}

}  // namespace

std::size_t bytes_of(DType dtype, const Extents& shape) {
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
    fail(ErrorCode::invalid_argument, "the shape {} has a negative dimension", extents_text(shape));
  }
  std::size_t bytes = size_of(dtype);
  if (std::ranges::count(shape, 0) > 0) return 0;
  for (const std::int64_t extent : shape) {
    if (platform::multiply_overflows(bytes, extent, bytes) || bytes > kMaxBytes) {
      fail(ErrorCode::out_of_memory, "a tensor of {}{} is larger than the limit of {}", name_of(dtype),
           extents_text(shape), size_text(kMaxBytes));
    }
  }
  return bytes;
}

std::shared_ptr<void> allocate_host(std::size_t bytes) {
  if (bytes >= kOwnPagesBytes) return allocate_pages(bytes);
  void* block = operator new(bytes, kCacheLine, std::nothrow);
  if (block == nullptr) out_of_memory(bytes);
  return {block, [](void* start) { operator delete(start, kCacheLine); }};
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
