#pragma once

#include "inference.pb.h"
#include "serve/core/buffers.h"

namespace ingot_tools::serve {

/// Where a tensor lies in a registered region.
struct SharedSlice {
  std::string region;
  std::uint64_t offset = 0, size = 0;
};

/// The regions of system shared memory that clients have registered. They are read and written as files, never mapped,
/// so a client that shrinks one cannot crash the server. Any thread may use it.
class SharedMemory {
 public:
  void add(const inference::Region& region);
  /// All of them if `name` is empty, and so for status().
  void remove(const std::string& name);
  inference::Regions status(const std::string& name) const;

  void read(const SharedSlice& slice, std::span<char> destination) const;
  /// Fails unless they fit.
  void write(const SharedSlice& slice, std::string_view bytes) const;

 private:
  struct Opened;
  /// It stays open while the result is held.
  std::shared_ptr<const Opened> holding(const SharedSlice& slice) const;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Opened>> regions_;
};

}  // namespace ingot_tools::serve
