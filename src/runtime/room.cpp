#include "runtime/room.h"

#include <functional>
#include <numeric>

#include "base/memory.h"
#include "ingot/error.h"
#include "plan/memory.h"

namespace ingot {
namespace {

Tensor new_tensor(Executor& executor, const Allocator& allocator, DType dtype, Extents shape, Device device) {
  const std::size_t bytes = align_up(bytes_of(dtype, shape) + 1, kArenaAlignment);
  const std::shared_ptr<void> memory = allocator ? allocate_from(allocator, bytes) : executor.allocate(bytes);
  return Tensor::borrow(memory.get(), dtype, std::move(shape), device, memory);
}

/// The two differ only in their extents along `axis`.
void copy_first_rows(Executor& executor, const Tensor& to, const Tensor& from, int axis, std::int64_t length,
                     Handle stream) {
  if (length == 0 || to.count() == 0) return;
  const Extents& shape = to.shape();
  const std::int64_t heads = std::reduce(shape.begin(), shape.begin() + axis, std::int64_t{1}, std::multiplies());
  const std::size_t to_pitch = to.bytes() / heads, from_pitch = from.bytes() / heads;
  for (std::int64_t head = 0; head < heads; ++head) {
    executor.copy(static_cast<std::byte*>(to.data()) + head * to_pitch,
                  static_cast<const std::byte*>(from.data()) + head * from_pitch, to_pitch / shape[axis] * length,
                  stream);
  }
}

}  // namespace

Room::Room(const RunState& state, DType dtype, Extents shape, int axis)
    : executor_(state.executor),
      allocator_(state.allocator),
      axis_(axis),
      memory_(new_tensor(executor_, allocator_, dtype, std::move(shape), state.device)) {}

Room::~Room() {
  try {
    const auto entered = executor_.enter();
    for (const auto& event : events()) executor_.wait(event.get());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the driver has failed or shut down, so nothing is running
  }
}

bool Room::claim(std::int64_t length, std::int64_t longer) {
  const std::lock_guard lock(mutex_);
  if (claimed_ != length) return false;
  claimed_ = longer;
  return true;
}

void Room::use_until(const std::shared_ptr<void>& event) {
  const std::lock_guard lock(mutex_);
  std::erase_if(events_, [&](const std::weak_ptr<void>& each) { return each.expired() || each.lock() == event; });
  events_.push_back(event);
}

std::vector<std::shared_ptr<void>> Room::events() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<void>> live;
  for (const std::weak_ptr<void>& each : events_) {
    if (std::shared_ptr<void> event = each.lock()) live.push_back(std::move(event));
  }
  return live;
}

void Room::restart(std::int64_t length, Handle stream) {
  for (const auto& event : events()) executor_.wait(event.get(), stream);
  const std::lock_guard lock(mutex_);
  events_.clear();
  claimed_ = length;
}

void Room::copy_rows(const Tensor& from, std::int64_t length, Handle stream) const {
  copy_first_rows(executor_, memory_, from, axis_, length, stream);
}

Tensor Room::dense_copy(std::int64_t length) {
  const auto entered = executor_.enter();
  Extents shape = memory_.shape();
  shape[axis_] = length;
  Tensor dense = new_tensor(executor_, allocator_, memory_.dtype(), std::move(shape), memory_.device());
  // The streams of those runs may be gone, or be recording a graph.
  const std::shared_ptr<void> stream = executor_.create_stream();
  for (const auto& event : events()) executor_.wait(event.get(), stream.get());
  copy_first_rows(executor_, dense, memory_, axis_, length, stream.get());
  executor_.synchronize(stream.get());
  return dense;
}

}  // namespace ingot
