#pragma once

#include <array>

#include "onnx/rule/node_context.h"

namespace ingot::importer {

/// Decision trees as tables, which every sample walks down in every tree at once.
class Forest {
 public:
  /// These two are numbered as in ONNX's TreeEnsemble.
  enum class Test : std::uint8_t { at_most, below, at_least, above, equal, unequal };
  enum class Aggregate : std::uint8_t { average, sum, min, max };

  struct Branch {
    std::int64_t feature = 0;
    Test test = Test::at_most;
    double threshold = 0;
    std::int64_t if_true = 0, if_false = 0;
    bool missing_is_true = false;
  };

  /// Adds nodes, which are leaves until they are given a branch. Returns the first.
  std::int64_t add_nodes(std::int64_t count);
  void set_branch(std::int64_t node, const Branch& branch);
  void add_weight(std::int64_t leaf, std::int64_t target, double weight) { weights_.push_back({leaf, target, weight}); }
  void add_root(std::int64_t node) { roots_.push_back(checked(node)); }

  /// [samples, targets] in f64, from [samples, features]. A target that no leaf names is 0.
  Value predict(Region& region, Value samples, std::int64_t targets, Aggregate aggregate) const;

 private:
  struct Weight {
    std::int64_t leaf, target;
    double value;
  };
  /// How a feature compares with a threshold. That alone chooses the next node, whatever the test.
  enum Outcome : std::uint8_t { kLess, kEqual, kGreater, kMissing, kOutcomes };

  std::int64_t checked(std::int64_t node) const;
  int depth() const;
  Value leaves_reached(Region& region, Value samples) const;

  Ints roots_, features_, next_;
  std::vector<double> thresholds_;
  std::vector<Weight> weights_;
};

}  // namespace ingot::importer
