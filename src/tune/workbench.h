#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "plan/backend.h"

namespace ingot {

/// Whether it is an Attention that makes integer codes.
inline bool rounds_attention(const Task& task) {
  return task.anchor && is<op::Attention>(*task.anchor) && is_integer(task.outputs[0].dtype);
}

/// A task at one size.
struct Problem {
  const Task& task;
  Bindings symbols;
};

/// The size of the buffer that an operand reaches into.
std::size_t reach_bytes(const Operand& operand, const Bindings& symbols);

/// The memory and the stream that trials take turns to use. All but inputs() needs the device to be entered.
///
/// Inputs lie in one pool of seeded data for each type, the same on the host and the device. Floats are between -1 and
/// 1, since zeros would make a GPU draw less power and so run faster. Integers are 0 or 1, which are safe as indices.
/// Some inputs have data of their own: see Special in workbench.cpp.
class Workbench {
 public:
  Workbench(Executor& executor, std::span<const Problem> problems);

  struct Inputs {
    std::vector<const void*> host;
    std::vector<void*> device;
  };
  /// For one of the problems that it was made for. No two inputs overlap. Safe to call from many threads.
  Inputs inputs(const Problem& problem) const;
  /// Device memory for outputs and workspace. Valid until the next call.
  std::byte* scratch(std::size_t bytes);
  /// Queues the filling of device memory with NaN.
  void poison(std::byte* memory, std::size_t bytes) const;
  /// Pinned host memory. Valid until the next call.
  std::byte* pinned(std::size_t bytes);

  Executor& executor() const { return executor_; }
  Handle stream() const { return stream_.get(); }

 private:
  struct Memory {
    std::shared_ptr<void> data;
    std::size_t bytes = 0;
    std::byte* begin() const { return static_cast<std::byte*>(data.get()); }
  };
  struct Pool {
    Memory host, device;
  };

  Pool make_pool(DType dtype, std::size_t bytes) const;
  Pool make_special(const Problem& problem, int slot, const std::byte* usual) const;
  void repeat(std::byte* device, const void* pattern, std::size_t period, std::size_t bytes) const;

  Executor& executor_;
  std::shared_ptr<void> stream_;
  std::map<DType, Pool> pools_;
  std::map<std::string, Pool> specials_;
  Memory poison_, scratch_, pinned_;
};

}  // namespace ingot
