#include "passes/target/live_rows.h"

#include <algorithm>

#include "lower/lower.h"

namespace ingot::passes {
namespace {

using Exit = LiveRows::Exit;

/// The node's meaning, if that is one store which data does not steer.
std::optional<Nest> plain_nest_of(const Graph& graph, const Node& node) {
  const auto* custom = std::get_if<op::Custom>(&node.op);
  const bool has_nest =
      custom != nullptr
          ? !custom->updates
          : is_view(node.op) ||
                is<op::Map, op::Concat, op::Pad, op::Reduce, op::Softmax, op::Norm, op::Moments, op::MatMul>(node.op);
  if (!has_nest || node.results.size() != 1) return std::nullopt;
  std::vector<Type> inputs;
  for (const ValueId input : node.inputs) inputs.push_back(graph.type(input));
  Nest nest = lower(node.op, inputs, node.results);
  const auto count = [&](Opcode opcode) { return std::ranges::count(nest.code, opcode, &Instruction::opcode); };
  if (count(Opcode::store) != 1 || count(Opcode::reload) + count(Opcode::as_index) > 0) return std::nullopt;
  return nest;
}

/// The Nest's variable that is this coordinate of its store, and that says nothing else about where it stores.
std::optional<Expr> variable_along(const Nest& nest, std::int64_t axis) {
  const Instruction& store = *std::ranges::find(nest.code, Opcode::store, &Instruction::opcode);
  const Expr& variable = store.at[axis];
  if (std::ranges::count(nest.axes, variable) == 0 || store.guard.uses(variable)) return std::nullopt;
  const auto uses = std::ranges::count_if(store.at, [&](const Expr& each) { return each.uses(variable); });
  return uses == 1 ? std::optional(variable) : std::nullopt;
}

class LiveRowFinder {
 public:
  explicit LiveRowFinder(const Graph& graph) : graph_(graph), demands_(graph.nodes.size()) {
    for (const Node& node : graph.nodes) {
      is_late_.push_back(is_heavy(node.op) || is<op::Norm>(node.op) ||
                         std::ranges::any_of(node.inputs, [&](ValueId input) { return is_late_[input.node]; }));
    }
  }

  std::optional<LiveRows> find() && {
    const auto first = std::ranges::find_if(graph_.nodes, [&](const Node& node) { return masks_keys(node); });
    if (first == graph_.nodes.end()) return std::nullopt;
    found_.batch = shape(*first, 1)[0];
    found_.length = shape(*first, 1)[2];
    for (const Port& output : graph_.outputs) demand(output.value, {});
    for (int id = static_cast<int>(graph_.nodes.size()); id-- > 0;) visit(id);
    std::erase_if(found_.exits, [&](const Exit& exit) {
      return !found_.members.contains(graph_.nodes[exit.node].inputs[exit.slot].node);
    });
    return std::move(found_);
  }

 private:
  const Shape& shape(const Node& node, int slot) const { return graph_.type(node.inputs[slot]).shape; }

  /// Notes that a reader needs only the live rows along these axes or, if there are none, all of the value.
  void demand(ValueId value, const Ints& axes) {
    std::optional<Ints>& known = demands_[value.node];
    known = known.value_or(axes) == axes ? axes : Ints();
  }

  void visit(int id) {
    const Node& node = graph_.nodes[id];
    const Ints axes = demands_[id].value_or(Ints());
    const auto input_axes = is_late_[id] && !axes.empty() ? trace_rows(node, axes) : std::nullopt;
    if (input_axes) found_.members[id] = {axes, *input_axes};
    for (int slot = 0; slot < std::ssize(node.inputs); ++slot) {
      const std::optional<Exit> exit = input_axes || !is_late_[id] ? std::nullopt : exit_at(id, slot);
      if (exit) found_.exits.push_back(*exit);
      const Ints read = exit ? exit->axes : input_axes ? (*input_axes)[slot] : Ints();
      const bool is_stretched = is<op::Map>(node.op) && shape(node, slot).size() != node.results[0].shape.size();
      demand(node.inputs[slot], !is_stretched && holds_rows(shape(node, slot), read) ? read : Ints());
    }
  }

  bool holds_rows(const Shape& shape, const Ints& axes) const {
    if (axes.size() == 1) return shape[axes[0]] == found_.batch * found_.length;
    return axes.size() == 2 && shape[axes[0]] == found_.batch && shape[axes[1]] == found_.length;
  }

  /// Where the rows lie in each input, if the node can be a member.
  std::optional<std::vector<Ints>> trace_rows(const Node& node, const Ints& axes) const {
    if (is<op::Attention>(node.op)) {
      const bool fits = axes == Ints{0, 2} && attends_to_rows(node) && holds_rows(shape(node, 0), axes);
      return fits ? std::optional(std::vector<Ints>{axes, axes, axes, {}}) : std::nullopt;
    }
    if (!is<op::Map>(node.op)) return trace_through_nest(node, axes);
    std::vector<Ints> input_axes;
    for (const ValueId input : node.inputs)
      input_axes.push_back(spans_any(graph_.type(input).shape, node.results[0].shape.size(), axes) ? axes : Ints());
    return input_axes;
  }

