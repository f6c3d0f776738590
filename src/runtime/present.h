#pragma once

#include <memory>
#include <mutex>

#include "runtime/room.h"

namespace ingot {

/// What lies behind the tensor that a context gives for a cache's output. It is dense once anyone has asked for its
/// bytes, which they may then change. Until then it may be the first rows of a Room. Any thread may use it.
class Present final : public Tensor::Source {
 public:
  struct Contents {
    Tensor dense;  ///< Unless there is a room.
    std::shared_ptr<Room> room;
    bool was_read = false;
    bool was_moved = false;  ///< A run has copied its rows into a larger room.
  };

  Present(Contents contents, std::int64_t length) : contents_(std::move(contents)), length_(length) {}

  /// A tensor that stands for it.
  static Tensor as_tensor(std::shared_ptr<Present> present, DType dtype, Extents shape, Device device);
  /// Null for any other tensor.
  static Present* behind(const Tensor& tensor) { return static_cast<Present*>(tensor.source_.get()); }

  Contents contents();
  void note_move();
  void* data() override;

 private:
  std::mutex mutex_;
  Contents contents_;
  std::int64_t length_;
};

}  // namespace ingot
