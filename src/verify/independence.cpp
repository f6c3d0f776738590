// Follows the batch through a graph. Most operations are judged by their Nests, so they need no rule here.
#include "verify/independence.h"

#include <algorithm>

#include "ingot/error.h"
#include "lower/lower.h"
#include "verify/known_integers.h"
#include "verify/row_places.h"

namespace ingot {
namespace independence {
namespace {

/// A tensor that has only a formula, such as the rows' numbers, is harmless while it only finds each row's own data.
struct Fact {
  Proved rows;
  Formula formula;
};

/// Nothing once the proof has failed.
using AllRows = std::optional<std::vector<Rows>>;

bool all_shared(std::span<const Rows> rows) { return std::ranges::all_of(rows, &Rows::is_shared); }

AllRows all_proved(std::span<const Fact> facts) {
  std::vector<Rows> rows;
  for (const Fact& fact : facts) {
    if (!fact.rows) return std::nullopt;
    rows.push_back(*fact.rows);
  }
  return rows;
}

class GraphProof {
 public:
  GraphProof(const Graph& graph, Expr batch) : graph_(graph), batch_(std::move(batch)) {}

  AllRows outputs(std::span<const Rows> inputs) {
    for (const Node& node : graph_.nodes) {
      if (!add_facts(node, inputs)) return std::nullopt;
    }
    std::vector<Fact> facts;
    for (const Port& output : graph_.outputs) facts.push_back(fact(output.value));
    return all_proved(facts);
  }

 private:
  const Fact& fact(ValueId value) const { return facts_[value.node][value.result]; }
  const Shape& input_shape(const Node& node, std::size_t slot) const { return graph_.type(node.inputs[slot]).shape; }

  bool add_facts(const Node& node, std::span<const Rows> graph_inputs) {
    std::vector<Fact> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(fact(input));
    Formula formula;
    AllRows rows;
    if (const auto* input = std::get_if<op::Input>(&node.op)) {
      rows = {graph_inputs[input->index]};
    } else if (const auto* constant = std::get_if<op::Constant>(&node.op)) {
      rows = {Rows{}};
      formula = formula_of(constant->value);
    } else if (is_view(node.op) || is<op::Dims, op::Map, op::Reduce, op::Concat, op::Pad, op::Gather, op::Pool,
                                      op::Softmax, op::Norm, op::Custom, op::Unpack, op::MatMul, op::Conv>(node.op)) {
      const Nest nest = nest_of(node, inputs);
      rows = is<op::Reshape>(node.op) ? after_reshape(node, inputs[0].rows) : after_nest(node, nest, inputs);
      if (node.results.size() == 1) formula = formula_of(nest, node.results[0]);
    } else if (const AllRows proved = all_proved(inputs)) {
      rows = after_other(node, *proved);
    }

    // A size that is bound while the model runs could be the batch in disguise, and then does not fit.
    const auto fits = [&](const Rows& each, const Type& type) {
      return rows_in(type.shape, batch_, each.outer) == each;
    };
    if (rows && !std::ranges::equal(*rows, node.results, fits)) rows.reset();
    std::vector<Fact>& results = facts_.emplace_back();
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      results.push_back({rows ? Proved((*rows)[i]) : std::nullopt, formula});
    }
    return rows || formula;
  }

  Nest nest_of(const Node& node, std::span<const Fact> inputs) const {
    std::vector<Type> types;
    std::vector<Formula> formulas;
    for (const ValueId input : node.inputs) types.push_back(graph_.type(input));
    for (const Fact& input : inputs) formulas.push_back(input.formula);
    return with_known_integers(lower(node.op, types, node.results), formulas);
  }

  AllRows after_nest(const Node& node, const Nest& nest, std::span<const Fact> inputs) const {
    std::vector<Proved> proved;
    for (const Fact& input : inputs) proved.push_back(input.rows);
    AllRows rows = rows_after(nest, proved, node.results, batch_);
    const auto* custom = std::get_if<op::Custom>(&node.op);
    return rows && custom && custom->updates && proved[0] != rows->front() ? std::nullopt : rows;
  }

  /// A reshape keeps the rows apart if, in row-major order, the axes before the batch hold as many elements as they
  /// did.
  AllRows after_reshape(const Node& node, const Proved& from) const {
    if (!from) return std::nullopt;
    if (from->is_shared()) return std::vector{*from};
    const Shape& shape = node.results[0].shape;
    const Proved found = rows_in(shape, batch_, 1);
    if (!found || found->is_shared()) return std::nullopt;
    const Expr before = product(std::span(input_shape(node, 0)).first(from->axis)) * from->outer;
    const std::optional<Expr> outer = exact_quotient(before, product(std::span(shape).first(found->axis)));
    const Proved to = outer ? rows_in(shape, batch_, *outer) : std::nullopt;
    return to ? AllRows({*to}) : std::nullopt;
  }

