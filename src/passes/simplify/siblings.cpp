// One wide product keeps a device busier than several narrow ones, as with the queries, keys and values of attention.
#include <algorithm>
#include <map>

#include "ir/origins.h"
#include "ir/text.h"
#include "passes/constants.h"
#include "passes/match.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

/// Each sibling's columns start at a multiple of this, so that kernels can read them in place with aligned loads.
constexpr std::int64_t kColumnAlignment = 8;

/// Nodes of the graph that is being rewritten.
struct Sibling {
  int product;
  int last;  ///< The Add of its bias, or else the product.
  std::int64_t start, width;
};

struct Family {
  std::vector<Sibling> members;
  std::optional<Value> merged;

  std::int64_t width() const { return members.empty() ? 0 : members.back().start + members.back().width; }
};

/// The value that siblings multiply, and how their weights are stored.
using Kinship = std::pair<ValueId, std::string>;

class SiblingMerger {
 public:
  explicit SiblingMerger(const Graph& graph) : graph_(graph), users_(users_of(graph)) {
    for (int id = 0; id < std::ssize(graph.nodes); ++id) {
      const auto width = mergeable_width(graph.nodes[id]);
      if (!width) continue;
      const int last = with_bias(id);
      if (has_own_epilogue(last)) continue;
      const Kinship kinship{graph.nodes[id].inputs[0], form_of(graph.producer(graph.nodes[id].inputs[1]))};
      Family& family = families_[kinship];
      places_[last] = {kinship, family.members.size()};
      family.members.push_back({id, last, family.width(), *width});
    }
  }

  Replacement operator()(Value value, const Sweep& sweep) {
    const auto place = places_.extract(sweep.source());
    if (!place) return std::nullopt;
    Family& family = families_[place.mapped().first];
    const Sibling& sibling = family.members[place.mapped().second];
    if (family.members.size() < 2) return std::nullopt;
    if (!family.merged)
      family.merged = merge(family, (sibling.last == sibling.product ? value : value.input(0)).input(0));
    return value.builder->slice(*family.merged, value.rank() - 1, sibling.start, sibling.width);
  }

 private:
  std::string form_of(const Node& weights) const {
    if (!is<op::Unpack>(weights.op)) return {};
    std::string form = text(weights.op);
    for (const ValueId input : weights.inputs) form += name_of(graph_.type(input).dtype);
    return form;
  }

  /// Weights that something else reads would be stored twice.
  std::optional<std::int64_t> mergeable_width(const Node& node) const {
    const auto* product_op = std::get_if<op::MatMul>(&node.op);
    if (!product_op) return std::nullopt;
    const Node& maker = graph_.producer(node.inputs[1]);
    const bool is_packed = is<op::Unpack>(maker.op) && users_[maker.inputs[0].node].size() == 1 &&
                           std::ranges::all_of(maker.inputs, [&](ValueId input) { return is_constant(graph_, input); });
    if (!is_packed && !is_constant(graph_, node.inputs[1])) return std::nullopt;
    const auto& [dtype, shape] = graph_.type(node.inputs[1]);
    if (is_quantised(dtype)) return std::nullopt;
    if (shape.size() != 2 || shape[1].offset() % kColumnAlignment != 0 || product(shape) == 0) return std::nullopt;
    for (ValueId weights = node.inputs[1]; users_[weights.node].size() == 1;
         weights = graph_.producer(weights).inputs[0]) {
      if (is<op::Constant, op::Unpack>(graph_.producer(weights).op)) return shape[1].offset();
      if (!is<op::Transpose, op::Reshape>(graph_.producer(weights).op)) break;
    }
    return std::nullopt;
  }

  /// The one node that reads `id`, if that is a Map.
  const Node* only_map_after(int id) const {
    const std::vector<int>& users = users_[id];
    if (users.size() != 1 || users[0] == kGraphOutput) return nullptr;
    return is<op::Map>(graph_.nodes[users[0]].op) ? &graph_.nodes[users[0]] : nullptr;
  }

