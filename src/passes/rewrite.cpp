#include "passes/rewrite.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/origins.h"
#include "ir/views.h"

namespace ingot::passes {
namespace {

// These keep the work linear in the size of the graph. Stopping early leaves a graph that is right, if less tidy.
constexpr int kMostSweeps = 12;
constexpr int kMostRewritesOfANode = 16;
constexpr std::size_t kMostAbsorbed = 48;

bool is_source(const Op& op) { return is<op::Input, op::Constant, op::Dims, op::Draws>(op); }

/// Inputs are ports, and control may bind symbols that matter even where its results do not.
bool must_stay(const Node& node) {
  const auto is_dynamic = [](const Type& type) { return !static_extents(type.shape); };
  if (const auto* bind = std::get_if<op::BindDims>(&node.op)) return !static_extents(bind->symbols);
  return is<op::Input>(node.op) || (is<op::If, op::Loop>(node.op) && std::ranges::any_of(node.results, is_dynamic));
}

Graph without_unused(Graph graph) {
  std::vector<bool> live(graph.nodes.size());
  for (const Port& output : graph.outputs) live[output.value.node] = true;
  for (std::size_t id = graph.nodes.size(); id-- > 0;) {
    if (!live[id] && !must_stay(graph.nodes[id])) continue;
    live[id] = true;
    for (const ValueId input : graph.nodes[id].inputs) live[input.node] = true;
  }
  std::vector<int> renumbered(graph.nodes.size());
  int kept = 0;
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    if (!live[id]) continue;
    for (ValueId& input : graph.nodes[id].inputs) input.node = renumbered[input.node];
    if (kept != id) graph.nodes[kept] = std::move(graph.nodes[id]);
    renumbered[id] = kept++;
  }
  graph.nodes.resize(kept);
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) port.value.node = renumbered[port.value.node];
  }
  return graph;
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++uses[input.node];
  }
  for (const Port& output : graph.outputs) ++uses[output.value.node];
  return uses;
}

class Sweeper : Sweep {
 public:
  explicit Sweeper(const Rules& rules) : rules_(rules) {}

