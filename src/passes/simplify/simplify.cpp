// Which rules run, and in what order.
#include <algorithm>

#include "passes/constants.h"
#include "passes/simplify/rules.h"
#include "passes/simplify/simplify.h"

namespace ingot {
namespace passes {
namespace {

Rules tidying_and_recognition(const Rule& fold) {
  return {fold,           tidy_arithmetic,   tidy_views,     resolve_positions,   fold_padding,
          recognise_norm, recognise_softmax, recognise_gelu, recognise_attention, tidy_attention};
}

/// Recognition comes first, because restructuring would hide its patterns.
Graph simplify_level(const Graph& graph) {
  Rules rules = tidying_and_recognition(fold_constants);
  Graph result = settle(graph, rules);
  rules.insert(rules.end(), {recognise_packed_weights, fold_into_weights, fold_upsampling, unflatten_rows, push_slice,
                             recognise_rotation, join_slices});
  result = settle(result, rules);
  rules.push_back(mix_before_upsampling);  // Only now, as batch norms would not fold into its two convolutions.
  return settle(merge_siblings(rewrite_convolutions(std::move(result))), rules);
}

Graph specialise_level(const Graph& graph) {
  Graph result = settle(graph, tidying_and_recognition(fold_small_constants));
  std::erase_if(result.checks, [](const Check& check) { return provably(check.condition); });
  return result;
}

}  // namespace
}  // namespace passes

Graph simplify(const Graph& graph) { return passes::at_every_level(graph, passes::simplify_level); }

Graph specialise(const Graph& graph, const std::map<int, Interval>& given) {
  std::map<int, Interval> ranges = given;
  const auto narrowed = [&](const Atom& leaf) -> std::optional<Expr> {
    const auto found = leaf.kind == Atom::Kind::symbol ? ranges.find(leaf.id) : ranges.end();
    if (found == ranges.end()) return std::nullopt;
    return Expr::symbol(leaf.id, found->second);
  };
  for (const Node& node : graph.nodes) {
    for (const auto& [symbol, formula] : named_formulas(graph, node)) {
      const Interval range = formula.substitute(narrowed).range();
      ranges[symbol] = {std::max<std::int64_t>(range.min, 0), std::max<std::int64_t>(range.max, 0)};
    }
  }
  return passes::at_every_level(map_exprs(graph, [&](const Expr& expr) { return expr.substitute(narrowed); }),
                                passes::specialise_level);
}

}  // namespace ingot
