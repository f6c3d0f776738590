#include "sym/expr.h"

#include <gtest/gtest.h>

#include "ingot/error.h"
#include "sym/shape.h"

namespace ingot {

void PrintTo(const Expr& expr, std::ostream* out) { *out << expr.text(); }

namespace {

class Simplifier : public testing::Test {
 protected:
  const Expr s0 = Expr::symbol(0), s1 = Expr::symbol(1), s2 = Expr::symbol(2);
};

TEST_F(Simplifier, UsesSymbolicExtents) {
  for (const Expr& size : {s0, 12 * s0, s0 * s1, s0 - 2, (s0 + 1) / 2, min(s0, 512)}) {
    const Expr i = Expr::variable(0, s2), j = Expr::variable(1, size);
    EXPECT_EQ((i * size + j) / size, i);
    EXPECT_EQ((i * size + j) % size, j);
    EXPECT_EQ(less(j, size), 1);
  }
}

TEST_F(Simplifier, SplitsOffDigits) {
  const Expr g = Expr::variable(0, 1000), l = Expr::variable(1, 8), j = Expr::variable(2, s0);
  EXPECT_EQ((8 * g + l) / 64, g / 8);
  EXPECT_EQ((8 * g + l) % 64, 8 * (g % 8) + l);
  EXPECT_EQ((s0 * g + j) / (12 * s0), g / 12);
  EXPECT_EQ(less_equal(16, 8 * g + l), less_equal(2, g));
}

TEST_F(Simplifier, MergesAndCancelsDivisions) {
  EXPECT_EQ(((s0 + 1) / 2 + 1) / 2, (s0 + 3) / 4);
  EXPECT_EQ(768 * s0 * s1 / (64 * s0 * s1), 12);
  EXPECT_EQ((s0 - 2) * (s1 - 2) * 8 / ((s0 - 2) * (s1 - 2)), 8);
  EXPECT_EQ(s0 % 64 % 8, s0 % 8);
}

TEST_F(Simplifier, KeepsTheFactorBesideAQuotient) {
  EXPECT_EQ((s0 / 2 * (s1 + 1) / 4).evaluate({{0, 20}, {1, 30}}), 77);
  EXPECT_EQ(ceil_div(((s0 - 1) / 2 + 1) * (s1 + 1), 64).evaluate({{0, 21}, {1, 30}}), 6);
}

TEST_F(Simplifier, FlatteningUndoesUnflattening) {
  for (const Shape& shape : {Shape{2, 3, 4, 5}, Shape{s0, s1, s2}, Shape{s0, 12, s1, 64}, Shape{s0, s1 - 2, s1 - 2},
                             Shape{1, s1, 1, 7}, Shape{s0, (s1 + 1) / 2, s2 + 1}}) {
    const Expr m = Expr::variable(0, product(shape)), g = Expr::variable(1, 1000), l = Expr::variable(2, 8);
    for (const Expr& scale : {Expr(1), Expr(96), s2}) {
      Shape strides = dense_strides(shape);
      for (Expr& stride : strides) stride = stride * scale;
      EXPECT_EQ(dot(unflatten(m, shape), strides), m * scale) << text(shape);
      EXPECT_EQ(dot(unflatten(8 * g + l, shape), strides), (8 * g + l) * scale) << text(shape);
    }
  }
}

TEST_F(Simplifier, JoinsNeighbouringRemainders) {
  const Expr m = Expr::variable(0, s0 * s1 * s2);
  EXPECT_EQ(m / s2 % s1 * s2 + m % s2, m % (s1 * s2));
  EXPECT_EQ(less(m / (s1 * s2), s0), 1);
}

TEST_F(Simplifier, FoldsSliceClamps) {
  EXPECT_EQ(min(Expr::symbol(1, {1, 384}), 512), Expr::symbol(1, {1, 384}));
  EXPECT_EQ(min(s0 - 2, INT64_MAX), s0 - 2);
  EXPECT_EQ(max(s0 + INT64_MIN, -1), -1);
  EXPECT_EQ(max(s0 - INT64_MAX, -1), -1);
  EXPECT_EQ(min(min(s0, 512), 256), min(s0, 256));
  EXPECT_EQ(max(max(s0 - 2, 0) - 2, 0), max(s0 - 4, 0));
  EXPECT_EQ(less_equal(min(s0, 512), s0), 1);
}

TEST_F(Simplifier, DividesTheLimitsOfInt64LikeOtherNumbers) {
  const Expr step = Expr::symbol(0, {1, 10});
  EXPECT_EQ((INT64_MAX / step).evaluate({{0, 2}}), INT64_MAX / 2);
  EXPECT_EQ((-INT64_MAX / step).evaluate({{0, 2}}), INT64_MIN / 2);
}

TEST_F(Simplifier, ClampsAChoiceBetweenASizeAndTheEnd) {
  const Bindings chosen{{0, 5}, {1, 3}, {2, 0}};
  EXPECT_EQ(max(select(equal(s2, 0), s0, -INT64_MAX), 0).evaluate(chosen), 5);
  EXPECT_EQ(min(select(equal(s2, 0), -s1, INT64_MAX), 0).evaluate(chosen), -3);
}

TEST_F(Simplifier, ConditionsStaySmall) {
  Expr all = 1, any = 0;
  for (int id = 0; id < 8; ++id) {
    const Expr i = Expr::variable(id, 100);
    all = both(all, both(within(i - 1, s0), negate(equal(i, 50))));
    any = either(any, equal(i, 7));
  }
  EXPECT_EQ(all.terms().size(), 1);
  EXPECT_EQ(any.terms().size(), 1);
  EXPECT_EQ(both(all, all), all);
  EXPECT_EQ(negate(negate(all)), all);
  EXPECT_EQ(both(less(s0, 4), less_equal(4, s0)), 0);
}

TEST_F(Simplifier, OverflowThrows) { EXPECT_THROW(Expr(INT64_MAX) * 2, Error); }

TEST_F(Simplifier, PrintsReadably) {
  EXPECT_EQ((768 * s0 * Expr::variable(1, 4) + Expr::variable(2, 4) - 1).text(), "768*s0*i1 + i2 - 1");
}

}  // namespace
}  // namespace ingot
