#include "serve/core/buffers.h"

#include <bit>
#include <cstring>

#include "serve/core/refusal.h"

namespace ingot_tools::serve {
namespace {

constexpr std::size_t kSmallestBlock = 4096;

/// Four sizes to each doubling: few enough for blocks to be used again, with at most a fifth of each wasted.
std::size_t block_size_for(std::size_t size) {
  const std::size_t step = std::max(std::bit_floor(size) / 4, kSmallestBlock);
  return std::max((size + step - 1) / step * step, kSmallestBlock);
}

}  // namespace

Bytes Bytes::of(std::string text) {
  const auto held = std::make_shared<std::string>(std::move(text));
  return {{held, held->data()}, held->size()};
}

Bytes Bytes::of(const ingot::Tensor& host) {
  return {{std::make_shared<ingot::Tensor>(host), static_cast<char*>(host.data())}, host.bytes()};
}

ingot::Tensor Bytes::as_tensor(ingot::DType dtype, ingot::Extents shape) const {
  return ingot::Tensor::borrow(data(), dtype, std::move(shape), ingot::Device::cpu(), start);
}

void Buffers::pin_for(ingot::Device gpu) {
  const std::scoped_lock lock(mutex_);
  if (device_ != ingot::Device::cpu()) return;  // What is pinned for one GPU is pinned for all.
  device_ = gpu;
  spare_.clear();
  kept_ = 0;
}

std::size_t Buffers::lent_bytes() const {
  const std::scoped_lock lock(mutex_);
  return lent_;
}

Bytes Buffers::lend(std::size_t size, bool may_refuse) {
  const std::size_t capacity = block_size_for(size);
  std::vector<ingot::Tensor> evicted;  // Freed outside the lock, since freeing pinned memory waits for the GPU.
  ingot::Tensor block;
  std::unique_lock lock(mutex_);
  if (may_refuse && lent_ + capacity > budget_)
    refuse(Status::unavailable, "the server's buffers are full (--max-buffers-mb). Try again");
  if (const auto found = spare_.find(capacity); found != spare_.end()) {
    block = std::move(spare_.extract(found).mapped());
    kept_ -= capacity;
  }
  lent_ += capacity;
  while (lent_ + kept_ > budget_ && !spare_.empty()) {
    kept_ -= evicted.emplace_back(std::move(spare_.extract(std::prev(spare_.end())).mapped())).bytes();
  }
  const ingot::Device device = device_;
  lock.unlock();

  try {
    if (block.bytes() == 0) block = ingot::Tensor::pinned(ingot::DType::u8, {std::int64_t(capacity)}, device);
  } catch (...) {
    lock.lock();
    lent_ -= capacity;
    throw;
  }
  return {{static_cast<char*>(block.data()), [this, block, device](char*) { take_back(block, device); }}, size};
}

void Buffers::take_back(ingot::Tensor block, ingot::Device pinned_for) {
  const std::size_t capacity = block.bytes();
  const std::scoped_lock lock(mutex_);
  lent_ -= capacity;
  if (pinned_for != device_ || lent_ + kept_ + capacity > budget_) return;
  kept_ += capacity;
  spare_.emplace(capacity, std::move(block));
}

std::span<char> GrowingBytes::room() {
  if (size_ == block_.size) {
    const Bytes larger = buffers_.for_request(std::min(std::max(2 * size_, 16 * kSmallestBlock), most_ + 1));
    std::copy_n(block_.data(), size_, larger.data());
    block_ = larger;
  }
  return {block_.data() + size_, block_.size - size_};
}

void GrowingBytes::keep(std::size_t count) { check_request_size(size_ += count, most_); }

void check_request_size(std::size_t size, std::size_t most) {
  if (size > most) refuse(Status::too_large, "the request is over the limit of {} bytes (--max-request-mb)", most);
}

}  // namespace ingot_tools::serve
