// The host memory that requests and answers pass through.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string_view>

#include "ingot/tensor.h"

namespace ingot_tools::serve {

/// Part of a block of memory, which it keeps alive.
struct Bytes {
  std::shared_ptr<char> start;
  std::size_t size = 0;

  static Bytes of(std::string text);
  static Bytes of(const ingot::Tensor& host);

  char* data() const { return start.get(); }
  std::string_view view() const { return {data(), size}; }
  Bytes part(std::size_t offset, std::size_t count) const { return {{start, data() + offset}, count}; }
  ingot::Tensor as_tensor(ingot::DType dtype, ingot::Extents shape) const;
};

/// Lends blocks and keeps them for the next borrower, since pinned memory is slow to allocate. Any thread may use it,
/// and it must outlive its loans.
class Buffers {
 public:
  explicit Buffers(std::size_t budget) : budget_(budget) {}

  /// From now on, a GPU can copy to and from new loans while it computes.
  void pin_for(ingot::Device gpu);
  /// Refuses with 503 while the budget is spent.
  Bytes for_request(std::size_t size) { return lend(size, true); }
  /// Never refuses work that is done, but counts against later requests.
  Bytes for_answer(std::size_t size) { return lend(size, false); }
  std::size_t lent_bytes() const;

 private:
  Bytes lend(std::size_t size, bool may_refuse);
  void take_back(ingot::Tensor block, ingot::Device pinned_for);

  const std::size_t budget_;
  mutable std::mutex mutex_;
  ingot::Device device_;
  std::multimap<std::size_t, ingot::Tensor> spare_;
  std::size_t lent_ = 0, kept_ = 0;
};

/// Collects a request whose size is not known beforehand.
class GrowingBytes {
 public:
  GrowingBytes(Buffers& buffers, std::size_t most) : buffers_(buffers), most_(most) {}

  /// Never empty.
  std::span<char> room();
  /// Keeps so much of the last room(). Refuses with 413 once that makes more than the most.
  void keep(std::size_t count);
  Bytes bytes() const { return block_.part(0, size_); }

 private:
  Buffers& buffers_;
  std::size_t most_, size_ = 0;
  Bytes block_;
};

/// Refuses with 413 if it is more than the most.
void check_request_size(std::size_t size, std::size_t most);

}  // namespace ingot_tools::serve
