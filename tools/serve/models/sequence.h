#pragma once

#include <atomic>
#include <mutex>

#include "ingot/generator.h"
#include "serve/core/options.h"
#include "serve/core/refusal.h"

namespace ingot_tools::serve {

struct Sampling {
  double temperature = 0, top_p = 1;
  std::int64_t top_k = 0;
  std::optional<std::uint64_t> seed;

  bool operator==(const Sampling&) const = default;
};

/// One request's tokens, on their way from the thread that makes them to the one that sends them.
class Sequence {
 public:
  Sequence(ingot::Tokens prompt, std::int64_t max_tokens, const Sampling& sampling);

  struct News {
    ingot::Tokens tokens;
    std::string_view ending;  ///< "stop" or "length" once it has ended.
  };
  /// For the reader. Calls `done` as soon as there is something that it has not been told.
  void await_news(Done<News> done);
  /// For either side. Only the first ending counts.
  void end(std::string_view ending, std::exception_ptr error = nullptr);

  // For the maker.
  void add(std::int64_t token);
  bool has_ended() const;
  /// The prompt, and what has been added.
  const ingot::Tokens& tokens() const { return tokens_; }
  std::int64_t tokens_left() const { return most_ - std::ssize(tokens_); }

  const Sampling sampling;
  const Clock::time_point arrived = Clock::now();
  /// How many more steps it may be held up to let others into its batch.
  std::int64_t patience;

 private:
  void tell(std::unique_lock<std::mutex> lock);

  mutable std::mutex mutex_;
  ingot::Tokens tokens_;
  std::int64_t told_, most_;
  std::string_view ending_;
  std::exception_ptr error_;
  Done<News> reader_;
};

}  // namespace ingot_tools::serve
