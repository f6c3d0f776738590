#include "sym/periodic.h"

#include <algorithm>
#include <numeric>

#include "sym/polynomial.h"

namespace ingot {
namespace {

constexpr std::int64_t kLongestPeriod = 2048;

/// Past kLongestPeriod if there is none.
std::int64_t period_of(const Expr& expr) {
  constexpr std::int64_t kNone = kLongestPeriod + 1;
  std::int64_t period = 1;
  for (const Term& term : expr.terms()) {
    for (const Factor& atom : term.factors) {
      const bool divides = atom->kind == Atom::Kind::divide || atom->kind == Atom::Kind::modulo;
      const std::int64_t divisor = atom->b.constant().value_or(0);
      if (atom->kind == Atom::Kind::variable || (divides && (divisor < 1 || divisor >= kNone))) return kNone;
      period =
          std::lcm(period, divides ? period_of(atom->a) * divisor : std::lcm(period_of(atom->a), period_of(atom->b)));
      if (period >= kNone) return kNone;
    }
  }
  return period;
}

/// At symbol = period * t + r, the size is slope * t + offsets[r].
struct Lines {
  Expr symbol;
  std::int64_t slope = 0;
  std::vector<std::int64_t> offsets;
};

std::optional<Lines> lines_of(const Expr& size) {
  constexpr int kDeepest = 12;
  if (size.constant() || Polynomial::depth(size) > kDeepest) return std::nullopt;
  const std::int64_t period = period_of(size);
  std::map<int, Interval> symbols;
  size.for_each_leaf([&](const Atom& leaf) { symbols[leaf.id] = leaf.range; });
  if (period > kLongestPeriod || symbols.size() != 1 || symbols.begin()->second.min < 0) return std::nullopt;
  const auto [id, range] = *symbols.begin();
  Lines lines{Expr::symbol(id, range)};
  for (std::int64_t remainder = 0; remainder < period; ++remainder) {
    const Expr turns = Expr::symbol(id, {floor_divide(range.min - remainder - 1, period) + 1});
    const Expr line = size.substitute([&](const Atom&) { return std::optional(period * turns + remainder); });
    if (remainder == 0 && !line.constant()) lines.slope = line.terms()[0].coefficient;
    if (line != lines.slope * turns + line.offset()) return std::nullopt;
    lines.offsets.push_back(line.offset());
  }
  return lines;
}

}  // namespace

Expr shortest_form(const Expr& size) {
  const bool is_short = size.terms().size() == 1 && Polynomial::depth(size) <= Polynomial::depth(Expr::symbol(0) / 2);
  const std::optional<Lines> lines = is_short ? std::nullopt : lines_of(size);
  if (!lines) return size;
  const auto& [symbol, slope, offsets] = *lines;
  const std::int64_t first_step =
      std::ranges::find_if(offsets, [&](std::int64_t at) { return at != lines->offsets[0]; }) - offsets.begin();
  if (slope == 0) return first_step == std::ssize(offsets) ? offsets[0] : size;
  if (slope < 0 || std::ssize(offsets) % slope != 0) return size;
  const std::int64_t divisor = std::ssize(offsets) / slope, lead = divisor - first_step;
  for (std::int64_t remainder = 0; remainder < std::ssize(offsets); ++remainder) {
    if (offsets[remainder] != offsets[0] + floor_divide(remainder + lead, divisor)) return size;
  }
  return offsets[0] + (symbol + lead) / divisor;
}

Interval tightest_range(const Expr& size) {
  const std::optional<Lines> lines = lines_of(size);
  if (!lines || lines->slope != 0) return size.range();
  return {std::ranges::min(lines->offsets), std::ranges::max(lines->offsets)};
}

void Facts::assume(const Expr& condition) {
  if (condition.terms().size() != 1 || condition.offset() != 0) return;
  for (const Factor& atom : condition.terms()[0].factors) {
    const auto lines = atom->kind == Atom::Kind::nonnegative ? lines_of(atom->a) : std::nullopt;
    if (!lines || lines->slope <= 0) continue;
    const auto period = std::ssize(lines->offsets);
    std::int64_t first = INT64_MAX;
    for (std::int64_t r = 0; r < period; ++r)
      first = std::min(first, r - period * floor_divide(lines->offsets[r], lines->slope));
    std::int64_t& least = least_[lines->symbol.atom()->id];
    least = std::max(least, first);
  }
}

Interval Facts::range_of(const Expr& size) const {
  const std::optional<Lines> lines = lines_of(size);
  if (!lines) return size.range();
  const Atom& symbol = *lines->symbol.atom();
  const std::int64_t least = std::max(symbol.range.min, least_.contains(symbol.id) ? least_.at(symbol.id) : 0);
  const auto period = std::ssize(lines->offsets);
  Interval range{INT64_MAX, INT64_MIN};  // Over the first period, after which each line only goes on.
  for (std::int64_t value = least; value < least + period; ++value) {
    const std::int64_t here = lines->slope * (value / period) + lines->offsets[value % period];
    range = {std::min(range.min, here), std::max(range.max, here)};
  }
  return {lines->slope < 0 ? INT64_MIN : range.min, lines->slope > 0 ? INT64_MAX : range.max};
}

Expr Facts::simplified(const Expr& size) const {
  using enum Atom::Kind;
  if (least_.empty()) return size;
  return size.replace_atoms([&](const Expr& whole) -> std::optional<Expr> {
    const Atom& atom = *whole.atom();
    if (atom.kind != min && atom.kind != max && atom.kind != nonnegative && atom.kind != zero) return std::nullopt;
    const Expr a = simplified(atom.a), b = simplified(atom.b);
    const auto [low, high] = range_of(a - b);
    if (atom.kind == zero) return low > 0 || high < 0 ? 0 : equal(a, 0);
    if (atom.kind == nonnegative) return low >= 0 ? 1 : high < 0 ? 0 : less_equal(0, a);
    if (low >= 0 || high <= 0) return (low >= 0) == (atom.kind == max) ? a : b;
    return atom.kind == max ? ingot::max(a, b) : ingot::min(a, b);
  });
}

}  // namespace ingot
