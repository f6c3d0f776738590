#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/run_state.h"

namespace ingot {

/// The memory of one cache, with space for more rows along one axis. Rows that have been claimed never change, so any
/// number of tensors, contexts and threads may share it.
class Room {
 public:
  /// The extent of `shape` along `axis` is the capacity.
  Room(const RunState& state, DType dtype, Extents shape, int axis);
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  /// Waits for the runs that use it.
  ~Room();

  const Tensor& memory() const { return memory_; }
  std::int64_t capacity() const { return memory_.shape()[axis_]; }
  /// Whether the kernels of this cache can run on it.
  bool suits(const Executor& executor, int axis) const { return &executor == &executor_ && axis == axis_; }

  /// Takes the rows from `length` up to `longer` for one run to write. False if another has taken any.
  bool claim(std::int64_t length, std::int64_t longer);
  /// Notes that it is in use until `event`, whenever that was last recorded. Its owner must wait before releasing it.
  void use_until(const std::shared_ptr<void>& event);
  /// Forgets its rows, for new ones up to `length` that are written on `stream`. Nobody else may hold it.
  void restart(std::int64_t length, Handle stream);
  /// Queues a copy of the first `length` rows of a dense tensor or another room's memory.
  void copy_rows(const Tensor& from, std::int64_t length, Handle stream) const;
  /// Waits for the runs that use it, and copies its first rows into a new tensor.
  Tensor dense_copy(std::int64_t length);

 private:
  std::vector<std::shared_ptr<void>> events();

  Executor& executor_;
  Allocator allocator_;
  int axis_;
  Tensor memory_;
  std::mutex mutex_;  // Guards the rest.
  std::int64_t claimed_ = 0;
  std::vector<std::weak_ptr<void>> events_;
};

}  // namespace ingot
