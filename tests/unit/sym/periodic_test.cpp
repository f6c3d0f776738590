#include "sym/periodic.h"

#include <gtest/gtest.h>

#include <random>

namespace ingot::test {
namespace {

Expr same_padding(const Expr& size, int window, int stride) {
  return max((ceil_div(size, stride) - 1) * stride + window - size, 0);
}

TEST(Periodic, SizesAfterSamePaddingStayOneQuotient) {
  const Expr height = Expr::symbol(3);
  Expr size = height;
  for (const int window : {3, 3, 5, 3, 5}) {
    EXPECT_EQ(tightest_range(same_padding(size, window, 2)), (Interval{window - 2, window - 1}));
    size = shortest_form((size + same_padding(size, window, 2) - window) / 2 + 1);
  }
  EXPECT_EQ(size, ceil_div(height, 32));
}

TEST(Periodic, AgreesWithPlainIntegers) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 300; ++trial) {
    const Expr symbol = Expr::symbol(0, {below(9), 500});
    Expr size = symbol;
    for (int layer = below(3); layer >= 0; --layer) {
      const int window = 1 + below(5), stride = 1 + below(3);
      size = below(4) == 0 ? max(size - below(6), size % 3)
                           : (size + same_padding(size, window, stride) - below(6)) / stride;
    }
    const Expr pad = same_padding(size, 1 + below(5), 2), shortest = shortest_form(size);
    const Interval range = tightest_range(pad);
    for (std::int64_t value = symbol.range().min; value < 90; ++value) {
      ASSERT_EQ(shortest.evaluate({{0, value}}), size.evaluate({{0, value}})) << size.text();
      ASSERT_GE(pad.evaluate({{0, value}}), range.min) << pad.text();
      ASSERT_LE(pad.evaluate({{0, value}}), range.max) << pad.text();
    }
  }
}

TEST(Facts, DecideOnlyWhatHoldsWhereverTheyDo) {
  std::mt19937 random(2);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto line = [&] { return (Expr::symbol(0) - below(20)) / (1 + below(3)) * (1 + below(2)) - below(9); };
  int decided = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const Expr fact = less(0, line()), size = min(max(line(), 0), line()) + less(line(), 3) + equal(line(), 1);
    Facts facts;
    facts.assume(fact);
    const Expr simple = facts.simplified(size);
    decided += simple != size ? 1 : 0;
    for (std::int64_t value = 0; value < 90; ++value) {
      if (fact.evaluate({{0, value}}) == 0) continue;
      ASSERT_EQ(simple.evaluate({{0, value}}), size.evaluate({{0, value}})) << size.text() << " if " << fact.text();
    }
  }
  EXPECT_GT(decided, 100);
}

}  // namespace
}  // namespace ingot::test
