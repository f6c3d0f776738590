#include <algorithm>
#include <utility>

#include "passes/match.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

/// A chain of Reshapes and Transposes only ever reorders the digits of an element's position. This tracks them.
class Shuffle {
 public:
  explicit Shuffle(Value base) : base_(base) {
    for (const Expr& extent : base.shape()) {
      axes_.emplace_back();
      if (extent == 1) continue;
      axes_.back().push_back(static_cast<int>(extents_.size()));
      stored_.push_back(axes_.back()[0]);
      extents_.push_back(extent);
    }
  }

  /// False if the view mixes digits up, as [2, 3] reshaped to [3, 2] does.
  bool follow(Value view) {
    std::vector<Digits> axes;
    if (const auto* transpose = view.as<op::Transpose>()) {
      for (const std::int64_t axis : transpose->order) axes.push_back(axes_[axis]);
    } else {
      Digits rest = in_order();
      std::ranges::reverse(rest);
      for (const Expr& extent : view.shape()) {
        if (!take(extent, rest, axes.emplace_back())) return false;
      }
      if (!rest.empty()) return false;
    }
    axes_ = std::move(axes);
    return true;
  }

  /// The same shuffle in as few views as it takes, if that is fewer than `limit`.
  Replacement shortest(const Shape& shape, int limit) const {
    const Digits order = in_order();
    if (order == stored_) return reshaped(base_, shape);
    const std::vector<Digits> base_axes = grouped_as_base();
    // Whole axes of the base may move, or those of the result, or else the runs of digits that stay together.
    for (const std::vector<Digits>& blocks : {base_axes, axes_, runs_of(order)}) {
      const auto is_run = [&](const Digits& block) { return is_run_of(block, order) && is_run_of(block, stored_); };
      if (!std::ranges::all_of(blocks, is_run)) continue;
      const Ints from = arrangement(blocks, stored_), to = arrangement(blocks, order);
      Shape before, after;
      Ints permutation;
      for (std::size_t axis = 0; axis < blocks.size(); ++axis) {
        before.push_back(extent_of(blocks[from[axis]]));
        after.push_back(extent_of(blocks[to[axis]]));
        permutation.push_back(std::ranges::find(from, to[axis]) - from.begin());
      }
      if (1 + (before != base_.shape() ? 1 : 0) + (after != shape ? 1 : 0) >= limit) continue;
      return reshaped(base_.builder->transpose(reshaped(base_, before), permutation), shape);
    }
    return std::nullopt;
  }

 private:
  using Digits = std::vector<int>;

  static std::optional<Expr> exact_quotient(const Expr& a, const Expr& b) {
    const Expr quotient = a / b;
    return quotient * b == a && b != 0 && a != 0 ? std::optional(quotient) : std::nullopt;
  }

  /// Moves digits that multiply to `extent` from the back of `rest` to `axis`, splitting the last if need be.
  bool take(Expr extent, Digits& rest, Digits& axis) {
    while (extent != 1) {
      if (rest.empty()) return false;
      const int digit = rest.back();
      axis.push_back(digit);
      if (const auto left = exact_quotient(extent, extents_[digit])) {
        extent = *left;
        rest.pop_back();
        continue;
      }
      const auto lower = exact_quotient(extents_[digit], extent);
      if (!lower) return false;
      extents_[digit] = std::exchange(extent, 1);
      rest.back() = static_cast<int>(extents_.size());
      stored_.insert(std::ranges::find(stored_, digit) + 1, rest.back());
      extents_.push_back(*lower);
    }
    return true;
  }

  Digits in_order() const {
    Digits digits;
    for (const Digits& axis : axes_) digits.insert(digits.end(), axis.begin(), axis.end());
    return digits;
  }

  Expr extent_of(const Digits& digits) const {
    Expr extent = 1;
    for (const int digit : digits) extent = extent * extents_[digit];
    return extent;
  }

