#include "serve/models/tokenizer.h"

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/json/parse.hpp>

#include "common/files.h"

namespace ingot_tools::serve {
namespace {

ingot::Tokens tokens_in(const json::value& array) {
  ingot::Tokens tokens;
  for (const json::value& token : array.as_array()) tokens.push_back(token.as_int64());
  return tokens;
}

/// Empty at the end of the file.
std::string next_line(std::FILE* file) {
  char* line = nullptr;
  std::size_t capacity = 0;
  const ssize_t size = getline(&line, &capacity, file);
  const std::unique_ptr<char, void (*)(void*)> owner(line, std::free);
  return size > 0 ? std::string(line, size) : "";
}

}  // namespace

Tokenizer::Tokenizer(std::string source) : source_(std::move(source)) {}

Tokenizer::Description Tokenizer::describe() {
  const json::value answer = ask({{"do", "describe"}});
  Description description{{}, tokens_in(answer.at("stop_tokens")), Fields(answer, "config.json").count("longest")};
  for (const auto& [role, file] : answer.at("models").as_object()) description.models[role] = file.as_string().c_str();
  return description;
}

ingot::Tokens Tokenizer::encode(std::string_view text, bool chat) {
  return tokens_in(ask({{"do", "encode"}, {"text", text}, {"chat", chat}}));
}

std::string Tokenizer::decode(std::span<const std::int64_t> tokens) {
  return std::string(ask({{"do", "decode"}, {"tokens", json::array(tokens.begin(), tokens.end())}}).as_string());
}

json::value Tokenizer::ask(const json::value& question) {
  const std::string line = json::serialize(question) + '\n';
  const std::scoped_lock lock(mutex_);
  if (child_ == 0) start();
  const bool is_sent = send(fileno(socket_), line.data(), line.size(), MSG_NOSIGNAL) == std::ssize(line);
  const std::string reply = is_sent ? next_line(socket_) : "";
  if (!reply.ends_with('\n')) {
    stop();  // The next question starts another.
    refuse(Status::failed, "the tokenizer's process ended. Language models need: pip install 'ingot[generate]'");
  }
  json::value answer = json::parse(reply);
  if (const auto error = Fields(answer, "the tokenizer").text("error")) fail("{}", *error);
  return std::move(answer.at("result"));
}

void Tokenizer::start() {
  const char* const chosen = std::getenv("INGOT_PYTHON");
  const std::array<const char*, 5> command{chosen != nullptr ? chosen : "python3", "-m", "ingot.serve.tokenizer",
                                           source_.c_str()};
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_to("connect to", command[0], errno);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  // It inherits the mask that blocks SIGTERM and SIGINT, and so lasts through a drain.
  const int error = posix_spawnp(&child_, command[0], &actions, nullptr, const_cast<char**>(command.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    child_ = 0;
    fail_to("run", command[0], error);
  }
  socket_ = fdopen(ends[0], "r");
}

void Tokenizer::stop() {
  if (child_ == 0) return;
  std::fclose(socket_);
  kill(child_, SIGKILL);
  waitpid(std::exchange(child_, 0), nullptr, 0);
}

}  // namespace ingot_tools::serve