  std::optional<std::vector<Ints>> trace_through_nest(const Node& node, const Ints& axes) const {
    const std::optional<Nest> nest = plain_nest_of(graph_, node);
    Coords variables;
    for (const std::int64_t axis : axes) {
      const std::optional<Expr> variable = nest ? variable_along(*nest, axis) : std::nullopt;
      if (!variable) return std::nullopt;
      variables.push_back(*variable);
    }
    const Expr sequence = Expr::variable(kFirstDataVariable, found_.batch);
    const Expr token = Expr::variable(kFirstDataVariable + 1, found_.length);
    const Coords apart{sequence, token}, merged{sequence * found_.length + token};
    const auto placed = [&](const Expr& expr) { return expr.substitute(variables, axes.size() == 2 ? apart : merged); };
    const auto follows_rows = [&](const Expr& expr) { return placed(expr).uses(sequence) || placed(expr).uses(token); };

    std::map<int, Ints> by_slot;
    for (const Instruction& step : nest->code) {
      if (step.opcode == Opcode::store) continue;
      if (follows_rows(step.guard)) return std::nullopt;
      Ints own;
      Coords at;
      for (std::int64_t axis = 0; axis < std::ssize(step.at); ++axis) {
        if (!follows_rows(step.at[axis])) continue;
        const bool leads = placed(step.at[axis]) == sequence;
        own.insert(leads ? own.begin() : own.end(), axis);
        at.insert(leads ? at.begin() : at.end(), placed(step.at[axis]));
      }
      const bool loads = step.opcode == Opcode::load;
      if (!own.empty() && !(loads && (at == apart || at == merged) && holds_rows(shape(node, step.slot), own)))
        return std::nullopt;
      if (loads && by_slot.try_emplace(step.slot, own).first->second != own) return std::nullopt;
    }
    std::vector<Ints> input_axes(node.inputs.size());
    for (const auto& [slot, own] : by_slot) input_axes[slot] = own;
    return input_axes;
  }

  std::optional<Exit> exit_at(int id, int slot) const {
    const Node& node = graph_.nodes[id];
    if (is<op::Attention>(node.op) && (slot == 1 || slot == 2) && attends_to_rows(node))
      return Exit{Exit::Kind::keys, id, slot, {0, 2}};
    if (is<op::Slice>(node.op)) return sliced_token(id);
    const auto* map = std::get_if<op::Map>(&node.op);
    if (map != nullptr && map->fn == Fn::multiply) return masked({Exit::Kind::weighed, id, slot, {}, 1 - slot});
    if (map != nullptr && map->fn == Fn::select && slot > 0)
      return masked({slot == 1 ? Exit::Kind::weighed : Exit::Kind::spared, id, slot});
    return std::nullopt;
  }

  std::optional<Exit> sliced_token(int id) const {
    const Shape &from = shape(graph_.nodes[id], 0), &to = graph_.nodes[id].results[0].shape;
    for (std::int64_t token = 1; token < std::ssize(from); ++token) {
      if (to[token] == 1 && holds_rows(from, {0, token})) return Exit{Exit::Kind::token, id, 0, {0, token}};
    }
    return std::nullopt;
  }

  /// The exit with its axes, if its mask has one number for each row.
  std::optional<Exit> masked(Exit exit) const {
    const Node& node = graph_.nodes[exit.node];
    const Shape& mask = shape(node, exit.mask);
    if (is_late_[node.inputs[exit.mask].node] || mask.size() != shape(node, exit.slot).size() ||
        mask.size() != node.results[0].shape.size())
      return std::nullopt;
    for (std::int64_t axis = 0; axis < std::ssize(mask); ++axis) {
      if (may_vary(node.inputs[exit.mask], axis)) exit.axes.push_back(axis);
    }
    return exit.axes.size() == 2 && holds_rows(mask, exit.axes) ? std::optional(exit) : std::nullopt;
  }

  bool masks_keys(const Node& node) const {
    if (!is<op::Attention>(node.op) || node.inputs.size() != 4) return false;
    const ValueId bias = node.inputs[3];
    const Shape &own = shape(node, 3), &keys = shape(node, 1);
    return is_float(graph_.type(bias).dtype) && !is_late_[bias.node] && own[0] == keys[0] && own[3] == keys[2] &&
           !may_vary(bias, 1) && !may_vary(bias, 2);
  }

  bool attends_to_rows(const Node& node) const {
    return masks_keys(node) && holds_rows(shape(node, 1), {0, 2}) && holds_rows(shape(node, 2), {0, 2});
  }

  bool may_vary(ValueId value, std::int64_t axis, int depth = 0) const {
    constexpr int kDeepest = 24;
    if (graph_.type(value).shape[axis] == 1) return false;
    const auto [known, is_new] = varies_.try_emplace({value, axis}, true);
    if (!is_new || depth == kDeepest) return known->second;
    const Node& node = graph_.producer(value);
    const std::optional<Nest> nest = plain_nest_of(graph_, node);
    const std::optional<Expr> variable = nest ? variable_along(*nest, axis) : std::nullopt;
    if (!variable) return true;
    return known->second = std::ranges::any_of(nest->code, [&](const Instruction& step) {
             for (std::int64_t own = 0; own < std::ssize(step.at) && step.opcode != Opcode::store; ++own) {
               if (step.at[own].uses(*variable) &&
                   (step.opcode != Opcode::load || may_vary(node.inputs[step.slot], own, depth + 1)))
                 return true;
             }
             return step.guard.uses(*variable);
           });
  }

  const Graph& graph_;
  /// By node: whether it is, or follows, a layer. Only those may be members, and masks may not be.
  std::vector<bool> is_late_;
  std::vector<std::optional<Ints>> demands_;
  mutable std::map<std::pair<ValueId, std::int64_t>, bool> varies_;
  LiveRows found_;
};

}  // namespace

std::optional<LiveRows> find_live_rows(const Graph& graph) { return LiveRowFinder(graph).find(); }

bool spans_any(const Shape& input, std::size_t rank, const Ints& axes) {
  return std::ranges::any_of(axes, [&](std::int64_t axis) {
    const std::int64_t own = axis + std::ssize(input) - static_cast<std::int64_t>(rank);
    return own >= 0 && input[own] != 1;
  });
}

}  // namespace ingot::passes
