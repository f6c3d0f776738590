#include "base/file_image.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <tuple>

#include "base/fail.h"
#include "base/fork.h"
#include "base/memory.h"

namespace ingot {

FileImage::FileImage(const std::filesystem::path& path) : file_(path), contents_(file_.read()) {}

void FileImage::set_aside(std::span<const std::byte> part) {
  constexpr std::size_t kPage = 4096, kSmallestPart = 1 << 20;
  const std::span<const std::byte> whole = contents_.bytes;
  const auto offset = reinterpret_cast<std::uintptr_t>(part.data()) - reinterpret_cast<std::uintptr_t>(whole.data());
  if (whole.size() < kOwnPagesBytes || part.size() < kSmallestPart || offset >= whole.size()) return;
  const std::size_t begin = align_up(offset, kPage), size = (offset + part.size()) / kPage * kPage - begin;
  const Pages pages{begin, size, hash_bytes(whole.subspan(begin, size))};
  const auto lock = lock_against_forks();
  set_aside_.push_back(pages);
  // If the file cannot be mapped, the copy simply stays.
  std::ignore =
      mmap(start_of(pages), size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file_.descriptor(), static_cast<off_t>(begin));
}

void FileImage::check_unchanged() {
  const auto lock = lock_against_forks();
  for (; !set_aside_.empty(); set_aside_.pop_back()) {
    const Pages& pages = set_aside_.back();
    const SharedBytes now =
        file_.size() < pages.offset + pages.size ? SharedBytes{} : file_.read(pages.offset, pages.size);
    if (hash_bytes(now.bytes) != pages.hash) {
      fail(ErrorCode::io,
           "'{}' has been written over since it was loaded, so its weights cannot be read again. Replace such a file "
           "by renaming, or load it from bytes",
           file_.name());
    }
    constexpr int kFlags = MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS;
    if (mmap(start_of(pages), pages.size, PROT_READ | PROT_WRITE, kFlags, -1, 0) == MAP_FAILED) throw std::bad_alloc();
    std::ranges::copy(now.bytes, start_of(pages));
  }
}

std::byte* FileImage::start_of(const Pages& pages) const {
  return const_cast<std::byte*>(contents_.bytes.data()) + pages.offset;
}

}  // namespace ingot