  /// The digits of each axis of the base. Its own are numbered first, and each is followed by those split from it.
  std::vector<Digits> grouped_as_base() const {
    const auto own = static_cast<int>(base_.rank() - std::ranges::count(base_.shape(), Expr(1)));
    std::vector<Digits> axes(base_.rank());
    auto next = stored_.begin();
    for (int axis = 0; axis < base_.rank(); ++axis) {
      if (base_.dim(axis) == 1) continue;
      const auto end = std::find_if(next + 1, stored_.end(), [&](int digit) { return digit < own; });
      axes[axis].assign(std::exchange(next, end), end);
    }
    return axes;
  }

  static bool is_run_of(const Digits& block, const Digits& digits) {
    return block.empty() || !std::ranges::search(digits, block).empty();
  }

  std::vector<Digits> runs_of(const Digits& order) const {
    std::vector<Digits> runs;
    for (const int digit : order) {
      if (runs.empty() || !is_run_of({runs.back().back(), digit}, stored_)) runs.emplace_back();
      runs.back().push_back(digit);
    }
    return runs;
  }

  /// The blocks' indices in the order in which `digits` holds them. Empty blocks keep their places.
  static Ints arrangement(const std::vector<Digits>& blocks, const Digits& digits) {
    Ints indices(blocks.size());
    auto next = digits.begin();
    for (std::int64_t place = 0; place < std::ssize(blocks); ++place) {
      const auto starts_here = [&](const Digits& block) { return !block.empty() && block[0] == *next; };
      indices[place] = blocks[place].empty() ? place : std::ranges::find_if(blocks, starts_here) - blocks.begin();
      next += std::ssize(blocks[indices[place]]);
    }
    return indices;
  }

  Value base_;
  Shape extents_;             ///< By digit.
  Digits stored_;             ///< In the base's order.
  std::vector<Digits> axes_;  ///< Those of each axis of the last view.
};

bool is_shuffle(Value value) { return is<op::Reshape, op::Transpose>(value.node().op); }

Replacement tidy_shuffles(Value view) {
  constexpr std::size_t kLongestChain = 6;
  std::vector<Value> chain;
  for (Value link = view; is_shuffle(link) && chain.size() < kLongestChain; link = link.input(0)) chain.push_back(link);
  if (chain.size() < 2) return std::nullopt;
  if (view.as<op::Reshape>() && chain[1].as<op::Reshape>()) return reshaped(chain[1].input(0), view.shape());
  if (view.as<op::Transpose>() && chain[1].as<op::Transpose>()) {
    Ints order = view.as<op::Transpose>()->order;
    for (std::int64_t& axis : order) axis = chain[1].as<op::Transpose>()->order[axis];
    return view.builder->transpose(chain[1].input(0), order);
  }
  for (; chain.size() >= 2; chain.pop_back()) {
    Shuffle shuffle(chain.back().input(0));
    if (!std::all_of(chain.rbegin(), chain.rend(), [&](Value link) { return shuffle.follow(link); })) continue;
    if (const Replacement shorter = shuffle.shortest(view.shape(), static_cast<int>(chain.size()))) return shorter;
  }
  return std::nullopt;
}

Value sliced(Value x, op::Slice slice, Shape shape) {
  return x.builder->add(std::move(slice), {x}, {{x.dtype(), std::move(shape)}})[0];
}

/// The one input of a Concat that holds all of a slice.
Replacement slice_of_part(Value concat, op::Slice slice, const Shape& shape) {
  constexpr std::size_t kMostSearched = 64;
  const int axis = concat.as<op::Concat>()->axis;
  if (concat.node().inputs.size() > kMostSearched) return std::nullopt;
  Expr& start = slice.starts[axis];
  for (const Value part : inputs_of(concat)) {
    const Expr last = start + (shape[axis] - 1) * slice.steps[axis];
    if (provably(both(within(start, part.dim(axis)), within(last, part.dim(axis))))) return sliced(part, slice, shape);
    start = start - part.dim(axis);
  }
  return std::nullopt;
}

