#include "plan/memory.h"

#include <gtest/gtest.h>

#include <random>

namespace ingot {
namespace {

TEST(Arena, AChainNeedsOnlyItsLargestNeighbours) {
  const std::vector<Block> blocks{{1024, {0, 1}}, {4096, {1, 2}}, {2048, {2, 3}}, {4096, {3, 4}}, {0, {0, 4}}};
  EXPECT_EQ(plan_arena(blocks).bytes, 4096 + 2048);
}

TEST(Arena, LiveBlocksNeverOverlap) {
  std::mt19937 random(1);
  std::vector<Block> blocks;
  for (int i = 0; i < 600; ++i) {
    const int first = static_cast<int>(random() % 300);
    blocks.push_back({1 + random() % 5000, {first, first + static_cast<int>(random() % (i % 10 == 0 ? 200 : 5))}});
  }
  const ArenaLayout layout = plan_arena(blocks);
  for (std::size_t a = 0; a < blocks.size(); ++a) {
    ASSERT_EQ(layout.offsets[a] % kArenaAlignment, 0);
    ASSERT_LE(layout.offsets[a] + blocks[a].bytes, layout.bytes);
    for (std::size_t b = 0; b < a; ++b) {
      const auto before = [&](std::size_t x, std::size_t y) {
        return blocks[x].lifetime.last < blocks[y].lifetime.first ||
               layout.offsets[x] + blocks[x].bytes <= layout.offsets[y];
      };
      ASSERT_TRUE(before(a, b) || before(b, a));
    }
  }
}

}  // namespace
}  // namespace ingot
