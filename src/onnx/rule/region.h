#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <unordered_map>
#include "ir/builder.h"
#include "onnx/rule/ratios.h"

namespace ingot::importer {

/// One graph under construction (the model's, a branch or a loop body), and what can be known of its values before it
/// runs. All its questions together take time linear in the size of the graph.
class Region {
 public:
  /// A nested region may use the values and symbols of those around it.
  explicit Region(Region* outer = nullptr);

  /// The bounds of a size or a condition over all of the build's profiles.
  using Bounds = std::function<Interval(const Expr&)>;
  void set_profiles(Bounds bounds) { whole_->profiles = std::move(bounds); }
  /// A condition's value if the profiles fix it. The graph then requires it.
  std::optional<bool> fixed_by_profiles(const Expr& condition);

  Builder& builder() { return builder_; }
  /// Ends the region.
  Graph finish() { return std::move(graph_); }

  Expr new_symbol(Interval range = {});
  /// Whether `expr` uses a symbol that was made after this region began, and so means nothing outside it.
  bool is_local(const Expr& expr) const;

  /// How often this has been asked of `node` before, anywhere in the model. The nodes of a function that is called
  /// twice have the same names.
  int occurrence(const std::string& node) { return whole_->occurrences[node]++; }

  /// The stand-in here for a value of this region or an outer one.
  Value adopt(Value value);
  /// Makes a value of the next region out an input of this one, unless it is one already.
  Value capture(Value outer);
  /// The outer values behind the last inputs of this region, in order.
  const std::vector<Value>& captures() const { return captures_; }

  /// The value's elements, if they depend on no input and no symbol.
  std::optional<Tensor> constant(Value value);
  /// The same value, as a Constant or Dims if it is a small integer tensor that can be worked out now.
  Value fold(Value value);
  /// The elements of an integer tensor of fixed size. Those that are real data are read when the model runs.
  std::vector<Expr> integers(Value value);
  /// The same value, with a symbol in place of each extent whose formula has grown long. Otherwise each node's would
  /// hold those of all the nodes before it.
  Value with_short_extents(Value value);
  /// Reads a tensor of one element when the model runs.
  Expr bind(Value value, Interval range);

 private:
  /// What all the regions of a model share.
  struct Whole {
    int symbol_count = 0;
    std::map<std::string, int> occurrences;
    Bounds profiles = &Expr::range;
  };

  bool is_constant(int node);
  std::vector<Expr> work_out_integers(Value value, int depth);
  bool is_partly_known(Value value, int depth) const;
  std::optional<std::vector<Expr>> map_integers(Value value, int depth);

  Region* outer_;
  Graph graph_;
  Builder builder_{graph_};
  std::shared_ptr<Whole> whole_;
  int first_symbol_;

  std::vector<Value> captures_;
  std::map<ValueId, Value> stand_ins_;
  std::vector<bool> constant_nodes_;
  std::map<int, std::vector<Tensor>> evaluated_;
  std::map<ValueId, std::vector<Expr>> integers_;
  std::map<ValueId, Expr> bound_;
  std::unordered_map<Expr, Expr, ExprHash> names_;
  Ratios ratios_{*this};
};

}  // namespace ingot::importer