Replacement tidy_slice(Value view) {
  op::Slice slice = *view.as<op::Slice>();
  const Value x = view.input(0);
  Shape shape = view.shape();
  if (x.as<op::Concat>()) return slice_of_part(x, slice, shape);
  if (const auto* inner = x.as<op::Slice>()) {
    for (int axis = 0; axis < view.rank(); ++axis) {
      slice.starts[axis] = inner->starts[axis] + slice.starts[axis] * inner->steps[axis];
      slice.steps[axis] = slice.steps[axis] * inner->steps[axis];
    }
    return sliced(x.input(0), slice, shape);
  }
  const Value source = unstretched(x);
  if (source == x) return std::nullopt;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (source.dim(axis) == 1) {
      slice.starts[axis] = 0;
      slice.steps[axis] = shape[axis] = 1;
    }
  }
  return stretched(sliced(source, slice, shape), view.shape());
}

}  // namespace

Replacement recognise_rotation(Value value, const Sweep& /*sweep*/) {
  if (!value.as<op::Concat>() || value.node().inputs.size() != 2) return std::nullopt;
  const int axis = value.as<op::Concat>()->axis;
  const Value end = value.input(0), start = value.input(1);
  if (!end.as<op::Slice>() || !start.as<op::Slice>() || axis == value.rank() - 1) return std::nullopt;
  const Value x = end.input(0);
  const Coords ones(x.rank(), 1), zeros(x.rank(), 0);
  Coords shift = zeros;
  shift[axis] = start.dim(axis);
  if (start.input(0) != x || x.shape() != value.shape() || start.as<op::Slice>()->fields() != std::tie(zeros, ones) ||
      end.as<op::Slice>()->fields() != std::tie(shift, ones)) {
    return std::nullopt;
  }
  return value.builder->generate(x.shape(), [&](CustomBuilder& nest, Coords at) {
    at[axis] = (at[axis] + shift[axis]) % x.dim(axis);
    return nest.read(x, at);
  });
}

Replacement join_slices(Value value, const Sweep& /*sweep*/) {
  if (!value.as<op::Concat>()) return std::nullopt;
  const int axis = value.as<op::Concat>()->axis;
  const auto continues = [axis](Value first, Value second) {
    if (!first.as<op::Slice>() || !second.as<op::Slice>() || first.input(0) != second.input(0)) return false;
    op::Slice next = *first.as<op::Slice>();
    next.starts[axis] = next.starts[axis] + first.dim(axis) * next.steps[axis];
    return next.fields() == second.as<op::Slice>()->fields();
  };
  std::vector<Value> parts;
  for (const Value part : inputs_of(value)) {
    if (parts.empty() || !continues(parts.back(), part)) {
      parts.push_back(part);
      continue;
    }
    Shape shape = part.shape();
    shape[axis] = shape[axis] + parts.back().dim(axis);
    parts.back() = sliced(part.input(0), *parts.back().as<op::Slice>(), std::move(shape));
  }
  if (parts.size() == value.node().inputs.size()) return std::nullopt;
  return reshaped(value.builder->concat(parts, axis), value.shape());
}

Replacement tidy_views(Value value, const Sweep& /*sweep*/) {
  if (!is_view(value.node().op)) return std::nullopt;
  const Value x = value.input(0);
  if (x.as<op::Broadcast>() && product(x.input(0).shape()) == 1)
    return stretched(reshaped(x.input(0), {}), value.shape());
  if (is_shuffle(value)) return tidy_shuffles(value);
  if (value.as<op::Slice>()) return tidy_slice(value);
  return x.as<op::Broadcast>() ? Replacement(stretched(x.input(0), value.shape())) : std::nullopt;
}

}  // namespace ingot::passes
