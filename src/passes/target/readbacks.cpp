// The host waits for the device once for each BindDims, so those that need nothing from each other become one.
#include <map>

#include "ir/origins.h"
#include "passes/rewrite.h"
#include "passes/target/target.h"

namespace ingot {
namespace {

/// Those that the node gives values, as far as it alone can tell.
std::set<int> symbols_bound_by(const Node& node) {
  if (is<op::BindDims>(node.op)) return symbols_of(node);
  return runs_on_host(node.op) ? symbols_of({op::Reshape{}, {}, node.results}) : std::set<int>();
}

class Merger {
 public:
  explicit Merger(const Graph& graph) : graph_(graph), copies_(graph.nodes.size()) {}

  Graph run() && {
    find_rounds();
    for (int id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (!is<op::BindDims>(graph_.nodes[id].op)) copy(id);
      if (groups_.contains(id)) bind_together(groups_[id]);
    }
    for (const Port& port : graph_.inputs) result_.inputs.push_back({port.name, copy_of(port.value).id});
    for (const Port& port : graph_.outputs) result_.outputs.push_back({port.name, copy_of(port.value).id});
    result_.checks = graph_.checks;
    return std::move(result_);
  }

 private:
  /// A BindDims joins the one before it unless it waits for that, or for any step of the host since.
  void find_rounds() {
    std::map<int, int> binders;  // By symbol.
    std::vector<int> awaited;    // By node: the last step of the host that it needs.
    int open = -1;
    for (const Node& node : graph_.nodes) {
      const auto id = static_cast<int>(awaited.size());
      int last = -1;
      for (const ValueId input : node.inputs) last = std::max(last, awaited[input.node]);
      for (const int symbol : symbols_of(node)) {
        if (is<op::Input>(node.op)) binders[symbol] = -1;
        if (binders.contains(symbol)) last = std::max(last, binders[symbol]);
      }
      const bool binds = is<op::BindDims>(node.op);
      if (binds && (open < 0 || last >= open)) open = id;
      if (binds) groups_[open].push_back(id);
      for (const int symbol : symbols_bound_by(node)) binders.try_emplace(symbol, binds ? open : id);
      awaited.push_back(runs_on_host(node.op) ? id : last);
    }
  }

  void bind_together(const std::vector<int>& group) {
    op::BindDims merged;
    std::vector<Value> sizes;
    std::vector<std::string> origins;
    for (const int id : group) {
      const Node& node = graph_.nodes[id];
      const std::vector<Expr>& symbols = std::get<op::BindDims>(node.op).symbols;
      copy(node.inputs[0].node);
      builder_.set_origins(node.origins);
      sizes.push_back(builder_.reshape(builder_.cast(copy_of(node.inputs[0]), DType::i64), {std::ssize(symbols)}));
      merged.symbols.insert(merged.symbols.end(), symbols.begin(), symbols.end());
      merge_origins(origins, node.origins);
    }
    builder_.set_origins(origins);
    builder_.add(merged, {sizes.size() == 1 ? sizes[0] : builder_.concat(sizes, 0)}, {});
  }

  /// After whatever it needs that is not there yet.
  void copy(int wanted) {
    for (std::vector pending{wanted}; !pending.empty();) {
      const int id = pending.back();
      const Node& node = graph_.nodes[id];
      std::vector<Value> inputs;
      for (const ValueId input : node.inputs) {
        copies_[input.node].empty() ? pending.push_back(input.node) : inputs.push_back(copy_of(input));
      }
      if (inputs.size() < node.inputs.size()) continue;
      builder_.set_origins(node.origins);
      if (copies_[id].empty()) copies_[id] = builder_.add(node.op, inputs, node.results);
      pending.pop_back();
    }
  }

  Value copy_of(ValueId value) const { return copies_[value.node][value.result]; }

  const Graph& graph_;
  Graph result_;
  Builder builder_{result_};
  std::vector<std::vector<Value>> copies_;
  std::map<int, std::vector<int>> groups_;  ///< Of BindDims, by the first.
};

Graph merge_level(Graph graph) {
  const auto binds = [](const Node& node) { return is<op::BindDims>(node.op); };
  return std::ranges::count_if(graph.nodes, binds) < 2 ? std::move(graph) : Merger(graph).run();
}

}  // namespace

Graph merge_readbacks(Graph graph) { return passes::at_every_level(std::move(graph), merge_level); }

}  // namespace ingot
