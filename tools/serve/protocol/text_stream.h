#pragma once

#include "serve/models/tokenizer.h"

namespace ingot_tools::serve {

/// Turns tokens into text as they come. It holds back part of a character, and whatever may begin a stop.
class TextStream {
 public:
  /// `earlier` are the tokens of any text that this is to follow.
  TextStream(Tokenizer& tokenizer, std::vector<std::string> stops, ingot::Tokens earlier)
      : tokenizer_(tokenizer), stops_(std::move(stops)), window_(std::move(earlier)), context_(window_.size()) {}

  /// The text that these tokens add, up to any stop.
  std::string add(const ingot::Tokens& tokens, bool is_last);
  bool has_stopped() const { return has_stopped_; }

 private:
  void decode(const ingot::Tokens& tokens, bool is_last);
  std::size_t undecided_bytes() const;

  Tokenizer& tokenizer_;
  std::vector<std::string> stops_;
  ingot::Tokens window_;  // A token's text depends on those before it, so the first `context_` here are old ones.
  std::size_t context_;
  std::string held_;
  bool has_stopped_ = false;
};

}  // namespace ingot_tools::serve
