#include "passes/constants.h"
#include "passes/match.h"
#include "passes/target/target.h"

namespace ingot {

Graph pack_products(Graph graph, const std::function<bool(const Graph&, const Node&, const op::Coding&)>& accept) {
  const auto multiply_packed = [&](Value product, const passes::Sweep& /*sweep*/) -> passes::Replacement {
    const auto* unpack = product.as<op::MatMul>() ? product.input(1).as<op::Unpack>() : nullptr;
    if (unpack == nullptr || !product.input(0).dim(-1).constant()) return std::nullopt;
    const op::Coding coding = unpack->coding;
    std::vector<Value> inputs = passes::inputs_of(product.input(1));
    const auto is_constant = [](Value input) { return passes::is_constant(input); };
    if (!std::ranges::all_of(inputs, is_constant) || ingot::product(product.input(1).shape()) == 0 ||
        !accept(product.builder->graph(), product.node(), coding)) {
      return std::nullopt;
    }
    for (Value& input : inputs) input = passes::folded(input);
    inputs.insert(inputs.begin(), product.input(0));
    return product.builder->add(op::PackedProduct{coding}, inputs, {product.type()})[0];
  };
  return passes::at_every_level(std::move(graph), [&](Graph level) {
    return passes::sweep_for<op::Unpack>(std::move(level), {multiply_packed});
  });
}

}  // namespace ingot