  /// Plugins, and any kind that is not named here, may do anything.
  AllRows after_other(const Node& node, const std::vector<Rows>& inputs) const {
    if (const auto* branches = std::get_if<op::If>(&node.op)) return after_if(*branches, inputs);
    if (const auto* loop = std::get_if<op::Loop>(&node.op)) return after_loop(*loop, inputs, node.results);
    if (!is_algorithm(node.op) && !is<op::Attention, op::BindDims>(node.op)) return std::nullopt;
    if (all_shared(inputs)) return std::vector<Rows>(node.results.size());
    if (is<op::Recurrent>(node.op)) return after_recurrent(inputs);

    const Rows& rows = inputs[0];
    const auto* sort = std::get_if<op::Sort>(&node.op);
    const bool is_parallel = sort                         ? rows.axis != sort->axis
                             : is<op::Scan>(node.op)      ? rows.axis != 1
                             : is<op::Attention>(node.op) ? rows.axis <= 1
                                                          : is<op::Detect, op::Fourier>(node.op) && rows.axis == 0;
    if (rows.is_shared() || !is_parallel) return std::nullopt;
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
      const bool is_broadcast = inputs[slot].is_shared() && input_shape(node, slot)[rows.axis] == 1;
      if (inputs[slot] != rows && !is_broadcast) return std::nullopt;
    }
    return std::vector{rows};
  }

  static AllRows after_recurrent(const std::vector<Rows>& inputs) {
    const auto along = [&](int axis) { return Rows{axis, inputs[0].outer, inputs[0].inner}; };
    const std::array wanted{along(1), Rows(), Rows(), along(2), along(0)};
    return std::equal(inputs.begin(), inputs.end(), wanted.begin()) ? AllRows({along(1), along(2)}) : std::nullopt;
  }

  AllRows after_if(const op::If& branches, std::span<const Rows> inputs) const {
    if (!inputs[0].is_shared()) return std::nullopt;
    AllRows rows = GraphProof(*branches.then_branch, batch_).outputs(inputs.subspan(1));
    return rows == GraphProof(*branches.else_branch, batch_).outputs(inputs.subspan(1)) ? rows : std::nullopt;
  }

  /// By induction: a trip must hand on its condition and carried values as it took them.
  AllRows after_loop(const op::Loop& loop, std::span<const Rows> inputs, std::span<const Type> results) const {
    if (!all_shared(inputs.first(2))) return std::nullopt;
    AllRows rows = GraphProof(*loop.body, batch_).outputs(inputs);
    const std::span<const Rows> state = inputs.subspan(1, 1 + loop.carried);
    if (!rows || !std::equal(state.begin(), state.end(), rows->begin())) return std::nullopt;
    rows->erase(rows->begin());
    for (std::size_t i = loop.carried; i < rows->size(); ++i) {
      Rows& stack = (*rows)[i];
      if (stack.is_shared()) continue;
      if (results[i].shape.size() > loop.body->type(loop.body->outputs[1 + i].value).shape.size()) ++stack.axis;
      if (stack.axis == 0) return std::nullopt;  // The trips' rows are joined end to end.
    }
    return rows;
  }

  const Graph& graph_;
  Expr batch_;
  std::vector<std::vector<Fact>> facts_;  ///< By node and result.
};

bool prove(const Graph& graph) {
  Shape first_axes;
  for (const Port& input : graph.inputs) {
    const Shape& shape = graph.type(input.value).shape;
    if (shape.empty() || shape[0].constant()) return false;
    first_axes.push_back(shape[0]);
  }
  if (first_axes.empty() || graph.outputs.empty()) return false;
  const Expr batch = Expr::symbol(first_axes[0].atom()->id, {.min = 1});
  const Shape batches(first_axes.size(), batch);
  const Graph batched = map_exprs(graph, [&](const Expr& expr) { return expr.substitute(first_axes, batches); });
  const Rows leading{.axis = 0};
  return GraphProof(batched, batch).outputs(std::vector(graph.inputs.size(), leading)) ==
         std::vector(graph.outputs.size(), leading);
}

}  // namespace
}  // namespace independence

bool rows_are_independent(const Graph& graph) {
  try {
    return independence::prove(graph);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    return false;  // An Expr overflowed.
  }
}

}  // namespace ingot
