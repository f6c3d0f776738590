// The memory planner. It works on plain integers, so it runs when the shapes are known.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "plan/backend.h"

namespace ingot {

/// Whether the device's memory is the host's own.
inline bool is_host(const Executor& executor) { return executor.target().backend == "cpu"; }

/// The first and last step that need some memory. Empty if `last` is negative.
struct Lifetime {
  int first = 0, last = -1;
};

struct Block {
  std::size_t bytes = 0;
  Lifetime lifetime;
};

struct ArenaLayout {
  std::vector<std::size_t> offsets;  ///< Of each block; multiples of kArenaAlignment.
  std::size_t bytes = 0;
};

inline constexpr std::size_t kArenaAlignment = 256;

/// For each of the plan's buffers. It lasts until no step that may run beside one of its users is left.
std::vector<Lifetime> lifetimes_of(const Plan& plan);

/// Keeps blocks apart if their lifetimes overlap: the largest first, each in the smallest gap that holds it.
ArenaLayout plan_arena(std::span<const Block> blocks);

/// Which blocks lie below which, as plan_arena() left them at some sizes. Other sizes are then laid out with no search.
class ArenaOrder {
 public:
  explicit ArenaOrder(std::vector<Block> blocks);
  /// The blocks are the same ones but for their sizes.
  const ArenaLayout& lay_out(std::span<const Block> blocks);

 private:
  struct Layer {
    std::size_t block;
    std::vector<std::size_t> below;
  };
  std::vector<Layer> upwards_;
  std::vector<std::size_t> last_sizes_;
  ArenaLayout last_layout_;
};

/// Memory from the caller's allocator. Throws if it gives none, or none that is aligned.
std::shared_ptr<void> allocate_from(const Allocator& allocator, std::size_t bytes);

/// The arena that the plan's own scratch buffers need, without workspace or those whose size depends on other symbols.
std::size_t scratch_bytes(const Plan& plan, const Bindings& symbols);

}  // namespace ingot
