#include "serve/protocol/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "serve/core/refusal.h"

namespace ingot_tools::serve {
namespace {

constexpr std::size_t kMostRegions = 1024, kLongestRegionName = 255;

bool lies_within(std::uint64_t offset, std::uint64_t size, std::uint64_t whole) {
  return offset <= whole && size <= whole - offset;
}

}  // namespace

struct SharedMemory::Opened {
  explicit Opened(inference::Region given)
      : region(std::move(given)), file(shm_open(region.key().c_str(), O_RDWR | O_NONBLOCK, 0)) {
    if (file < 0) fail("cannot open shared memory {}: {}", excerpt(region.key()), std::strerror(errno));
  }
  Opened(const Opened&) = delete;
  ~Opened() { close(file); }

  std::uint64_t size() const {
    struct stat status{};
    return fstat(file, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
  }

  const inference::Region region;
  const int file;
};

void SharedMemory::add(const inference::Region& region) {
  if (region.name().empty() || region.name().size() > kLongestRegionName)
    fail("a region needs a name of 1 to {} bytes", kLongestRegionName);
  auto opened = std::make_shared<const Opened>(region);
  if (!lies_within(region.offset(), region.byte_size(), opened->size())) {
    fail("{} has {} bytes, which is too few for {} at the offset {}", excerpt(region.key()), opened->size(),
         region.byte_size(), region.offset());
  }
  const std::scoped_lock lock(mutex_);
  if (regions_.size() >= kMostRegions) fail("{} regions are registered already. Unregister some", kMostRegions);
  if (!regions_.emplace(region.name(), std::move(opened)).second)
    fail("the region {} is registered already", excerpt(region.name()));
}

void SharedMemory::remove(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(regions_, [&](const auto& entry) { return name.empty() || entry.first == name; });
}

inference::Regions SharedMemory::status(const std::string& name) const {
  inference::Regions status;
  const std::scoped_lock lock(mutex_);
  for (const auto& [own_name, opened] : regions_) {
    if (name.empty() || own_name == name) (*status.mutable_regions())[own_name] = opened->region;
  }
  if (!name.empty() && status.regions().empty()) refuse(Status::not_found, "there is no region {}", excerpt(name));
  return status;
}

std::shared_ptr<const SharedMemory::Opened> SharedMemory::holding(const SharedSlice& slice) const {
  const std::scoped_lock lock(mutex_);
  const auto found = regions_.find(slice.region);
  if (found == regions_.end()) fail("there is no region {}. Register it first", excerpt(slice.region));
  if (const std::uint64_t size = found->second->region.byte_size(); !lies_within(slice.offset, slice.size, size)) {
    fail("the region {} has {} bytes, which is too few for {} at the offset {}", excerpt(slice.region), size,
         slice.size, slice.offset);
  }
  return found->second;
}

void SharedMemory::read(const SharedSlice& slice, std::span<char> destination) const {
  const std::shared_ptr<const Opened> opened = holding(slice);
  const off_t start = opened->region.offset() + slice.offset;
  if (pread(opened->file, destination.data(), destination.size(), start) != std::ssize(destination))
    fail("the region {} has shrunk since it was registered", excerpt(slice.region));
}

void SharedMemory::write(const SharedSlice& slice, std::string_view bytes) const {
  const std::shared_ptr<const Opened> opened = holding(slice);
  if (bytes.size() > slice.size)
    fail("an output needs {} bytes of {}, but shared_memory_byte_size is {}", bytes.size(), excerpt(slice.region),
         slice.size);
  const off_t start = opened->region.offset() + slice.offset;
  if (!lies_within(start, bytes.size(), opened->size()) ||
      pwrite(opened->file, bytes.data(), bytes.size(), start) != std::ssize(bytes))
    fail("the region {} has shrunk since it was registered, or its memory is full", excerpt(slice.region));
}

}  // namespace ingot_tools::serve
