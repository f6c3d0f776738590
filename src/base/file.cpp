#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/fail.h"
#include "base/memory.h"

namespace ingot {

// O_NONBLOCK, because opening a pipe would otherwise wait for ever.
File::File(const std::filesystem::path& path) : File(path, O_RDONLY | O_NONBLOCK, path) {}

File::File(const std::filesystem::path& opened, int flags, std::filesystem::path shown, unsigned mode)
    : shown_(std::move(shown)),
      writing_((flags & O_WRONLY) != 0),
      descriptor_(open(opened.c_str(), flags | O_CLOEXEC, mode)) {
  if (descriptor_ < 0) fail_with_errno();
}

File::~File() { close(descriptor_); }

File::Version File::version() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_with_errno();
  if (!S_ISREG(status.st_mode)) fail_with(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

SharedBytes File::read(std::size_t offset, std::size_t count) const {
  constexpr std::size_t kBytesPerJob = std::size_t{8} << 20;
  std::shared_ptr<void> owner = allocate_host(count);
  auto* bytes = static_cast<std::byte*>(owner.get());
  parallel_for(align_up(count, kBytesPerJob) / kBytesPerJob, [&](std::size_t job) {
    for (std::size_t at = job * kBytesPerJob, end = std::min(count, at + kBytesPerJob); at < end;) {
      const ssize_t got = pread(descriptor_, bytes + at, end - at, static_cast<off_t>(offset + at));
      if (got == 0) fail_with("it was cut short while being read");
      at += transferred(got);
    }
  });
  return {{bytes, count}, std::move(owner)};
}

void File::append(std::span<const std::span<const std::byte>> pieces) const {
  for (std::span<const std::byte> rest : pieces) {
    while (!rest.empty()) rest = rest.subspan(transferred(write(descriptor_, rest.data(), rest.size())));
  }
}

std::size_t File::transferred(std::ptrdiff_t result) const {
  if (result < 0 && errno != EINTR) fail_with_errno();
  return std::max<std::ptrdiff_t>(result, 0);
}

void File::fail_with_errno() const { fail_with(std::generic_category().message(errno)); }

void File::fail_with(std::string_view reason) const {
  fail(ErrorCode::io, "cannot {} '{}': {}", writing_ ? "write" : "read", name(), reason);
}

}  // namespace ingot
