#pragma once

#include <atomic>

#include "serve/core/buffers.h"
#include "serve/core/options.h"

namespace ingot_tools::serve {

/// What all models share. It must outlive them.
struct Facilities {
  explicit Facilities(const Options& options) : options(options), buffers(options.max_buffer_bytes) {}

  /// A GPU that has faulted serves nothing more until its process is replaced.
  void note(const std::exception_ptr& error);

  const Options& options;
  Buffers buffers;
  std::atomic<bool> device_has_failed = false;
};

}  // namespace ingot_tools::serve
