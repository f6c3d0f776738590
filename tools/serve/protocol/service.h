#pragma once

#include "serve/core/access.h"
#include "serve/core/admission.h"
#include "serve/core/threads.h"
#include "serve/models/repository.h"
#include "serve/protocol/shared_memory.h"

namespace ingot_tools::serve {

/// What HTTP and gRPC share. It lasts until the process ends.
struct Service : Facilities {
  explicit Service(const Options& options);

  bool is_ready() const { return has_started && !admission.is_closed() && !device_has_failed; }
  /// Refuses with 403 unless this client may use shared memory.
  SharedMemory& shared_memory_for(bool is_on_loopback);

  const BearerTokens tokens;
  const std::optional<Identity> identity;
  Admission admission;
  Repository repository;
  std::atomic<bool> has_started = false;

  Threads network;     ///< For whatever takes no longer than a request is large.
  Threads loader;      ///< One thread, for everything that changes the repository.
  Threads tokenizing;  ///< For calls that wait for a Tokenizer.

 private:
  SharedMemory shared_memory_;
};

}  // namespace ingot_tools::serve