  int with_bias(int id) const {
    const Node* next = only_map_after(id);
    if (!next || std::get<op::Map>(next->op).fn != Fn::add || !is_constant(graph_, next->inputs[1])) return id;
    const Shape &bias = graph_.type(next->inputs[1]).shape, &shape = graph_.nodes[id].results[0].shape;
    const bool is_row = !bias.empty() && bias.back() == shape.back() && product(bias) == shape.back();
    return is_row && next->results[0].shape == shape ? users_[id][0] : id;
  }

  /// Maps fuse into a product, but not into a slice of one, and an output would have to be copied out of it.
  bool has_own_epilogue(int id) const {
    return std::ranges::any_of(users_[id], [&](int user) {
      return user == kGraphOutput || is<op::Map>(graph_.nodes[user].op) || leads_to_codes(user);
    });
  }

  /// Rounding to codes will move back through these views, into the epilogue.
  bool leads_to_codes(int id) const {
    constexpr int kLongestWay = 8;
    for (int step = 0; step < kLongestWay && id != kGraphOutput && users_[id].size() == 1; ++step, id = users_[id][0]) {
      const Op& op = graph_.nodes[id].op;
      if (!is<op::Reshape, op::Transpose, op::Map>(op)) break;
      if (is<op::Map>(op) && std::get<op::Map>(op).fn == Fn::saturate) return true;
    }
    return false;
  }

  Value merged_weights(const Family& family, Builder& builder) const {
    const auto weights_of = [&](const Sibling& sibling) { return graph_.nodes[sibling.product].inputs[1]; };
    const auto joined = [&](int axis, const auto& piece_of) {
      std::vector<Value> pieces;
      for (const Sibling& sibling : family.members)
        pieces.push_back(builder.constant(contents(graph_, piece_of(sibling))));
      return folded(builder.concat(pieces, axis));
    };
    const Node& first = graph_.producer(weights_of(family.members[0]));
    if (!is<op::Unpack>(first.op)) return joined(1, weights_of);
    std::vector<Value> stored;
    for (std::size_t i = 0; i < first.inputs.size(); ++i)
      stored.push_back(
          joined(0, [&](const Sibling& sibling) { return graph_.producer(weights_of(sibling)).inputs[i]; }));
    return builder.add(first.op, stored, {{first.results[0].dtype, {first.results[0].shape[0], family.width()}}})[0];
  }

  Value merge(const Family& family, Value x) const {
    Builder& builder = *x.builder;
    std::vector<Value> biases;
    std::vector<std::string> origins;
    bool has_bias = false;
    for (const Sibling& sibling : family.members) {
      const Node &product = graph_.nodes[sibling.product], &last = graph_.nodes[sibling.last];
      const Value bias =
          &last == &product ? builder.scalar(x.dtype(), 0) : builder.constant(contents(graph_, last.inputs[1]));
      biases.push_back(&last == &product ? stretched(bias, {sibling.width}) : reshaped(bias, {sibling.width}));
      has_bias = has_bias || &last != &product;
      merge_origins(origins, product.origins);
      merge_origins(origins, last.origins);
    }
    builder.set_origins(std::move(origins));
    const Value product = builder.matmul(x, merged_weights(family, builder));
    const Value merged = has_bias ? product + folded(builder.concat(biases, 0)) : product;
    builder.set_origins({});
    return merged;
  }

  const Graph& graph_;
  std::vector<std::vector<int>> users_;
  std::map<Kinship, Family> families_;
  std::map<int, std::pair<Kinship, std::size_t>> places_;  ///< Of the siblings still to come, by their last nodes.
};

}  // namespace

Graph merge_siblings(const Graph& graph) { return sweep(graph, {SiblingMerger(graph)}); }

}  // namespace ingot::passes
