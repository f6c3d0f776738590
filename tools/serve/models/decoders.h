#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "serve/models/facilities.h"
#include "serve/models/sequence.h"
#include "serve/models/statistics.h"

namespace ingot_tools::serve {

/// One language model's queue, and the threads that decode it in batches.
///
/// ingot::Generator keeps its rows in step. So a sequence leaves by being answered, while its row idles on; and one
/// joins by a restart, in which the others' tokens so far are their prompts. A restart holds each row up until the
/// shortest has caught up with it, which Sequence::patience bounds.
class Decoders {
 public:
  /// The references must outlive it.
  Decoders(std::span<const ingot::LanguageModel> replicas, ingot::Tokens stop_tokens, std::size_t most_rows,
           Statistics& statistics, Facilities& facilities);

  /// Refuses with 503 if the queue is full.
  void submit(std::shared_ptr<Sequence> sequence);
  std::size_t waiting() const;

 private:
  using Batch = std::vector<std::shared_ptr<Sequence>>;

  Batch take(const std::stop_token& stop);
  bool let_in(Batch& batch, std::int64_t position);
  void decode_until_change(ingot::Generator& generator, Batch& batch, bool is_open);
  void decode(ingot::Generator& generator, Batch batch, bool is_open);

  const ingot::Tokens stop_tokens_;
  const std::size_t most_rows_;
  Statistics& statistics_;
  Facilities& facilities_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<std::shared_ptr<Sequence>> queue_;
  int idle_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace ingot_tools::serve
