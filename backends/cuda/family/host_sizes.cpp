#include "cuda/family/host_sizes.h"

#include <algorithm>
#include <unordered_map>

namespace ingot::cuda {
namespace {

/// Shallower formulas stay, because a kernel's choices may rest on what they show, such as that a size is even.
constexpr int kDeepestKept = 2;

bool nests_deeper(const Expr& expr, int levels) {
  return std::ranges::any_of(expr.terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors, [&](const auto& atom) {
      if (atom->kind == Atom::Kind::symbol) return false;
      return levels == 0 || nests_deeper(atom->a, levels - 1) || nests_deeper(atom->b, levels - 1);
    });
  });
}

bool is_size(const Expr& expr) {
  bool has_variable = false;
  expr.for_each_leaf([&](const Atom& leaf) { has_variable |= leaf.kind == Atom::Kind::variable; });
  return !has_variable;
}

}  // namespace

HostSizes::HostSizes(const Task& original) : original_(original) {
  const std::vector<Expr> symbols = symbols_of(original);
  if (symbols.empty()) return;
  std::unordered_map<Expr, Expr, ExprHash> replaced;
  const auto replacement = [&](const Expr& atom) -> std::optional<Expr> {
    if (!nests_deeper(atom, kDeepestKept) || !is_size(atom)) return std::nullopt;
    const int id = symbols.back().atom()->id + 1 + static_cast<int>(definitions_.size());
    const auto [entry, is_new] = replaced.try_emplace(atom, Expr::symbol(id, atom.range()));
    if (is_new) definitions_.emplace_back(entry->second, atom);
    return entry->second;
  };
  Task changed = map_exprs(original, [&](const Expr& expr) { return expr.replace_atoms(replacement); });
  if (!definitions_.empty()) changed_ = std::move(changed);
}

Bindings extended(const Bindings& symbols, const Definitions& definitions) {
  Bindings all = symbols;
  for (const auto& [symbol, formula] : definitions) {
    if (symbol.atom() != nullptr) all[symbol.atom()->id] = formula.evaluate(symbols);
  }
  return all;
}

}  // namespace ingot::cuda
