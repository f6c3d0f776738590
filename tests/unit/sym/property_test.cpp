// Every operation on Exprs, checked as it is made against plain integers at several points.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

#include "sym/expr.h"

namespace ingot {
namespace {

using Int = std::int64_t;
constexpr int kPoints = 5, kSymbols = 4;

Int floored(Int a, Int b) { return static_cast<Int>(std::floor(static_cast<long double>(a) / b)); }

/// An expression and its true values. It has none where it divides by zero, uses an empty loop, or grows very large.
struct Sampled {
  Expr expr;
  std::array<std::optional<Int>, kPoints> values;

  Sampled(Int constant = 0) : expr(constant) { values.fill(constant); }  // NOLINT(google-explicit-constructor)
};

/// Makes formulas over two free sizes, a bounded one, a signed number and loop indices.
class Formulas {
 public:
  explicit Formulas(int seed) : random_(seed) {
    for (const Interval range : {Interval{}, Interval{pick(2), INT64_MAX}, Interval{1, 40}, Interval{-9, 9}}) {
      Sampled& symbol = leaves_.emplace_back();
      symbol.expr = Expr::symbol(static_cast<int>(leaves_.size()) - 1, range);
      for (std::optional<Int>& value : symbol.values) value = sample(range.min, std::min<Int>(range.max, 70));
    }
  }

  /// Any operations, in any order.
  Sampled anything(int depth) {
    if (depth == 0) return pick(4) == 0 ? Sampled(pick(13) - 4) : pick(3) == 0 ? index(size()) : leaf();
    const Sampled a = anything(depth - 1), b = anything(static_cast<int>(pick(depth))), d = pick(4) == 0 ? b : size();
    switch (pick(15)) {
      case 0:
        return add(a, b);
      case 1:
        return subtract(a, b);
      case 2:
        return multiply(a, d);
      case 3:
        return add(multiply(a, d), b);
      case 4:
        return divide(a, d);
      case 5:
        return modulo(a, d);
      case 6:
        return smaller(a, b);
      case 7:
        return larger(a, b);
      case 8:
        return choose(below(a, b), a, d);
      case 9:
        return any_of(same(a, b), inside(a, d));
      case 10:
        return multiply(opposite(same(a, d)), at_most(b, a));
      case 11:
        return tiles(a, d);
      case 12:
        return add(multiply(divide(a, d), d), modulo(a, d));
      case 13:
        return divide(multiply(divide(a, d), add(b, 1)), small());
      default:
        return add(multiply(modulo(add(divide(a, d), b), small()), d), modulo(a, d));
    }
  }

  /// What a kernel works out: an image after strided windows, its pixels cut into tiles, and a tile's coordinates.
  Sampled tiled_image() {
    const Sampled height = strided(leaves_[0]), width = strided(leaves_[1]), batch = pick(2) ? leaves_[2] : small();
    const Sampled pixels = multiply(multiply(height, width), batch), tile = pick(4) ? Int{2} << pick(7) : small();
    const Sampled count = pick(3) ? tiles(pixels, tile) : divide(pixels, tile);
    tiles(multiply(count, tiles(strided(leaves_[2]), small())), small());
    subtract(multiply(count, tile), pixels);
    modulo(pixels, tile);
    same(divide(pixels, width), multiply(height, batch));

    const Sampled block = index(count), pixel = add(multiply(block, tile), index(tile));
    below(pixel, pixels);
    smaller(subtract(pixels, multiply(block, tile)), tile);
    const Sampled at = pick(2) ? pixel : index(pixels), row = divide(at, width);
    const Sampled x = modulo(at, width), y = modulo(row, height), image = divide(row, height);
    below(image, batch);
    inside(subtract(add(multiply(x, small()), index(3)), 1), leaves_[1]);
    return add(multiply(add(multiply(image, height), y), width), x);
  }

  /// Binding some leaves simplifies again, as specialising and fusing do.
  void check_substitution(const Sampled& whole) {
    for (int point = 0; point < kPoints; ++point) {
      if (!whole.values[point]) continue;
      const Int bound = pick(Int{1} << 16);
      const Expr rest = whole.expr.substitute([&](const Atom& atom) -> std::optional<Expr> {
        if ((bound >> atom.id % 16 & 1) == 0) return std::nullopt;
        return *leaves_[atom.id].values[point];
      });
      EXPECT_EQ(value_at(rest, point), *whole.values[point]) << whole.expr.text() << " became " << rest.text();
    }
  }

 private:
  template <class Symbolic, class Plain>
  Sampled checked(const Sampled& a, const Sampled& b, Symbolic symbolic, Plain plain) {
    Sampled result;
    result.expr = symbolic(a.expr, b.expr);
    for (int point = 0; point < kPoints; ++point) {
      std::optional<Int>& value = result.values[point];
      value = a.values[point] && b.values[point] ? plain(*a.values[point], *b.values[point]) : std::optional<Int>();
      if (value && std::abs(*value) > INT32_MAX) value.reset();
      if (!value) continue;
      const Interval range = result.expr.range();
      if (value_at(result.expr, point) == *value && range.min <= *value && *value <= range.max) continue;
      ADD_FAILURE() << a.expr.text() << " and " << b.expr.text() << " gave " << result.expr.text() << " in ["
                    << range.min << ", " << range.max << "], which is " << value_at(result.expr, point) << " and not "
                    << *value;
    }
    return result;
  }

