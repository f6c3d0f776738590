// Which rules run, and in what order.
#include <algorithm>

#include "passes/constants.h"
#include "passes/passes.h"

namespace ingot {
namespace passes {
namespace {

Graph simplify_level(const Graph& graph) { return settle(graph, {fold_constants}); }
Graph specialise_level(const Graph& graph) {
  Graph result = settle(graph, {fold_small_constants});
  std::erase_if(result.checks, [](const Check& check) { return provably(check.condition); });
  return result;
}

}  // namespace
}  // namespace passes

Graph simplify(const Graph& graph) { return passes::at_every_level(graph, passes::simplify_level); }

Graph specialise(const Graph& graph, const std::map<int, Interval>& ranges) {
  const auto narrowed = [&](const Atom& leaf) -> std::optional<Expr> {
    const auto found = leaf.kind == Atom::Kind::symbol ? ranges.find(leaf.id) : ranges.end();
    if (found == ranges.end()) return std::nullopt;
    return Expr::symbol(leaf.id, found->second);
  };
  return passes::at_every_level(map_exprs(graph, [&](const Expr& expr) { return expr.substitute(narrowed); }),
                                passes::specialise_level);
}

}  // namespace ingot
