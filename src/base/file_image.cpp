#include "base/file_image.h"

#include <algorithm>

#include "base/fail.h"
#include "base/fork.h"
#include "base/memory.h"

namespace ingot {

FileImage::FileImage(const std::filesystem::path& path) : file_(path), contents_(file_->read()) {
  if (!platform::Descriptor::kCanStandIn) file_.reset();
}

void FileImage::set_aside(std::span<const std::byte> part) {
  constexpr std::size_t kSmallestPart = 1 << 20;
  const std::size_t page = platform::page_bytes();
  const std::span<const std::byte> whole = contents_.bytes;
  const auto offset = reinterpret_cast<std::uintptr_t>(part.data()) - reinterpret_cast<std::uintptr_t>(whole.data());
  if (!file_ || whole.size() < kOwnPagesBytes || part.size() < kSmallestPart || offset >= whole.size()) return;
  const std::size_t begin = align_up(offset, page), size = (offset + part.size()) / page * page - begin;
  const Pages pages{begin, size, hash_bytes(whole.subspan(begin, size))};
  const auto lock = lock_against_forks();
  set_aside_.push_back(pages);
  file_->descriptor().stand_in_for(memory_of(pages), begin);
}

void FileImage::check_unchanged() {
  const auto lock = lock_against_forks();
  for (; !set_aside_.empty(); set_aside_.pop_back()) {
    const Pages& pages = set_aside_.back();
    const SharedBytes now =
        file_->size() < pages.offset + pages.size ? SharedBytes{} : file_->read(pages.offset, pages.size);
    if (hash_bytes(now.bytes) != pages.hash) {
      fail(ErrorCode::io,
           "'{}' has been written over since it was loaded, so its weights cannot be read again. Replace such a file "
           "by renaming, or load it from bytes",
           file_->name());
    }
    platform::Descriptor::stop_standing_in(memory_of(pages));
    std::ranges::copy(now.bytes, memory_of(pages).begin());
  }
}

std::span<std::byte> FileImage::memory_of(const Pages& pages) const {
  return {const_cast<std::byte*>(contents_.bytes.data()) + pages.offset, pages.size};
}

}  // namespace ingot
