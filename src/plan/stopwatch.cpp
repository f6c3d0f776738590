#include "plan/stopwatch.h"

#include <algorithm>

namespace ingot {
namespace {

constexpr int kRounds = 3;
constexpr double kMostPairs = 16;  // More would take longer to capture than they add in accuracy.
constexpr double kLongestInterruption = 20000;

}  // namespace

bool is_repeatable(const Task& task) {
  return std::ranges::count(task.nest.code, Opcode::reload, &Instruction::opcode) == 0;
}

Stopwatch::Stopwatch(Executor& executor, Handle stream) : executor_(executor), stream_(stream) {
  for (int i = 0; i <= kRounds; ++i) events_.push_back(executor.create_event(true));
}

double Stopwatch::once(const Work& work) const {
  executor_.record(events_[0].get(), stream_);
  work(stream_, false);
  executor_.record(events_[1].get(), stream_);
  executor_.synchronize(stream_);
  return 1000 * executor_.milliseconds(events_[0].get(), events_[1].get());
}

double Stopwatch::steady(const Work& work, double budget, double hopeless) const {
  double estimate = once(work);
  // One slow run may only mean that this thread was interrupted while launching it.
  if (estimate < hopeless + kLongestInterruption) estimate = std::min(estimate, once(work));
  if (estimate > std::min(hopeless, 2 * budget)) return estimate;

  const double pairs = budget / (kRounds + 1) / 2 / std::max(estimate, 1.0);
  const int repeats = 2 * static_cast<int>(std::clamp(pairs, 1.0, kMostPairs));
  const std::function<void(Handle)> round = executor_.capture([&](Handle stream) {
    for (int i = 0; i < repeats; ++i) work(stream, i % 2 == 0);
  });
  // The round before the first event keeps the device busy while the timed ones are queued, which hides their latency.
  for (const auto& event : events_) {
    round(stream_);
    executor_.record(event.get(), stream_);
  }
  executor_.synchronize(stream_);
  double best = std::numeric_limits<double>::infinity();
  for (int i = 0; i < kRounds; ++i)
    best = std::min(best, executor_.milliseconds(events_[i].get(), events_[i + 1].get()));
  return 1000 * best / repeats;
}

}  // namespace ingot
