#include "passes/quantise/shared_codes.h"

#include <algorithm>
#include <numeric>

namespace ingot::passes {
namespace {

class CodingSharer {
 public:
  CodingSharer(const Graph& graph, const std::map<int, Coding>& layers)
      : graph_(graph),
        layers_(layers),
        users_(users_of(graph)),
        passes_on_(users_.size()),
        groups_(users_.size()),
        codings_(users_.size()) {
    std::iota(groups_.begin(), groups_.end(), 0);
  }

  std::vector<std::optional<Coding>> share() && {
    for (int id = static_cast<int>(users_.size()); id-- > 0;) {
      if (may_share(id)) join_readers(id);
    }
    std::vector<std::optional<Coding>> result;
    for (int id = 0; id < std::ssize(users_); ++id) result.push_back(codings_[group_of(id)]);
    return result;
  }

 private:
  bool is_quantised_convolution(int user, int input) const {
    const Node& reader = graph_.nodes[user];
    const auto* conv = std::get_if<op::Conv>(&reader.op);
    return conv && conv->groups == 1 && layers_.contains(user) && reader.inputs[0].node == input;
  }

  /// Codes would pass through views and pools, and a layer that reads codes has its weights rounded too.
  bool leads_to_float_layer(int user) const {
    if (user == kGraphOutput) return false;
    const Op& op = graph_.nodes[user].op;
    if (is_heavy(op)) return !layers_.contains(user);
    return (is_view(op) || is<op::Pool, op::Pad, op::Concat, op::Gather>(op)) &&
           std::ranges::any_of(users_[user], [&](int next) { return leads_to_float_layer(next); });
  }

  /// Some layer must have measured whatever is read of it.
  bool may_share(int id) const {
    const Node& node = graph_.nodes[id];
    if (is<op::Input, op::Constant>(node.op) || node.results.size() != 1 || users_[id].empty()) return false;
    bool is_measured = false;
    for (const int user : users_[id]) {
      if (user == kGraphOutput || leads_to_float_layer(user)) return false;
      if (is_heavy(graph_.nodes[user].op) && !is_quantised_convolution(user, id)) return false;
      is_measured = is_measured || layers_.contains(user);
    }
    return is_measured || std::ranges::all_of(users_[id], [&](int user) { return passes_on_[user]; });
  }

  void join_readers(int id) {
    const Op& op = graph_.nodes[id].op;
    const auto* pool = std::get_if<op::Pool>(&op);
    passes_on_[id] = pool ? pool->mode == op::Pool::Mode::max : is<op::Concat, op::Slice>(op);
    for (const int user : users_[id]) {
      if (layers_.contains(user)) widen(codings_[id], layers_.at(user));
      if (!passes_on_[user] || group_of(user) == id) continue;
      widen(codings_[id], codings_[group_of(user)].value());
      groups_[group_of(user)] = id;
    }
  }

  static void widen(std::optional<Coding>& coding, const Coding& other) {
    coding =
        coding ? Coding{coding->dtype == DType::u8 ? other.dtype : coding->dtype, std::max(coding->range, other.range)}
               : other;
  }

  int group_of(int id) {
    while (groups_[id] != id) id = groups_[id] = groups_[groups_[id]];
    return id;
  }

  const Graph& graph_;
  const std::map<int, Coding>& layers_;
  std::vector<std::vector<int>> users_;
  std::vector<bool> passes_on_;
  std::vector<int> groups_;  ///< A node of the same group, nearer to the one that holds its coding.
  std::vector<std::optional<Coding>> codings_;
};

}  // namespace

std::vector<std::optional<Coding>> shared_codings(const Graph& graph, const std::map<int, Coding>& layers) {
  return CodingSharer(graph, layers).share();
}

}  // namespace ingot::passes