  Graph run(const Graph& graph) {
    const std::vector<Value> values = copy(graph, nullptr);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const bool is_input = i < graph.inputs.size();
      const Port& port = is_input ? graph.inputs[i] : graph.outputs[i - graph.inputs.size()];
      (is_input ? result_.inputs : result_.outputs).push_back({port.name, values[i].id});
    }
    // What the rules' own nodes require follows from these.
    result_.checks = std::move(checks_);
    changed_ = changed_ || result_.nodes.size() < graph.nodes.size();
    return without_unused(std::move(result_));
  }

  bool changed() const { return changed_; }

 private:
  /// Gives the values of the graph's inputs and then of its outputs. With `arguments`, it is a branch being inlined.
  std::vector<Value> copy(const Graph& graph, const Value* arguments) {
    checks_.insert(checks_.end(), graph.checks.begin(), graph.checks.end());
    const std::vector<int> uses = count_uses(graph);
    // Every node's results in one list: a block for each would scatter a large graph over the heap.
    std::vector<Value> copies, inputs;
    std::vector<std::size_t> starts;
    const auto copy_of = [&](ValueId value) { return copies[starts[value.node] + value.result]; };
    for (int id = 0; id < std::ssize(graph.nodes); ++id) {
      const Node& node = graph.nodes[id];
      std::vector<Value> results;
      inputs.clear();
      for (const ValueId input : node.inputs) inputs.push_back(copy_of(input));
      builder_.set_origins(node.origins);
      if (const auto* input = std::get_if<op::Input>(&node.op); input && arguments) {
        results = {arguments[input->index]};
      } else if (const Graph* branch = decided_branch(node, inputs)) {
        const std::vector<Value> ports = copy(*branch, inputs.data() + 1);
        results.assign(ports.end() - std::ssize(node.results), ports.end());
        changed_ = true;
      } else {
        results = builder_.add(node.op, inputs, node.results);
        source_ = id;
        if (!arguments && node.results.size() == 1) results[0] = improve(results[0]);
      }
      uses_.resize(result_.nodes.size());
      if (!results.empty()) uses_[results[0].id.node] += uses[id];
      starts.push_back(copies.size());
      copies.insert(copies.end(), results.begin(), results.end());
    }
    std::vector<Value> values;
    for (const auto* ports : {&graph.inputs, &graph.outputs}) {
      for (const Port& port : *ports) values.push_back(copy_of(port.value));
    }
    return values;
  }

  /// The branch that an If must take, if that can stand in its place.
  const Graph* decided_branch(const Node& node, const std::vector<Value>& inputs) const {
    const auto* choice = std::get_if<op::If>(&node.op);
    const auto condition = choice ? builder_.known(inputs[0]) : std::nullopt;
    if (!condition || condition->size() != 1 || !condition->front().constant()) return nullptr;
    const Graph& branch = condition->front() == 0 ? *choice->else_branch : *choice->then_branch;
    const auto type_of = [&](const Port& port) { return branch.type(port.value); };
    const bool fits = std::ranges::equal(branch.outputs, node.results, {}, type_of) &&
                      std::ranges::equal(branch.inputs, std::span(inputs).subspan(1), {}, type_of, &Value::type);
    return fits ? &branch : nullptr;
  }

  Value improve(Value value) {
    for (int count = 0; count < kMostRewritesOfANode; ++count) {
      const Replacement better = first_replacement(value);
      if (!better) break;
      value = *better;
      changed_ = true;
      if (uses(value) > 0) break;  // It has had its turn.
    }
    return value;
  }

  Replacement first_replacement(Value value) {
    for (const Rule& rule : rules_) {
      const auto first_new = static_cast<int>(result_.nodes.size());
      const Replacement better = rule(value, *this);
      if (!better || *better == value || better->type() != value.type()) continue;
      hand_over_origins(value.id.node, first_new);
      return better;
    }
    return std::nullopt;
  }

  /// The nodes between `replaced` and what the new nodes read are credited to the new node that does the most work.
  void hand_over_origins(int replaced, int first_new) {
    std::set<int> read, absorbed;
    Node* heir = nullptr;
    const auto weight = [](const Node& node) { return is_heavy(node.op) ? 2 : is_view(node.op) ? 0 : 1; };
    for (int id = first_new; id < std::ssize(result_.nodes); ++id) {
      Node& node = result_.nodes[id];
      for (const ValueId input : node.inputs) note_read(input.node, read);
      if (!is_source(node.op) && (!heir || weight(node) > weight(*heir))) heir = &node;
    }
    if (!heir) return;
    for (std::vector pending{replaced}; !pending.empty() && absorbed.size() < kMostAbsorbed;) {
      const int id = pending.back();
      pending.pop_back();
      const Node& node = result_.nodes[id];
      if (read.contains(id) || (id != replaced && id < std::ssize(uses_) && uses_[id] > kMostUsesWithinAPattern))
        continue;
      if (!absorbed.insert(id).second) continue;
      for (const ValueId input : node.inputs) pending.push_back(input.node);
    }
    std::vector<std::string> origins;
    for (const int id : absorbed) merge_origins(origins, result_.nodes[id].origins);
    merge_origins(origins, heir->origins);
    heir->origins = std::move(origins);
  }

  /// A rule may reuse a few Maps that are there already, and so read what they do.
  void note_read(int id, std::set<int>& read) const {
    constexpr int kMostReused = 8;
    for (int depth = 0; read.insert(id).second && depth < kMostReused && is<op::Map>(result_.nodes[id].op); ++depth)
      id = result_.nodes[id].inputs[0].node;
  }

  static constexpr int kMostUsesWithinAPattern = 3;

  const Rules& rules_;
  Graph result_;
  Builder builder_{result_};
  std::vector<Check> checks_;
  bool changed_ = false;
};

}  // namespace

Rule once_for_each_node(Rule rule) {
  return [rule = std::move(rule), last = -1](Value value, const Sweep& sweep) mutable -> Replacement {
    return std::exchange(last, sweep.source()) == sweep.source() ? std::nullopt : rule(value, sweep);
  };
}

Graph sweep(const Graph& graph, const Rules& rules) { return Sweeper(rules).run(graph); }

Graph settle(const Graph& graph, const Rules& rules) {
  Graph result;
  for (int count = 0; count < kMostSweeps; ++count) {
    Sweeper sweeper(rules);
    result = sweeper.run(count == 0 ? graph : result);
    if (!sweeper.changed()) break;
  }
  return result;
}

Graph at_every_level(Graph graph, const std::function<Graph(Graph)>& pass) {
  const auto descend = [&](std::shared_ptr<const Graph>& nested) {
    nested = std::make_shared<const Graph>(at_every_level(*nested, pass));
  };
  for (Node& node : graph.nodes) {
    if (auto* choice = std::get_if<op::If>(&node.op)) {
      descend(choice->then_branch);
      descend(choice->else_branch);
    } else if (auto* loop = std::get_if<op::Loop>(&node.op)) {
      descend(loop->body);
    }
  }
  return pass(without_unused(std::move(graph)));
}

}  // namespace ingot::passes