  /// Uses nothing of the simplifier.
  Int value_at(const Expr& expr, int point) const {
    Int sum = expr.offset();
    for (const Term& term : expr.terms()) {
      Int product = term.coefficient;
      for (const auto& factor : term.factors) product *= value_at(*factor, point);
      sum += product;
    }
    return sum;
  }

  Int value_at(const Atom& atom, int point) const {
    using enum Atom::Kind;
    if (atom.kind == symbol || atom.kind == variable) return leaves_[atom.id].values[point].value();
    const Int a = value_at(atom.a, point), b = value_at(atom.b, point);
    if (atom.kind == divide) return b == 0 ? 0 : floored(a, b);
    if (atom.kind == modulo) return b == 0 ? 0 : a - b * floored(a, b);
    if (atom.kind == min || atom.kind == max) return atom.kind == min ? std::min(a, b) : std::max(a, b);
    return static_cast<Int>(atom.kind == zero ? a == 0 : a >= 0);
  }

  using In = const Sampled&;
  using Maybe = std::optional<Int>;
  Sampled add(In a, In b) { return checked(a, b, std::plus(), std::plus()); }
  Sampled subtract(In a, In b) { return checked(a, b, std::minus(), std::minus()); }
  Sampled multiply(In a, In b) { return checked(a, b, std::multiplies(), std::multiplies()); }
  Sampled divide(In a, In b) {
    return checked(a, b, std::divides(), [](Int x, Int y) { return y ? floored(x, y) : Maybe(); });
  }
  Sampled modulo(In a, In b) {
    return checked(a, b, std::modulus(), [](Int x, Int y) { return y ? x - y * floored(x, y) : Maybe(); });
  }
  Sampled tiles(In a, In b) {
    return checked(a, b, ceil_div, [](Int x, Int y) { return y ? -floored(-x, y) : Maybe(); });
  }
  Sampled smaller(In a, In b) { return checked(a, b, min, std::ranges::min); }
  Sampled larger(In a, In b) { return checked(a, b, max, std::ranges::max); }
  Sampled below(In a, In b) { return checked(a, b, less, std::less()); }
  Sampled at_most(In a, In b) { return checked(a, b, less_equal, std::less_equal()); }
  Sampled same(In a, In b) { return checked(a, b, equal, std::equal_to()); }
  Sampled any_of(In a, In b) { return checked(a, b, either, std::logical_or()); }
  Sampled inside(In a, In b) {
    return checked(a, b, within, [](Int x, Int y) { return 0 <= x && x < y; });
  }
  Sampled opposite(In a) {
    return checked(a, 0, [](const Expr& x, const Expr&) { return negate(x); }, std::equal_to());
  }
  Sampled choose(In condition, In a, In b) {
    const auto symbolic = [&](const Expr& c, const Expr&) { return select(c, a.expr, b.expr); };
    return checked(condition, add(multiply(condition, a), multiply(opposite(condition), b)), symbolic,
                   [](Int, Int chosen) { return chosen; });
  }

  Sampled index(In extent) {
    Sampled variable;
    variable.expr = Expr::variable(static_cast<int>(leaves_.size()), extent.expr);
    for (int point = 0; point < kPoints; ++point) {
      const Int count = extent.values[point].value_or(0);
      variable.values[point] = count > 0 ? sample(0, count - 1) : Maybe();
    }
    return leaves_.emplace_back(variable);
  }

  /// A size after up to three convolutions, pools, slices or enlargements.
  Sampled strided(Sampled size) {
    for (Int layer = pick(4); layer > 0; --layer) {
      const Int stride = 1 + pick(4), reach = pick(5), kind = pick(6);
      if (kind <= 1) size = add(divide(subtract(size, reach), stride), 1);
      if (kind == 2) size = divide(size, stride);
      if (kind == 3) size = add(multiply(size, stride), reach);
      if (kind == 4) size = larger(tiles(subtract(size, reach), stride), 0);
      if (kind == 5) size = smaller(size, 8 * stride);
    }
    return size;
  }

  Sampled size() { return pick(3) == 0 ? small() : strided(leaves_[pick(kSymbols - 1)]); }
  Sampled small() { return std::array{1, 2, 3, 4, 8, 12}[pick(6)]; }
  Sampled leaf() { return leaves_[pick(std::ssize(leaves_))]; }
  Int pick(Int count) { return static_cast<Int>(random_() % count); }
  /// The ends are where proofs go wrong.
  Int sample(Int low, Int high) { return pick(3) > 0 ? low + pick(high - low + 1) : pick(2) ? low : high; }

  std::mt19937 random_;
  std::vector<Sampled> leaves_;  ///< By id.
};

void for_each_seed(int seeds, const std::function<Sampled(Formulas&, int)>& make) {
  for (int seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Formulas formulas(seed);
    formulas.check_substitution(make(formulas, seed));
  }
}

TEST(SimplifierProperty, AnyFormulaAgreesWithPlainIntegers) {
  for_each_seed(5000, [](Formulas& formulas, int seed) { return formulas.anything(1 + seed % 4); });
}

TEST(SimplifierProperty, TiledImagesAgreeWithPlainIntegers) {
  for_each_seed(1000, [](Formulas& formulas, int /*seed*/) { return formulas.tiled_image(); });
}

}  // namespace
}  // namespace ingot
