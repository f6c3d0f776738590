#include "sym/expr.h"

#include <gtest/gtest.h>

#include <random>

#include "ingot/error.h"
#include "sym/interval.h"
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

/// Builds a random expression and, beside it, its value by plain integer arithmetic.
class RandomExprs {
 public:
  struct Pair {
    Expr expr;
    std::int64_t value;
  };

  explicit RandomExprs(int seed) : random_(seed) {
    for (int id = 0; id < 2; ++id) {
      const std::int64_t value = 1 + pick(9);
      leaves_.push_back({Expr::symbol(id, pick(2) ? Interval{} : Interval{1, 10}), value});
    }
    for (int id = 0; id < 3; ++id) {
      const Pair extent = size();
      leaves_.push_back({Expr::variable(id, extent.expr), pick(extent.value)});
    }
  }

  std::int64_t evaluate(const Expr& expr) const {
    const auto value = [this](const Atom& leaf) {
      return std::optional<Expr>(leaves_[leaf.id + (leaf.kind == Atom::Kind::variable ? 2 : 0)].value);
    };
    return expr.substitute(value).evaluate({});
  }

  Pair make(int depth) {
    if (depth == 0) return pick(4) == 0 ? constant(pick(13) - 4) : leaves_[pick(5)];
    const auto [a, x] = make(depth - 1);
    const auto [b, y] = make(static_cast<int>(pick(depth)));
    const auto [d, z] = pick(4) == 0 && y != 0 ? Pair{b, y} : size();
    switch (pick(14)) {
      case 0:
        return {a + b, x + y};
      case 1:
        return {a - b, x - y};
      case 2:
        return {a * d, x * z};
      case 3:
        return {a * d + b, x * z + y};
      case 4:
        return {a / d, floor_divide(x, z)};
      case 5:
        return {a % d, floor_modulo(x, z)};
      case 6:
        return {min(a, b), std::min(x, y)};
      case 7:
        return {max(a, b), std::max(x, y)};
      case 8:
        return {select(less(a, b), a, d), x < y ? x : z};
      case 9:
        return {either(equal(a, b), within(a, d)), x == y || (0 <= x && x < z)};
      case 10:
        return {both(negate(equal(a, d)), less_equal(b, a)), x != z && y <= x};
      case 11:
        return {ceil_div(a, d), -floor_divide(-x, z)};
      case 12:
        return {a / d * d + a % d, x};
      default:
        return {(a / d + b) % 3 * d + a % d, floor_modulo(floor_divide(x, z) + y, 3) * z + floor_modulo(x, z)};
    }
  }

 private:
  static Pair constant(std::int64_t value) { return {value, value}; }
  std::int64_t pick(std::int64_t count) { return static_cast<std::int64_t>(random_() % count); }
  Pair size() {
    const std::int64_t scale = std::array{1, 2, 3, 4, 8, 12}[pick(6)];
    const Pair symbol = leaves_[pick(2)];
    switch (pick(5)) {
      case 0:
        return {symbol.expr * scale, symbol.value * scale};
      case 1:
        return {symbol.expr + scale, symbol.value + scale};
      case 2:
        return {symbol.expr, symbol.value};
      default:
        return constant(scale);
    }
  }

  std::mt19937 random_;
  std::vector<Pair> leaves_;
};

TEST(SimplifierProperty, AgreesWithDirectEvaluation) {
  for (int seed = 0; seed < 10000; ++seed) {
    RandomExprs exprs(seed);
    const auto [expr, value] = exprs.make(1 + seed % 4);
    ASSERT_EQ(exprs.evaluate(expr), value) << "seed " << seed << ": " << expr.text();
    ASSERT_LE(expr.range().min, value) << "seed " << seed << ": " << expr.text();
    ASSERT_GE(expr.range().max, value) << "seed " << seed << ": " << expr.text();
  }
}

}  // namespace
}  // namespace ingot
