// Reading the three forms of a tree ensemble.
#include <cmath>
#include <set>

#include "onnx/ops/ml/forest.h"
#include "onnx/ops/ml/scores.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// A list that may be given in doubles instead.
std::vector<double> reals_of(NodeContext& n, const std::string& attribute) {
  return n.numbers(n.has(attribute + "_as_tensor") ? attribute + "_as_tensor" : attribute);
}

template <class... Lists>
void require_one_length(std::size_t length, const Lists&... lists) {
  if (((lists.size() != length) || ...)) invalid("the lists that describe its nodes or leaves differ in length");
}

Ints missing_rules(NodeContext& n, std::size_t count) {
  Ints rules = n.get("nodes_missing_value_tracks_true", Ints{});
  rules.resize(count);
  return rules;
}

/// In the older forms, a node is known by its tree and its number there. The weights' attributes start with `stem`.
Forest read_numbered_forest(NodeContext& n, const std::string& stem) {
  static constexpr std::array<std::string_view, 6> kTests{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                          "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  n.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  const auto trees = n.get<Ints>("nodes_treeids"), numbers = n.get<Ints>("nodes_nodeids"),
             features = n.get<Ints>("nodes_featureids");
  const auto if_true = n.get<Ints>("nodes_truenodeids"), if_false = n.get<Ints>("nodes_falsenodeids"),
             missing = missing_rules(n, trees.size());
  const auto modes = n.get<std::vector<std::string>>("nodes_modes");
  const std::vector<double> thresholds = reals_of(n, "nodes_values"), weights = reals_of(n, stem + "weights");
  const auto leaf_trees = n.get<Ints>(stem + "treeids"), leaves = n.get<Ints>(stem + "nodeids"),
             targets = n.get<Ints>(stem + "ids");
  require_one_length(trees.size(), numbers, features, if_true, if_false, modes, thresholds);
  require_one_length(leaves.size(), leaf_trees, targets, weights);

  Forest forest;
  forest.add_nodes(std::ssize(trees));
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> places;
  std::set<std::int64_t> rooted;
  for (std::int64_t i = 0; i < std::ssize(trees); ++i) {
    places[{trees[i], numbers[i]}] = i;
    if (rooted.insert(trees[i]).second) forest.add_root(i);
  }
  const auto place = [&](std::int64_t tree, std::int64_t number) {
    return places.try_emplace({tree, number}, -1).first->second;
  };
  for (std::int64_t i = 0; i < std::ssize(trees); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* test = std::ranges::find(kTests, modes[i]);
    if (test == kTests.end()) invalid("'{}' is not a mode of a node", modes[i]);
    forest.set_branch(i, {features[i], static_cast<Forest::Test>(test - kTests.begin()), thresholds[i],
                          place(trees[i], if_true[i]), place(trees[i], if_false[i]), missing[i] != 0});
  }
  for (std::size_t i = 0; i < leaves.size(); ++i)
    forest.add_weight(place(leaf_trees[i], leaves[i]), targets[i], weights[i]);
  return forest;
}

Value samples_as_given(NodeContext& n) { return samples_of(n, n.input(0).dtype()); }

Value plus_base(Value scores, const std::vector<double>& base) {
  return cast(base.empty() ? scores : scores + list_constant(*scores.builder, base, DType::f64), DType::f32);
}

Items tree_regressor(NodeContext& n) {
  using enum Forest::Aggregate;
  const std::string_view name = n.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  const Forest::Aggregate aggregate = name == "SUM" ? sum : name == "AVERAGE" ? average : name == "MIN" ? min : max;
  const Value scores =
      read_numbered_forest(n, "target_").predict(n.region, samples_as_given(n), n.positive("n_targets"), aggregate);
  const Transform transform = transform_of(n);
  return {transformed(plus_base(scores, reals_of(n, "base_values")),
                      scores.dim(1) == 1 && transform != Transform::probit ? Transform::none : transform)};
}

/// Two classes may share one score: a probability if no weight is negative, and otherwise a margin.
Items tree_classifier(NodeContext& n) {
  const Value labels = labels_of(n, "classlabels_int64s");
  const Value all = read_numbered_forest(n, "class_")
                        .predict(n.region, samples_as_given(n), std::max<std::int64_t>(labels.dim(0).offset(), 1),
                                 Forest::Aggregate::sum);
  const std::vector<double> base = reals_of(n, "base_values");
  const Transform transform = transform_of(n);
  const auto classes = n.get<Ints>("class_ids");
  if (labels.dim(0) != 2 || classes.empty() || std::ranges::min(classes) != std::ranges::max(classes)) {
    const Value scores = plus_base(all, base);
    return {best_label(labels, scores), transformed(scores, transform)};
  }
  const Value score = plus_base(n.b.slice(all, 1, classes[0], 1), base.empty() ? base : std::vector{base.back()});
  const bool is_share = std::ranges::min(reals_of(n, "class_weights")) >= 0;
  const Value both = n.b.concat({is_share ? -score + 1 : -score, score}, 1);
  return {best_label(labels, both), is_share || transform != Transform::logistic ? both : transformed(both, transform)};
}

/// A test for membership of a set is a chain of tests for equality. `members` loses that set and the NaN after it.
void set_membership(Forest& forest, std::int64_t node, Forest::Branch branch, std::span<const double>& members) {
  const auto count = std::ranges::find_if(members, [](double member) { return std::isnan(member); }) - members.begin();
  if (count == std::ssize(members) || count == 0) invalid("membership_values lacks a set");
  branch.test = Forest::Test::equal;
  for (std::int64_t i = count - 1; i >= 0; --i) {
    const std::int64_t link = i == 0 ? node : forest.add_nodes(1);
    branch.threshold = members[i];
    forest.set_branch(link, branch);
    branch.if_false = link;
  }
  members = members.subspan(count + 1);
}

Items tree_ensemble(NodeContext& n) {
  constexpr double kMembership = 6;
  n.ignore({"nodes_hitrates"});
  const auto features = n.get<Ints>("nodes_featureids"), targets = n.get<Ints>("leaf_targetids");
  const auto if_true = n.get<Ints>("nodes_truenodeids"), true_leaves = n.get<Ints>("nodes_trueleafs");
  const auto if_false = n.get<Ints>("nodes_falsenodeids"), false_leaves = n.get<Ints>("nodes_falseleafs");
  const std::vector<double> modes = n.numbers("nodes_modes"), thresholds = n.numbers("nodes_splits");
  const std::vector<double> weights = n.numbers("leaf_weights"), sets = n.numbers("membership_values");
  const Ints missing = missing_rules(n, features.size());
  require_one_length(features.size(), if_true, true_leaves, if_false, false_leaves, modes, thresholds);
  require_one_length(targets.size(), weights);

  Forest forest;
  forest.add_nodes(std::ssize(features));
  const std::int64_t first_leaf = forest.add_nodes(std::ssize(targets));
  std::span<const double> members = sets;
  for (std::int64_t i = 0; i < std::ssize(features); ++i) {
    if (!(modes[i] >= 0 && modes[i] <= kMembership)) invalid("{} is not a mode of a node", modes[i]);
    const Forest::Branch branch{features[i],
                                static_cast<Forest::Test>(modes[i]),
                                thresholds[i],
                                if_true[i] + (true_leaves[i] != 0 ? first_leaf : 0),
                                if_false[i] + (false_leaves[i] != 0 ? first_leaf : 0),
                                missing[i] != 0};
    modes[i] == kMembership ? set_membership(forest, i, branch, members) : forest.set_branch(i, branch);
  }
  for (std::int64_t i = 0; i < std::ssize(targets); ++i) forest.add_weight(first_leaf + i, targets[i], weights[i]);
  for (const std::int64_t root : n.get<Ints>("tree_roots")) forest.add_root(root);
  const auto aggregate =
      static_cast<Forest::Aggregate>(std::clamp<std::int64_t>(n.integer("aggregate_function", 1), 0, 3));
  const auto transform = static_cast<Transform>(std::clamp<std::int64_t>(n.integer("post_transform", 0), 0, 4));
  const Value scores = forest.predict(n.region, samples_as_given(n), n.positive("n_targets"), aggregate);
  return {transformed(cast(scores, n.input(0).dtype()), transform)};
}

}  // namespace

Operators tree_operators() {
  return {
      {"ai.onnx.ml.TreeEnsemble", tree_ensemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", tree_classifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", tree_regressor},
  };
}

}  // namespace ingot::importer
