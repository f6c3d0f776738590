#include "plan/lanes.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <unordered_map>

namespace ingot {
namespace {

class Lanes {
 public:
  explicit Lanes(const Plan& plan)
      : plan_(plan), count_(std::clamp(plan.lanes, 1, kMostLanes)), uses_(plan.buffers.size()) {}

  /// Returns the steps that it waits for.
  std::vector<int> add(const Step& step) {
    Progress needed = step.host_op ? all_ : last_on_host_;
    for (const int buffer : step.inputs) include(needed, uses_[buffer].written);
    for (std::size_t slot = 0; slot < step.outputs.size(); ++slot) {
      include(needed, uses_[step.outputs[slot]].read);
      if (const int earlier = last_writer(step, slot); earlier >= 0) include(needed, ended_[earlier]);
    }
    const int lane = lane_after(needed);
    if (all_[lane] >= 0) include(needed, ended_[all_[lane]]);
    std::vector<int> awaited = latest_in(needed);

    all_[lane] = needed[lane] = static_cast<int>(lanes_.size());
    lanes_.push_back(lane);
    ended_.push_back(needed);
    if (step.host_op) last_on_host_ = needed;
    for (const int buffer : step.inputs) include(uses_[buffer].read, needed);
    for (std::size_t slot = 0; slot < step.outputs.size(); ++slot) {
      include(uses_[step.outputs[slot]].written, needed);
      last_writer(step, slot) = needed[lane];
    }
    return awaited;
  }

  /// After the last add().
  void find_overlaps(std::vector<StepOrder>& order) const {
    for (int lane = 0; lane < count_; ++lane) {
      int until = static_cast<int>(order.size()) - 1;
      for (int step = until; step >= 0; --step) {
        if (lanes_[step] != lane) continue;
        while (until > step && ended_[until][lane] >= step) --until;
        order[step].overlaps_until = until;
      }
    }
  }

 private:
  /// The last step of each lane that is known to have ended, or -1.
  using Progress = std::array<int, kMostLanes>;

  static Progress nothing() {
    Progress progress;
    progress.fill(-1);
    return progress;
  }

  struct Uses {
    Progress written = nothing(), read = nothing();   ///< Once all its writers so far have ended, or its readers.
    std::unordered_map<Expr, int, ExprHash> writers;  ///< The last, by offset.
  };

  /// Steps that write a buffer from different offsets are making the pieces of a concatenation, which never meet.
  int& last_writer(const Step& step, std::size_t slot) {
    const Expr offset = step.host_op ? 0 : plan_.routines[step.routine].task.outputs[slot].offset;
    return uses_[step.outputs[slot]].writers.try_emplace(offset, -1).first->second;
  }

  static void include(Progress& progress, const Progress& more) {
    for (int lane = 0; lane < kMostLanes; ++lane) progress[lane] = std::max(progress[lane], more[lane]);
  }

  /// The lane that was used last among those that are free by then, or else the one that has been left longest.
  int lane_after(const Progress& needed) const {
    return std::ranges::max(std::views::iota(0, count_), {}, [&](int lane) {
      const bool is_free = needed[lane] == all_[lane];
      return std::pair(is_free, is_free ? all_[lane] : -all_[lane]);
    });
  }

  std::vector<int> latest_in(const Progress& progress) const {
    std::vector<int> steps;
    for (const int step : progress) {
      const auto follows = [&](int other) { return other > step && ended_[other][lanes_[step]] >= step; };
      if (step >= 0 && std::ranges::none_of(progress, follows)) steps.push_back(step);
    }
    return steps;
  }

  const Plan& plan_;
  int count_;
  std::vector<int> lanes_;       // Of each step.
  std::vector<Progress> ended_;  // Once each step has.
  Progress all_ = nothing(), last_on_host_ = nothing();
  std::vector<Uses> uses_;  // Of each buffer.
};

}  // namespace

std::vector<StepOrder> order_of(const Plan& plan) {
  Lanes lanes(plan);
  std::vector<StepOrder> order;
  order.reserve(plan.steps.size());
  for (const Step& step : plan.steps) order.push_back({lanes.add(step)});
  lanes.find_overlaps(order);
  return order;
}

}  // namespace ingot
