#include "plugin/profile_sizes.h"

#include <algorithm>

namespace ingot {
namespace {

ingot_range range_within(const Expr& dimension, const std::map<int, ingot_range>& symbols) {
  const auto replaced = [&](const auto& size) {
    return dimension.substitute([&](const Atom& atom) -> std::optional<Expr> {
      if (atom.kind != Atom::Kind::symbol || !symbols.contains(atom.id)) return std::nullopt;
      return Expr::symbol(atom.id, size(symbols.at(atom.id)));
    });
  };
  const Interval bounds = replaced([](const ingot_range& range) { return Interval{range.min, range.max}; }).range();
  const Expr typical = replaced([](const ingot_range& range) { return Interval{range.opt, range.opt}; });
  const std::int64_t least = std::max<std::int64_t>(bounds.min, 0), most = std::max(least, bounds.max);
  return {least, std::clamp(typical.constant().value_or(1), least, most), most};
}

}  // namespace

ProfileSizes::ProfileSizes(const Graph& graph, std::span<const Profile> profiles) {
  for (const Profile& profile : profiles) {
    Symbols& symbols = profiles_.emplace_back();
    for (const Port& input : graph.inputs) {
      if (!profile.contains(input.name)) continue;
      const auto& [min, opt, max] = profile.at(input.name);
      const Shape& shape = graph.type(input.value).shape;
      for (std::size_t axis = 0; axis < std::min({shape.size(), min.size(), opt.size(), max.size()}); ++axis) {
        const Atom* symbol = shape[axis].atom();
        if (symbol != nullptr && min[axis] <= max[axis]) symbols[symbol->id] = {min[axis], opt[axis], max[axis]};
      }
    }
  }
}

ingot_range ProfileSizes::range_of(const Expr& dimension) const {
  ingot_range all = range_within(dimension, profiles_.empty() ? Symbols() : profiles_[0]);
  for (const Symbols& symbols : profiles_) {
    const ingot_range range = range_within(dimension, symbols);
    all = {std::min(all.min, range.min), all.opt, std::max(all.max, range.max)};
  }
  return all;
}

}  // namespace ingot
