#include "verify/culprit.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/discrepancy.h"
#include "plan/text.h"

namespace ingot {
namespace {

constexpr double kLargestHalf = 65504;

// Pairs the steps of two runs that end in the same node and have the same shape.
class Comparison {
 public:
  struct Match {
    const TracedStep* wanted = nullptr;
    double error = 0;
  };

  Comparison(const Graph& original, std::span<const TracedStep> wanted) {
    for (const Node& node : original.nodes) {
      for (const std::string& origin : node.origins) order_.emplace(origin, order_.size());
    }
    for (const TracedStep& step : wanted) wanted_.emplace(std::pair(last_node(step), step.shape), &step);
  }

  // One node may take several steps of the same shape, and then the closest is the counterpart.
  Match match(const TracedStep& step) const {
    Match best;
    const auto [first, last] = wanted_.equal_range({last_node(step), step.shape});
    for (auto entry = first; entry != last; ++entry) {
      const TracedStep& wanted = *entry->second;
      Discrepancy discrepancy;
      for (std::size_t i = 0; i < step.samples.size(); ++i) discrepancy.add(wanted.samples[i], step.samples[i]);
      const double error =
          step.non_finite > wanted.non_finite ? std::numeric_limits<double>::infinity() : discrepancy.error();
      if (best.wanted == nullptr || error < best.error) best = {&wanted, error};
    }
    return best;
  }

  // Such as "'relu' (fused with 'conv', 'add')".
  std::string name(const TracedStep& step) const {
    const std::string last = last_node(step);
    std::vector<std::string> others = step.origins;
    std::erase(others, last);
    if (last.empty()) return summary(others);
    return others.empty() ? fmt::format("'{}'", last) : fmt::format("'{}' (fused with {})", last, summary(others));
  }

 private:
  std::string last_node(const TracedStep& step) const {
    const auto position = [&](const std::string& origin) { return order_.contains(origin) ? order_.at(origin) : 0; };
    return step.origins.empty() ? "" : std::ranges::max(step.origins, {}, position);
  }

  std::map<std::string, std::size_t> order_;
  std::multimap<std::pair<std::string, Extents>, const TracedStep*> wanted_;
};

// The magnitude that the step needed FP16 to hold, or zero if that was within its range.
double overflow_of(const TracedStep& step, const Comparison::Match& match) {
  const double needed = step.dtype == DType::f16 && match.wanted != nullptr ? match.wanted->largest : 0;
  const double largest = std::max(needed, step.largest_rounded);
  return largest > kLargestHalf ? largest : 0;
}

class Remedy {
 public:
  Remedy(std::span<const TracedStep> steps, const std::vector<std::string>& before)
      : steps_(steps), nodes_(before.begin(), before.end()), before_(nodes_.size()) {}

  // A reader would only narrow the result again.
  void widen_with_readers(std::size_t step) {
    widen(steps_[step]);
    for (const TracedStep& later : steps_.subspan(step)) {
      if (std::ranges::count(later.producers, step) > 0) widen(later);
    }
  }

  // Where a step is in FP32 already, the harm was done by the nearest before it that is not.
  void widen_upstream(std::size_t step) {
    for (std::set<std::size_t> frontier{step}; !frontier.empty() && !helps();) {
      std::set<std::size_t> earlier;
      for (const std::size_t each : frontier) {
        widen(steps_[each]);
        earlier.insert(steps_[each].producers.begin(), steps_[each].producers.end());
      }
      frontier = std::move(earlier);
    }
  }

  std::vector<std::string> nodes() const {
    return helps() ? std::vector(nodes_.begin(), nodes_.end()) : std::vector<std::string>();
  }

 private:
  void widen(const TracedStep& step) { nodes_.insert(step.origins.begin(), step.origins.end()); }
  bool helps() const { return nodes_.size() > before_; }

  std::span<const TracedStep> steps_;
  std::set<std::string> nodes_;
  std::size_t before_;
};

}  // namespace

Finding find_culprit(const Graph& original, std::span<const TracedStep> wanted, std::span<const TracedStep> got,
                     double tolerance, const std::vector<std::string>& fp32_nodes) {
  // Real data can magnify rounding errors more than the tuner's does.
  constexpr double kLeeway = 4;
  const Comparison comparison(original, wanted);
  Remedy remedy(got, fp32_nodes);
  for (std::size_t i = 0; i < got.size(); ++i) {
    const TracedStep& step = got[i];
    const Comparison::Match match = comparison.match(step);
    const std::string first = fmt::format("The first node to go wrong is {}", comparison.name(step));
    const bool unmatched_overflow =
        match.wanted == nullptr && step.dtype == DType::f16 && step.non_finite > 0 && step.largest > kLargestHalf / 2;
    if (const double needed = overflow_of(step, match); needed > 0 || unmatched_overflow) {
      remedy.widen_with_readers(i);
      for (std::size_t later = i + 1; later < got.size(); ++later) {
        if (overflow_of(got[later], comparison.match(got[later])) > 0) remedy.widen_with_readers(later);
      }
      remedy.widen_upstream(i);
      const std::string size = needed > 0 ? fmt::format("reach {:.3g}, ", needed) : "are ";
      return {fmt::format("{}: its values {}beyond FP16's largest, {}.", first, size, kLargestHalf), remedy.nodes()};
    }
    if (step.kernel_error > kLeeway * step.kernel_tolerance) {
      return {
          fmt::format("{}: its kernel [{}] is wrong, with a relative error of {:.2g} on the inputs that it was "
                      "given. This is a fault in Ingot: please report it.",
                      first, step.tactic, step.kernel_error)};
    }
    if (match.error > tolerance) {
      remedy.widen_upstream(i);
      return {std::isinf(match.error)
                  ? fmt::format("{}: rounding makes its result non-finite.", first)
                  : fmt::format("{}: rounding gives its result a relative error of {:.2g}.", first, match.error),
              remedy.nodes()};
    }
  }
  return {
      "No step is wrong by itself: the cause is in a Loop, or in a choice such as TopK or NonZero that rounding "
      "has tipped."};
}

Finding blame_simplification(const Graph& original, std::span<const TracedStep> plain,
                             std::span<const TracedStep> simplified, double tolerance) {
  const Comparison comparison(original, plain);
  const auto first = std::ranges::find_if(
      simplified, [&](const TracedStep& step) { return comparison.match(step).error > tolerance; });
  return {
      fmt::format("The result changes when the graph is simplified, even in FP32{}. Unless the model is unstable "
                  "on these inputs, this is a fault in Ingot: please report it.",
                  first == simplified.end() ? "" : ", first at " + comparison.name(*first))};
}

}  // namespace ingot
