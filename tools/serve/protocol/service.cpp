#include "serve/protocol/service.h"

namespace ingot_tools::serve {

Service::Service(const Options& options)
    : Facilities(options),
      tokens(options.token_file),
      identity(Identity::of(options)),
      repository(*this),
      network(std::clamp(core_count() / 2, 2, 32)),
      loader(1),
      tokenizing(2) {}

SharedMemory& Service::shared_memory_for(bool is_on_loopback) {
  if (!options.shared_memory) refuse(Status::forbidden, "shared memory needs the server's --allow-shared-memory");
  if (!is_on_loopback) refuse(Status::forbidden, "shared memory is only for clients that connect by loopback");
  return shared_memory_;
}

}  // namespace ingot_tools::serve
