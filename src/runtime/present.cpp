#include "runtime/present.h"

namespace ingot {

Tensor Present::as_tensor(std::shared_ptr<Present> present, DType dtype, Extents shape, Device device) {
  Tensor tensor;
  tensor.source_ = std::move(present);
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.device_ = device;
  return tensor;
}

Present::Contents Present::contents() {
  const std::lock_guard lock(mutex_);
  return contents_;
}

void Present::note_move() {
  const std::lock_guard lock(mutex_);
  contents_.was_moved = true;
}

void* Present::data() {
  const std::lock_guard lock(mutex_);
  if (contents_.room) contents_ = {contents_.room->dense_copy(length_)};
  contents_.was_read = true;
  return contents_.dense.data();
}

}  // namespace ingot
