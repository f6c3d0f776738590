#include "runtime/deciding_sizes.h"

#include <algorithm>
#include <set>
#include <unordered_set>

namespace ingot {
namespace {

bool has_leaf(const Expr& expr, const std::function<bool(const Atom&)>& test) {
  bool found = false;
  expr.for_each_leaf([&](const Atom& leaf) { found = found || test(leaf); });
  return found;
}

}  // namespace

std::vector<Expr> deciding_sizes(const Task& task) {
  std::unordered_set<Expr, ExprHash> seen;
  std::vector<Expr> sizes;  // The outermost atoms that hold no variable.
  std::set<int> bare_symbols;
  const auto note = [&](const Expr& atom) -> std::optional<Expr> {
    if (has_leaf(atom, [](const Atom& leaf) { return leaf.kind == Atom::Kind::variable; })) return std::nullopt;
    if (seen.insert(atom).second) sizes.push_back(atom);
    if (atom.atom()->kind == Atom::Kind::symbol) bare_symbols.insert(atom.atom()->id);
    return 1;  // Anything will do, to keep the search out of it.
  };
  map_exprs(task, [&](const Expr& expr) {
    expr.replace_atoms(note);
    return expr;
  });
  std::erase_if(sizes, [&](const Expr& size) {
    return size.atom()->kind != Atom::Kind::symbol &&
           !has_leaf(size, [&](const Atom& leaf) { return !bare_symbols.contains(leaf.id); });
  });
  return sizes;
}

}  // namespace ingot
