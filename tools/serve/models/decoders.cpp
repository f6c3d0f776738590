#include "serve/models/decoders.h"

#include <algorithm>

namespace ingot_tools::serve {
namespace {

/// One call has one way of sampling, and a seed's draws would depend on the other rows.
bool may_share(const Sequence& a, const Sequence& b) { return a.sampling == b.sampling && !a.sampling.seed; }

std::int64_t length_of(const std::shared_ptr<Sequence>& sequence) { return std::ssize(sequence->tokens()); }
bool has_ended(const std::shared_ptr<Sequence>& sequence) { return sequence->has_ended(); }

}  // namespace

Decoders::Decoders(std::span<const ingot::LanguageModel> replicas, ingot::Tokens stop_tokens, std::size_t most_rows,
                   Statistics& statistics, Facilities& facilities)
    : stop_tokens_(std::move(stop_tokens)), most_rows_(most_rows), statistics_(statistics), facilities_(facilities) {
  for (const ingot::LanguageModel& model : replicas) {
    threads_.emplace_back([this, generator = ingot::Generator(model)](const std::stop_token& stop) mutable {
      while (!stop.stop_requested()) decode(generator, take(stop), true);
    });
  }
}

void Decoders::submit(std::shared_ptr<Sequence> sequence) {
  {
    const std::scoped_lock lock(mutex_);
    if (queue_.size() >= facilities_.options.max_queue)
      refuse(Status::unavailable, "{} requests are waiting already (--max-queue). Try again", queue_.size());
    queue_.push_back(std::move(sequence));
  }
  changed_.notify_one();
}

std::size_t Decoders::waiting() const {
  const std::scoped_lock lock(mutex_);
  return queue_.size();
}

Decoders::Batch Decoders::take(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  ++idle_;
  if (!changed_.wait(lock, stop, [&] { return !queue_.empty(); })) return {};
  --idle_;
  Batch batch{std::move(queue_.front())};
  queue_.pop_front();
  lock.unlock();
  let_in(batch, length_of(batch[0]));
  return batch;
}

/// Adds the oldest sequences that are waiting, for as long as each suits the batch, so that none is passed over for
/// ever. `position` is how far the rows have been run. Returns whether it added any.
bool Decoders::let_in(Batch& batch, std::int64_t position) {
  const std::scoped_lock lock(mutex_);
  if (queue_.empty() || idle_ > 0) return false;
  Batch going = batch;
  std::erase_if(going, has_ended);
  const std::size_t before = going.size();
  while (!queue_.empty() && before > 0 && going.size() < most_rows_ && may_share(*going[0], *queue_.front())) {
    Sequence& joiner = *queue_.front();
    const std::int64_t length = std::ssize(joiner.tokens());
    const std::int64_t setback = std::max<std::int64_t>(position - length, 0);
    const std::int64_t catching_up = std::max<std::int64_t>(length - position, 0);
    if (catching_up > joiner.patience || std::ranges::min(going, {}, &Sequence::patience)->patience <= setback) break;
    // The restart reads every prompt again, which costs at least a step.
    for (const auto& sequence : going) sequence->patience -= setback + 1;
    joiner.patience -= catching_up;
    position -= setback;
    going.push_back(std::move(queue_.front()));
    queue_.pop_front();
  }
  if (going.size() == before) return false;
  batch = std::move(going);
  return true;
}

void Decoders::decode_until_change(ingot::Generator& generator, Batch& batch, bool is_open) {
  const Batch rows = batch;
  const Sampling& sampling = rows[0]->sampling;
  std::vector<ingot::Tokens> prompts;
  ingot::GenerateOptions options{0, {}, sampling.temperature, sampling.top_k, sampling.top_p, sampling.seed};
  for (const auto& sequence : rows) {
    prompts.push_back(sequence->tokens());
    options.max_tokens = std::max(options.max_tokens, sequence->tokens_left());
  }
  options.on_token = [&](std::size_t row, std::int64_t token) {
    Sequence& sequence = *rows[row];
    if (sequence.has_ended()) return !std::ranges::all_of(rows, has_ended);
    if (std::ranges::count(stop_tokens_, token) > 0) {
      sequence.end("stop");
    } else {
      statistics_.add_token();
      sequence.add(token);
    }
    return !std::ranges::all_of(rows, has_ended) && !(is_open && let_in(batch, std::ssize(sequence.tokens())));
  };
  const Clock::time_point started = Clock::now();
  generator.generate(prompts, options);
  statistics_.add_run(std::ssize(rows), started, {});
}

void Decoders::decode(ingot::Generator& generator, Batch batch, bool is_open) {
  for (std::erase_if(batch, has_ended); !batch.empty(); std::erase_if(batch, has_ended)) {
    try {
      decode_until_change(generator, batch, is_open);
    } catch (...) {
      facilities_.note(std::current_exception());
      if (batch.size() == 1) return batch[0]->end("error", std::current_exception());
      for (const auto& sequence : batch) decode(generator, {sequence}, false);  // This shows whose fault it was.
    }
  }
}

}  // namespace ingot_tools::serve
