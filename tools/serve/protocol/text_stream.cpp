#include "serve/protocol/text_stream.h"

namespace ingot_tools::serve {

std::string TextStream::add(const ingot::Tokens& tokens, bool is_last) {
  decode(tokens, is_last);
  std::size_t stop = std::string::npos;
  for (const std::string& text : stops_) stop = std::min(stop, held_.find(text));
  has_stopped_ = stop != std::string::npos;
  const std::size_t decided = has_stopped_ ? stop : held_.size() - (is_last ? 0 : undecided_bytes());
  std::string text = held_.substr(0, decided);
  held_.erase(0, decided);
  return text;
}

void TextStream::decode(const ingot::Tokens& tokens, bool is_last) {
  window_.insert(window_.end(), tokens.begin(), tokens.end());
  if (window_.size() == context_) return;
  const std::string before = tokenizer_.decode(std::span(window_).first(context_)), after = tokenizer_.decode(window_);
  if (after.size() <= before.size() || (after.ends_with("\uFFFD") && !is_last)) return;
  held_ += after.substr(before.size());
  window_.erase(window_.begin(), window_.begin() + context_);
  context_ = window_.size();
}

std::size_t TextStream::undecided_bytes() const {
  std::size_t most = 0;
  for (const std::string_view text : stops_) {
    for (std::size_t size = std::min(text.size(), held_.size()); size > most; --size) {
      if (held_.ends_with(text.substr(0, size))) most = size;
    }
  }
  return most;
}

}  // namespace ingot_tools::serve
