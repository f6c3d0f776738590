#pragma once

#include <cstddef>
#include <memory>
#include <set>

#include "plan/backend.h"

namespace ingot {

/// Device memory that only grows.
struct Reserve {
  std::shared_ptr<void> memory;
  std::size_t bytes = 0;
};

/// Whether anyone else holds it. If not, all that other threads did with it has happened before the return.
template <class T>
bool is_shared(const std::shared_ptr<T>& owner) {
  // Reading the count alone would order nothing, and changing it does.
  return std::shared_ptr<T>(owner).use_count() > 2;
}

/// What a context's plan and the plans nested in it share while they run.
struct RunState {
  Executor& executor;
  Device device;
  int threads = 0;
  std::function<bool()> keep_going;  ///< As in ContextOptions.
  Allocator allocator;
  Fault* faults = nullptr;  ///< One for each of Program::fault_steps.
  Bindings symbols;

  Handle stream = nullptr;  ///< Of this run. It is ordered after all earlier runs.
  bool capturing = false;   ///< The caller is recording `stream` into a graph of their own.
  /// What the caller's graphs refer to. They may be launched at any time, so it stays for the life of the context.
  std::set<std::shared_ptr<void>> captured;
  Reserve pinned;               ///< Of the host, for sizes and conditions that are read back.
  std::vector<void*> operands;  ///< Of the step that is being launched; here only to save allocating it.

  /// Whether a graph of the caller's may write to the context's memory at any time.
  bool has_graphs() const { return capturing || !captured.empty(); }
  /// Notes that this run's work uses `resource`.
  void use(const std::shared_ptr<void>& resource);
  /// Releases `resource` once no queued work can be using it.
  void retire(std::shared_ptr<void> resource);
  /// At least `bytes` of the reserve's memory, never null. Growing loses the contents.
  std::byte* reserve(Reserve& reserve, std::size_t bytes);
  void copy(void* to, const void* from, std::size_t bytes) const;
};

}  // namespace ingot
