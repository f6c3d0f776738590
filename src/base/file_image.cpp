#include "base/file_image.h"

#include <sys/mman.h>

#include <tuple>

#include "base/fail.h"
#include "base/memory.h"

namespace ingot {

FileImage::FileImage(const std::filesystem::path& path)
    : file_(path), version_(file_.version()), contents_(file_.read()) {}

void FileImage::set_aside(std::span<const std::byte> part) {
  constexpr std::size_t kPage = 4096, kSmallestPart = 1 << 20;
  const std::span<const std::byte> whole = contents_.bytes;
  const auto offset = reinterpret_cast<std::uintptr_t>(part.data()) - reinterpret_cast<std::uintptr_t>(whole.data());
  if (whole.size() < kOwnPagesBytes || part.size() < kSmallestPart || offset >= whole.size()) return;
  const std::size_t begin = align_up(offset, kPage), end = (offset + part.size()) / kPage * kPage;
  relies_on_file_ = true;
  // If the file cannot be mapped, the copy simply stays.
  std::ignore = mmap(const_cast<std::byte*>(whole.data()) + begin, end - begin, PROT_READ, MAP_PRIVATE | MAP_FIXED,
                     file_.descriptor(), static_cast<off_t>(begin));
}

void FileImage::check_unchanged() const {
  if (!relies_on_file_ || file_.version() == version_) return;
  fail(ErrorCode::io,
       "'{}' has been written over since it was loaded, so its weights cannot be read again. Replace such a file by "
       "renaming, or load it from bytes",
       file_.name());
}

}  // namespace ingot
