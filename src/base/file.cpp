#include "base/file.h"

#include <algorithm>

#include "base/fail.h"
#include "base/memory.h"

namespace ingot {
namespace {

[[noreturn]] void fail_to_read(const std::filesystem::path& path, std::string_view reason) {
  fail(ErrorCode::io, "cannot read '{}': {}", path.string(), reason);
}

template <class Call>
auto while_reading(const std::filesystem::path& path, const Call& call) {
  try {
    return call();
  } catch (const std::system_error& error) {
    fail_to_read(path, error.code().message());
  }
}

}  // namespace

File::File(const std::filesystem::path& path)
    : path_(path), descriptor_(while_reading(path, [&] { return platform::Descriptor::for_reading(path); })) {}

File::Version File::version() const {
  using enum std::filesystem::file_type;
  const auto [type, bytes, written] = while_reading(path_, [&] { return descriptor_.status(); });
  if (type != regular) fail_to_read(path_, type == directory ? "it is a folder" : "it is not a regular file");
  return {bytes, written[0], written[1]};
}

SharedBytes File::read(std::size_t offset, std::size_t count) const {
  constexpr std::size_t kBytesPerJob = std::size_t{8} << 20;
  std::shared_ptr<void> owner = allocate_host(count);
  auto* bytes = static_cast<std::byte*>(owner.get());
  parallel_for(align_up(count, kBytesPerJob) / kBytesPerJob, [&](std::size_t job) {
    for (std::size_t at = job * kBytesPerJob, end = std::min(count, at + kBytesPerJob); at < end;) {
      const std::size_t got =
          while_reading(path_, [&] { return descriptor_.read(offset + at, {bytes + at, end - at}); });
      if (got == 0) fail_to_read(path_, "it was cut short while being read");
      at += got;
    }
  });
  return {{bytes, count}, std::move(owner)};
}

SharedBytes File::map() const {
  const std::size_t bytes = size();
  if (bytes == 0) return {};
  const std::shared_ptr<void> start = while_reading(path_, [&] { return descriptor_.map(bytes); });
  return {{static_cast<const std::byte*>(start.get()), bytes}, start};
}

}  // namespace ingot
