#include <algorithm>

#include "passes/constants.h"
#include "passes/match.h"
#include "passes/target/target.h"

namespace ingot {
namespace passes {
namespace {

using Accept = std::function<bool(const Graph&, const Node&, const Node&)>;

/// One term of a sum: a plain convolution that nothing else reads, perhaps with a bias.
struct Branch {
  Value conv;
  std::optional<Value> bias;

  const op::Window& window() const { return conv.as<op::Conv>()->window; }
  bool is_pointwise() const {
    const Coords none(window().size.size(), 0);
    return std::ranges::max(window().size) == 1 && window().pads_before == none && window().pads_after == none;
  }
  bool is_strided() const { return std::ranges::max(window().strides) > 1; }
};

std::optional<Branch> branch_of(Value term, const Shape& shape, const Sweep& sweep) {
  Branch branch{term};
  if (is_map(term, Fn::add) && is_constant(term.input(1)) && varies_only_along(term.input(1), term.rank(), 1)) {
    branch = {term.input(0), term.input(1)};
  }
  const auto* conv = branch.conv.as<op::Conv>();
  if (!conv || conv->groups != 1 || conv->transposed || !conv->shortcut_strides.empty()) return std::nullopt;
  if (branch.conv.shape() != shape || sweep.is_shared(term) || sweep.is_shared(branch.conv)) return std::nullopt;
  return branch;
}

Value merge(const Branch& main, const Branch& shortcut) {
  op::Conv conv = *main.conv.as<op::Conv>();
  conv.shortcut_strides = shortcut.window().strides;
  const std::vector inputs{main.conv.input(0), main.conv.input(1), shortcut.conv.input(0), shortcut.conv.input(1)};
  const Value sum = main.conv.builder->add(std::move(conv), inputs, {main.conv.type()})[0];
  if (main.bias && shortcut.bias) return sum + folded(*main.bias + *shortcut.bias);
  const std::optional<Value> bias = main.bias ? main.bias : shortcut.bias;
  return bias ? sum + *bias : sum;
}

Replacement merge_shortcut(Value sum, const Sweep& sweep, const Accept& accept) {
  if (!is_map(sum, Fn::add)) return std::nullopt;
  const auto first = branch_of(sum.input(0), sum.shape(), sweep), second = branch_of(sum.input(1), sum.shape(), sweep);
  if (!first || !second) return std::nullopt;
  std::array pair{*first, *second};
  if (first->is_pointwise() && first->is_strided()) std::swap(pair[0], pair[1]);
  for (int attempt = 0; attempt < 2; ++attempt, std::swap(pair[0], pair[1])) {
    const auto& [main, shortcut] = pair;
    if (shortcut.is_pointwise() && accept(sum.builder->graph(), main.conv.node(), shortcut.conv.node())) {
      return merge(main, shortcut);
    }
  }
  return std::nullopt;
}

}  // namespace
}  // namespace passes

Graph merge_shortcuts(Graph graph, const passes::Accept& accept) {
  const auto rule = [&](Value sum, const passes::Sweep& sweep) { return passes::merge_shortcut(sum, sweep, accept); };
  return passes::at_every_level(std::move(graph),
                                [&](Graph level) { return passes::sweep_for<op::Conv>(std::move(level), {rule}); });
}

}  // namespace ingot
