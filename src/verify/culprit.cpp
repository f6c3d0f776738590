#include "verify/culprit.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/discrepancy.h"
#include "ir/node_names.h"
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
    for (const TracedStep& step : wanted) {
      if (!step.is_on_host) wanted_.emplace(std::pair(last_node(step), step.shape), &step);
    }
  }

  // One node may take several steps of the same shape, and then the closest is the counterpart.
  Match match(const TracedStep& step) const {
    Match best;
    if (step.is_on_host) return best;
    const auto [first, last] = wanted_.equal_range({last_node(step), step.shape});
    for (auto entry = first; entry != last; ++entry) {
      const TracedStep& wanted = *entry->second;
      Discrepancy discrepancy;
      for (std::size_t i = 0; i < std::min(step.samples.size(), wanted.samples.size()); ++i)
        discrepancy.add(wanted.samples[i], step.samples[i]);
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

// The choices that a step makes, or that reach it with no rounding in between.
std::set<std::string> choices_behind(std::span<const TracedStep> steps, std::size_t last) {
  std::set<std::string> choices;
  for (std::set<std::size_t> pending{last}; !pending.empty();) {
    const std::size_t index = pending.extract(*pending.rbegin()).value();
    const TracedStep& step = steps[index];
    if (step.chooses) choices.insert(step.origins.begin(), step.origins.end());
    if (index == last || !step.rounds) pending.insert(step.producers.begin(), step.producers.end());
  }
  return choices;
}

class Remedy {
 public:
  Remedy(std::span<const TracedStep> steps, const std::vector<std::string>& before)
      : steps_(steps), before_(before.begin(), before.end()), nodes_(before_) {}

  // A reader would only narrow the result again.
  void widen_with_readers(std::size_t step) {
    widen(steps_[step]);
    for (const TracedStep& later : steps_.subspan(step)) {
      if (std::ranges::count(later.producers, step) > 0) widen(later);
    }
  }

  // Where a step is in FP32 already, the harm was done by those before it that are not. Their number is doubled each
  // time, so that a deep model needs few builds.
  void widen_upstream(std::size_t last) {
    const std::size_t enough = 2 * rounding_steps_in(before_);
    std::set<std::size_t> seen{last};
    for (std::set<std::size_t> frontier{last}; !frontier.empty();) {
      if (helps() && (!is_within(steps_[last], before_) || rounding_steps_in(nodes_) >= enough)) return;
      std::set<std::size_t> earlier;
      for (const std::size_t each : frontier) {
        widen(steps_[each]);
        for (const std::size_t producer : steps_[each].producers) {
          if (seen.insert(producer).second) earlier.insert(producer);
        }
      }
      frontier = std::move(earlier);
    }
  }

  // Any rounding at all can tip a close choice, so nothing less is sure to mend it.
  void widen_all_before(const Graph& original, const std::set<std::string>& choices) {
    nodes_.merge(nodes_leading_to(original, choices));
    if (!helps()) nodes_ = before_;
  }

  // A build would give the same results unless some step stops rounding.
  bool helps() const {
    const auto is_new = [&](const std::string& node) { return nodes_.contains(node) && !before_.contains(node); };
    return std::ranges::any_of(
        steps_, [&](const TracedStep& step) { return step.rounds && std::ranges::any_of(step.origins, is_new); });
  }

  std::vector<std::string> nodes() const {
    return helps() ? std::vector(nodes_.begin(), nodes_.end()) : std::vector<std::string>();
  }

 private:
  static bool is_within(const TracedStep& step, const std::set<std::string>& nodes) {
    return std::ranges::all_of(step.origins, [&](const std::string& node) { return nodes.contains(node); });
  }

  std::size_t rounding_steps_in(const std::set<std::string>& nodes) const {
    return std::ranges::count_if(steps_, [&](const TracedStep& step) { return step.rounds && is_within(step, nodes); });
  }

  void widen(const TracedStep& step) { nodes_.insert(step.origins.begin(), step.origins.end()); }

  std::span<const TracedStep> steps_;
  std::set<std::string> before_, nodes_;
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
      remedy.widen_all_before(original, choices_behind(got, i));
      if (remedy.helps()) {
        return {
            fmt::format("{}: it follows a choice, such as TopK or NonMaxSuppression, that rounding has tipped.", first),
            remedy.nodes()};
      }
      remedy.widen_upstream(i);
      return {std::isinf(match.error)
                  ? fmt::format("{}: rounding makes its result non-finite.", first)
                  : fmt::format("{}: rounding gives its result a relative error of {:.2g}.", first, match.error),
              remedy.nodes()};
    }
  }
  std::set<std::string> choices;
  for (const TracedStep& step : got) {
    if (step.chooses) choices.insert(step.origins.begin(), step.origins.end());
  }
  remedy.widen_all_before(original, choices);
  return {
      "No step is wrong by itself: the cause is in a Loop, or in a choice such as TopK or NonZero that rounding "
      "has tipped.",
      remedy.nodes()};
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
