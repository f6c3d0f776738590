#include "serve/models/batcher.h"

#include <algorithm>

namespace ingot_tools::serve {
namespace {

/// One computes while the other copies.
constexpr int kLanesOnGpu = 2;

bool differ_only_in_rows(const Job& a, const Job& b) {
  return b.rows > 0 && std::ranges::equal(a.inputs, b.inputs, [](const ingot::Tensor& x, const ingot::Tensor& y) {
           return std::equal(x.shape().begin() + 1, x.shape().end(), y.shape().begin() + 1, y.shape().end());
         });
}

/// Answers a job that is not worth running.
bool is_dismissed(const Job& job) {
  if (!job.is_abandoned() && Clock::now() <= job.deadline) return false;
  job.done(std::make_exception_ptr(Refusal(Status::unavailable, "the request's timeout expired in the queue")), {});
  return true;
}

}  // namespace

Batcher::Batcher(std::span<const ingot::Engine> replicas, const Signature& signature, const Policy& policy,
                 Statistics& statistics, Facilities& facilities)
    : engine_(replicas.front()),
      signature_(signature),
      policy_(policy),
      may_share_(policy.most_rows > 1 && engine_.rows_are_independent()),
      statistics_(statistics),
      facilities_(facilities) {
  for (const ingot::Engine& engine : replicas) {
    const bool is_on_gpu = engine.device() != ingot::Device::cpu();
    if (is_on_gpu) facilities.buffers.pin_for(engine.device());
    for (int i = 0; i < (is_on_gpu ? kLanesOnGpu : 1); ++i)
      lanes_.emplace_back(engine, signature, policy.threads, facilities.buffers);
  }
  for (Lane& lane : lanes_) threads_.emplace_back([this, &lane](const std::stop_token& stop) { work(stop, lane); });
}

void Batcher::submit(Job job) {
  {
    const std::scoped_lock lock(mutex_);
    if (queue_.size() >= policy_.most_waiting)
      refuse(Status::unavailable, "{} requests are waiting already (--max-queue). Try again", queue_.size());
    queue_.push_back(std::move(job));
  }
  changed_.notify_one();
}

std::size_t Batcher::waiting() const {
  const std::scoped_lock lock(mutex_);
  return queue_.size();
}

std::int64_t Batcher::most_rows_like(const Job& job) const {
  std::int64_t most = engine_.profiles().empty() ? policy_.most_rows : 0;
  for (const ingot::Profile& profile : engine_.profiles()) {
    std::int64_t rows = policy_.most_rows;
    for (std::size_t i = 0; i < job.inputs.size(); ++i) {
      const std::string& name = signature_.inputs[i].name;
      if (const auto range = profile.find(name); range != profile.end())
        rows = profile_takes(profile, name, job.inputs[i].shape(), 1) ? std::min(rows, range->second.max[0]) : 0;
    }
    most = std::max(most, rows);
  }
  return most;
}

/// The oldest job, and those that can join it.
Batcher::Batch Batcher::next_batch() {
  const Job& first = queue_.front();
  Batch batch{{queue_.begin()}, true};
  if (!may_share_ || first.rows == 0) return batch;
  const std::int64_t most = most_rows_like(first);
  std::int64_t rows = first.rows;
  for (auto other = std::next(queue_.begin()); other != queue_.end() && rows < most; ++other) {
    if (!differ_only_in_rows(first, *other)) continue;
    if (rows + other->rows > most) return batch;
    rows += other->rows;
    batch.jobs.push_back(other);
  }
  batch.is_full = rows >= std::min(most, policy_.enough_rows) || queue_.size() >= policy_.most_waiting;
  return batch;
}

std::vector<Job> Batcher::take(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    const Batch batch = next_batch();
    const Clock::time_point due = std::min(queue_.front().arrived + policy_.wait, queue_.front().deadline);
    if (!batch.is_full && Clock::now() < due) {
      changed_.wait_until(lock, due);
      continue;
    }
    std::vector<Job> jobs;
    for (const Queue::iterator& job : batch.jobs) {
      jobs.push_back(std::move(*job));
      queue_.erase(job);
    }
    if (!queue_.empty()) changed_.notify_one();
    return jobs;
  }
  return {};
}

void Batcher::run(Lane& lane, std::span<Job> jobs) {
  const Clock::time_point started = Clock::now();
  std::vector<std::vector<ingot::Tensor>> results;
  try {
    results = lane.run(jobs);
  } catch (...) {
    facilities_.note(std::current_exception());
    if (jobs.size() == 1) return jobs[0].done(std::current_exception(), {});
    for (Job& job : jobs) run(lane, {&job, 1});  // This shows whose fault it was.
    return;
  }
  std::int64_t rows = 0;
  std::vector<Clock::time_point> arrivals;
  for (const Job& job : jobs) {
    rows += may_share_ || signature_.max_batch_size > 0 ? job.rows : 1;
    arrivals.push_back(job.arrived);
  }
  statistics_.add_run(rows, started, arrivals);
  for (std::size_t i = 0; i < jobs.size(); ++i) jobs[i].done(nullptr, std::move(results[i]));
}

void Batcher::work(const std::stop_token& stop, Lane& lane) {
  while (!stop.stop_requested()) {
    std::vector<Job> jobs = take(stop);
    std::erase_if(jobs, is_dismissed);
    if (!jobs.empty()) run(lane, jobs);
  }
}

}  // namespace ingot_tools::serve
