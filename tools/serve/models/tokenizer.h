#pragma once

#include <sys/types.h>

#include <cstdio>
#include <mutex>

#include "ingot/generator.h"
#include "serve/core/json.h"

namespace ingot_tools::serve {

/// Finds a language model's files, and turns its text into tokens and back. A child process does that with
/// ingot.serve.tokenizer, so that the tokens are those of the model's own library, and its chat template runs in a
/// sandbox. Any thread may use it, and waits for the child.
class Tokenizer {
 public:
  /// `source` is a folder, or a name on the Hugging Face Hub.
  explicit Tokenizer(std::string source);
  Tokenizer(const Tokenizer&) = delete;
  ~Tokenizer() { stop(); }

  struct Description {
    std::map<std::string, std::filesystem::path> models;  ///< By the names of ingot::LanguageModel's members.
    ingot::Tokens stop_tokens;
    std::optional<std::int64_t> longest;  ///< The positions that the model has, if its configuration says.
  };
  Description describe();
  ingot::Tokens encode(std::string_view text, bool chat);
  std::string decode(std::span<const std::int64_t> tokens);

 private:
  json::value ask(const json::value& question);
  void start();
  void stop();

  const std::string source_;
  std::mutex mutex_;
  pid_t child_ = 0;
  std::FILE* socket_ = nullptr;
};

}  // namespace ingot_tools::serve
