#include "plan/memory.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>

#include "base/fail.h"
#include "base/memory.h"
#include "plan/lanes.h"

namespace ingot {
namespace {

struct Placed {
  std::size_t begin, end;
  Lifetime lifetime;
  std::size_t block = 0;
};

// Placed blocks, filed under each run of steps that they touch, so that long plans do not take quadratic time.
class Timeline {
 public:
  void add(const Placed& block) {
    const int last = block.lifetime.last / kStepsPerBucket;
    if (last >= std::ssize(buckets_)) buckets_.resize(last + 1);
    for (int bucket = block.lifetime.first / kStepsPerBucket; bucket <= last; ++bucket) {
      buckets_[bucket].push_back(block);
    }
  }

  std::vector<Placed> alive_during(Lifetime lifetime) const {
    std::vector<Placed> alive;
    const int end = std::min<int>(lifetime.last / kStepsPerBucket + 1, buckets_.size());
    for (int bucket = lifetime.first / kStepsPerBucket; bucket < end; ++bucket) {
      for (const Placed& other : buckets_[bucket]) {
        const int meeting = std::max(lifetime.first, other.lifetime.first);
        const bool overlap = meeting <= std::min(lifetime.last, other.lifetime.last);
        if (overlap && meeting / kStepsPerBucket == bucket) alive.push_back(other);
      }
    }
    return alive;
  }

 private:
  static constexpr int kStepsPerBucket = 64;
  std::vector<std::vector<Placed>> buckets_;
};

std::size_t best_offset(std::vector<Placed> neighbours, std::size_t bytes) {
  constexpr std::size_t kNone = std::numeric_limits<std::size_t>::max();
  std::ranges::sort(neighbours, {}, &Placed::begin);
  std::size_t free = 0, best = kNone, best_gap = kNone;
  for (const Placed& neighbour : neighbours) {
    if (neighbour.begin >= free + bytes && neighbour.begin - free < best_gap) {
      best = free;
      best_gap = neighbour.begin - free;
    }
    free = std::max(free, neighbour.end);
  }
  return best == kNone ? free : best;
}

}  // namespace

std::vector<Lifetime> lifetimes_of(const Plan& plan) {
  std::vector<Lifetime> lifetimes(plan.buffers.size());
  const std::vector<StepOrder> order = order_of(plan);
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    for (const auto* operands : {&plan.steps[step].inputs, &plan.steps[step].outputs}) {
      for (const int buffer : *operands) {
        Lifetime& lifetime = lifetimes[buffer];
        lifetime = {lifetime.last < 0 ? step : lifetime.first, std::max(lifetime.last, order[step].overlaps_until)};
      }
    }
  }
  return lifetimes;
}

ArenaLayout plan_arena(std::span<const Block> blocks) {
  std::vector<std::size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return blocks[i].bytes; });

  ArenaLayout layout{.offsets = std::vector<std::size_t>(blocks.size())};
  Timeline timeline;
  for (const std::size_t i : order) {
    const auto& [size, lifetime] = blocks[i];
    if (size == 0 || lifetime.last < 0) continue;
    const std::size_t bytes = align_up(size, kArenaAlignment);
    const std::size_t offset = best_offset(timeline.alive_during(lifetime), bytes);
    timeline.add({offset, offset + bytes, lifetime});
    layout.offsets[i] = offset;
    layout.bytes = std::max(layout.bytes, offset + bytes);
  }
  return layout;
}

ArenaOrder::ArenaOrder(std::vector<Block> blocks) {
  for (Block& block : blocks) block.bytes = std::max<std::size_t>(block.bytes, 1);  // It may not stay empty.
  const ArenaLayout layout = plan_arena(blocks);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].lifetime.last >= 0) upwards_.push_back({i});
  }
  std::ranges::stable_sort(upwards_, {}, [&](const Layer& layer) { return layout.offsets[layer.block]; });
  Timeline timeline;
  for (auto& [block, below] : upwards_) {
    for (const Placed& other : timeline.alive_during(blocks[block].lifetime)) below.push_back(other.block);
    timeline.add({.lifetime = blocks[block].lifetime, .block = block});
  }
}

const ArenaLayout& ArenaOrder::lay_out(std::span<const Block> blocks) {
  const auto sizes =
      blocks | std::views::transform([](const Block& block) { return align_up(block.bytes, kArenaAlignment); });
  if (std::ranges::equal(sizes, last_sizes_)) return last_layout_;
  last_sizes_.assign(sizes.begin(), sizes.end());
  ArenaLayout& layout = last_layout_ = {.offsets = std::vector<std::size_t>(blocks.size())};
  const auto end_of = [&](std::size_t i) { return layout.offsets[i] + last_sizes_[i]; };
  for (const auto& [block, below] : upwards_) {
    for (const std::size_t other : below) layout.offsets[block] = std::max(layout.offsets[block], end_of(other));
    layout.bytes = std::max(layout.bytes, end_of(block));
  }
  return layout;
}

std::shared_ptr<void> allocate_from(const Allocator& allocator, std::size_t bytes) {
  std::shared_ptr<void> memory = allocator(std::max<std::size_t>(bytes, 1));
  if (!memory) fail(ErrorCode::out_of_memory, "the program's allocator did not give {}", size_text(bytes));
  if (reinterpret_cast<std::uintptr_t>(memory.get()) % kArenaAlignment != 0) {
    fail(ErrorCode::invalid_argument, "the program's allocator gave memory that is not aligned to {} bytes",
         kArenaAlignment);
  }
  return memory;
}

std::size_t scratch_bytes(const Plan& plan, const Bindings& symbols) {
  const std::vector<Lifetime> lifetimes = lifetimes_of(plan);
  std::vector<Block> blocks;
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.kind != Buffer::Kind::scratch) continue;
    const std::int64_t count = product(buffer.type.shape).substitute(symbols).constant().value_or(0);
    blocks.push_back({bytes_of(buffer.type.dtype, {std::max<std::int64_t>(count, 0)}), lifetimes[i]});
  }
  return plan_arena(blocks).bytes;
}

}  // namespace ingot
