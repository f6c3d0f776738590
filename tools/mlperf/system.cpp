#include "system.h"

#include <loadgen.h>

#include <algorithm>

#include "batch_sizes.h"
#include "common/console.h"
#include "common/stopwatch.h"

namespace ingot_tools::harness {
namespace {

constexpr mlperf::ResponseId kNotFromLoadGen = 0;  // LoadGen's own are addresses.

}  // namespace

System::System(const Options& options, const std::vector<Engines>& devices, const Library& library,
               std::vector<BatchSize> sizes, Score* score)
    : library_(library), sizes_(std::move(sizes)), score_(score) {
  const bool is_inline = is_stream(options.scenario);
  for (std::size_t device = 0; device < (is_inline ? 1 : devices.size()); ++device) {
    add_lanes(options, devices[device], device);
    name_ += (device == 0 ? " on " : ", ") + devices[device][0].device().model();
  }
  // A context records a graph when it meets a shape and its addresses for the second time. Its arena must not move
  // after that, so the largest size goes first.
  for (auto batch = sizes_.rbegin(); batch != sizes_.rend(); ++batch) {
    for (const auto& lane : lanes_) {
      lane->rehearse(*batch);
      lane->rehearse(*batch);
    }
  }
  if (is_inline) return;
  for (const auto& lane : lanes_) threads_.emplace_back([this, &lane] { serve(*lane); });
}

System::~System() {
  const std::scoped_lock lock(mutex_);
  is_stopping_ = true;
  has_work_.notify_all();
}

void System::add_lanes(const Options& options, const Engines& engines, std::size_t device) {
  int streams = options.inference_streams, lanes = std::max(options.copy_streams, streams);
  if (options.infer_on_copy_streams) streams = lanes;
  if (engines[0].device() == ingot::Device::cpu()) lanes = streams;  // It has no copies to hide.
  if (is_stream(options.scenario)) lanes = streams = 1;

  std::vector<std::shared_ptr<Inference>> inferences;
  while (std::ssize(inferences) < streams) inferences.push_back(std::make_shared<Inference>(engines));
  const bool gathers = options.start_from_device && options.scenario == mlperf::TestScenario::Server;
  for (int lane = 0; lane < lanes; ++lane) {
    lanes_.push_back(library_.lane(device, {.inference = inferences[lane % streams],
                                            .largest = sizes_.back(),
                                            .own_stream = lanes > streams,
                                            .gathers = gathers}));
  }
}

void System::IssueQuery(const std::vector<mlperf::QuerySample>& samples) {
  std::unique_lock lock(mutex_);
  const auto first = waiting_.insert(waiting_.end(), samples.begin(), samples.end());
  library_.arrange(first, waiting_.end());
  unfinished_ += samples.size();
  while (threads_.empty() && !waiting_.empty()) run_batch(*lanes_[0], lock);
  lock.unlock();
  has_work_.notify_one();
}

void System::FlushQueries() {
  std::unique_lock lock(mutex_);
  is_idle_.wait(lock, [this] { return unfinished_ == 0; });
}

double System::time_query(std::size_t count) {
  const std::vector<mlperf::QuerySampleIndex>& loaded = library_.loaded();
  std::vector<mlperf::QuerySample> samples;
  for (std::size_t i = 0; i < count; ++i) samples.push_back({kNotFromLoadGen, loaded[i % loaded.size()]});
  const Stopwatch stopwatch;
  IssueQuery(samples);
  FlushQueries();
  return stopwatch.seconds();
}

std::map<std::int64_t, std::size_t> System::take_batch_counts() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(batch_counts_, {});
}

void System::serve(Lane& lane) {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return is_stopping_ || !waiting_.empty(); });
    if (is_stopping_) return;
    run_batch(lane, lock);
  }
}

void System::run_batch(Lane& lane, std::unique_lock<std::mutex>& lock) try {
  const BatchSize& batch = best_batch_size(sizes_, std::ssize(waiting_));
  const auto end = waiting_.begin() + std::min(batch.size, std::ssize(waiting_));
  const std::vector<mlperf::QuerySample> samples(waiting_.begin(), end);
  waiting_.erase(waiting_.begin(), end);
  if (!waiting_.empty()) has_work_.notify_one();
  lock.unlock();

  std::vector<std::int32_t> table_rows;
  for (const mlperf::QuerySample& sample : samples) table_rows.push_back(library_.row_of(sample.index));
  const std::vector<ingot::Tensor> results = lane.run(batch, table_rows);
  const bool is_test = samples[0].id != kNotFromLoadGen;
  if (is_test) respond(samples, results);

  lock.lock();
  if (is_test) ++batch_counts_[batch.size];
  unfinished_ -= samples.size();
  if (unfinished_ == 0) is_idle_.notify_all();
} catch (const std::exception& error) {
  abandon(error);
}

void System::respond(std::span<const mlperf::QuerySample> samples, std::span<const ingot::Tensor> results) const {
  std::vector<mlperf::QuerySampleResponse> responses;
  for (std::size_t i = 0; i < samples.size(); ++i)
    responses.emplace_back(samples[i].id, reinterpret_cast<std::uintptr_t>(results[i].data()), results[i].bytes());
  mlperf::QuerySamplesComplete(responses.data(), responses.size());
  for (std::size_t i = 0; i < samples.size() && score_ != nullptr; ++i) score_->add(samples[i].index, results[i]);
}

}  // namespace ingot_tools::harness
