#include "tune/rehearsal.h"

#include <algorithm>

#include "base/logging.h"
#include "plan/text.h"
#include "tune/tuning_sizes.h"

namespace ingot {
namespace {

Task feed_for(const Plan& plan, const Bindings& typical) {
  Task feed;
  for (const Type& input : plan.inputs) {
    Shape shape;
    for (const Expr& extent : input.shape)
      shape.push_back(extent.atom() ? value_or_guess(*extent.atom(), typical) : extent);
    feed.inputs.push_back({input.dtype, shape, dense_strides(shape)});
  }
  return feed;
}

void select_way(Routine& routine, std::size_t way) {
  for (std::size_t i = 0; i < routine.variants.size(); ++i) {
    routine.variants[i].most = i + 1 == way ? std::numeric_limits<double>::infinity() : -1;
  }
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

Rehearsal::Rehearsal(Plan plan, const Bindings& typical, Executor& executor)
    : executor_(executor),
      plan_(std::move(plan)),
      feed_(feed_for(plan_, typical)),
      problems_{{feed_, {}}},
      workbench_(executor, problems_),
      program_(Program::load(plan_, executor, std::vector<std::string>(plan_.inputs.size()), {})),
      runner_(*program_, Device::cuda(), 0) {
  for (void* data : workbench_.inputs(problems_[0]).device) {
    const Operand& input = feed_.inputs[inputs_.size()];
    inputs_.push_back(Tensor::borrow(data, input.dtype, evaluate(input.shape, {}), Device::cuda()));
  }
  for (Routine& routine : plan_.routines) select_way(routine, 0);
  best_ = record();

  constexpr double kMicrosecondsPerTurn = 1000, kMostRepeats = 8;
  const double first = microseconds();
  repeats_ = static_cast<int>(std::clamp(kMicrosecondsPerTurn / std::max(first, 1.0), 1.0, kMostRepeats));
  log(Severity::verbose, "Before the finals, the plan takes {:.1f} us", microseconds());
}

Rehearsal::Recording Rehearsal::record() {
  runner_.forget_shapes();
  return executor_.capture([this](Handle stream) { runner_.enqueue(stream, inputs_); });
}

std::vector<double> Rehearsal::time(const std::vector<const Recording*>& turns) const {
  const Handle stream = workbench_.stream();
  std::vector<std::shared_ptr<void>> events(turns.size() + 1);
  for (auto& event : events) event = executor_.create_event(true);
  (*turns[0])(stream);  // Keeps the device busy while the timed runs are queued.
  executor_.record(events[0].get(), stream);
  for (std::size_t i = 0; i < turns.size(); ++i) {
    for (int repeat = 0; repeat < repeats_; ++repeat) (*turns[i])(stream);
    executor_.record(events[i + 1].get(), stream);
  }
  executor_.synchronize(stream);
  std::vector<double> times;
  for (std::size_t i = 0; i < turns.size(); ++i) {
    times.push_back(1000 * executor_.milliseconds(events[i].get(), events[i + 1].get()) / repeats_);
  }
  return times;
}

double Rehearsal::microseconds() const { return median_of(time(std::vector(5, &best_))); }

double Rehearsal::gain_of(const Recording& rival) const {
  std::vector<double> gains;
  // Most rivals lose every time, which the first short round shows.
  for (const auto& [pairs, wins_needed] : {std::pair{2, 1}, {2, 3}, {4, 6}, {4, 10}}) {
    std::vector<const Recording*> turns{&best_};
    for (int pair = 0; pair < pairs; ++pair) turns.insert(turns.end(), {&rival, &best_});
    const std::vector<double> times = time(turns);
    for (std::size_t i = 1; i < times.size(); i += 2) gains.push_back((times[i - 1] + times[i + 1]) / 2 - times[i]);
    if (std::ranges::count_if(gains, [](double gain) { return gain > 0; }) < wins_needed) return 0;
  }
  return median_of(gains);
}

std::size_t Rehearsal::choose_way(int routine_index) {
  Routine& routine = plan_.routines[routine_index];
  std::size_t best = 0;
  for (std::size_t way = 1; way <= routine.variants.size(); ++way) {
    select_way(routine, way);
    Recording rival = record();
    const double gain = gain_of(rival);
    if (gain <= 0) continue;
    log(Severity::verbose, "  [{}] saves the plan {:.2f} us in {}", text(routine.variants[way - 1].tactic), gain,
        summary(routine.task));
    best = way;
    best_ = std::move(rival);
  }
  select_way(routine, best);
  return best;
}

}  // namespace ingot
