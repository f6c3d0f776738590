#include "serve/models/sequence.h"

namespace ingot_tools::serve {

Sequence::Sequence(ingot::Tokens prompt, std::int64_t max_tokens, const Sampling& sampling)
    : sampling(sampling),
      patience(max_tokens),
      tokens_(std::move(prompt)),
      told_(std::ssize(tokens_)),
      most_(told_ + max_tokens),
      ending_(max_tokens == 0 ? "length" : "") {}

void Sequence::await_news(Done<News> done) {
  std::unique_lock lock(mutex_);
  reader_ = std::move(done);
  tell(std::move(lock));
}

void Sequence::end(std::string_view ending, std::exception_ptr error) {
  std::unique_lock lock(mutex_);
  if (!ending_.empty()) return;
  ending_ = ending;
  error_ = std::move(error);
  tell(std::move(lock));
}

void Sequence::add(std::int64_t token) {
  std::unique_lock lock(mutex_);
  if (!ending_.empty()) return;
  tokens_.push_back(token);
  if (tokens_left() == 0) ending_ = "length";
  tell(std::move(lock));
}

bool Sequence::has_ended() const {
  const std::scoped_lock lock(mutex_);
  return !ending_.empty();
}

void Sequence::tell(std::unique_lock<std::mutex> lock) {
  if (!reader_ || (told_ == std::ssize(tokens_) && ending_.empty())) return;
  News news{{tokens_.begin() + std::exchange(told_, std::ssize(tokens_)), tokens_.end()}, ending_};
  const Done<News> reader = std::exchange(reader_, nullptr);
  const std::exception_ptr error = error_;
  lock.unlock();
  reader(error, std::move(news));
}

}  // namespace ingot_tools::serve
