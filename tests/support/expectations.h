// Errors, log messages, temporary folders and environment variables, for tests.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "ingot/error.h"
#include "ingot/log.h"

namespace ingot::test {

/// Matches a function that throws an Error with this code, whose message holds all of `parts`.
template <class... Parts>
auto fails(ErrorCode code, Parts... parts) {
  using namespace testing;
  return Throws<Error>(AllOf(Property(&Error::code, code), Property(&Error::what, HasSubstr(parts))...));
}

/// Collects the warnings that are logged while it lives.
struct Warnings {
  Warnings() {
    set_log_sink([this](Severity, std::string_view message) { messages.emplace_back(message); }, Severity::warning);
  }
  ~Warnings() { set_log_sink({}); }
  std::vector<std::string> messages;
};

class TemporaryFolder {
 public:
  TemporaryFolder() {
    do {
      path_ = std::filesystem::temp_directory_path() / ("ingot-" + std::to_string(std::random_device()()));
    } while (!std::filesystem::create_directory(path_));
    std::filesystem::permissions(path_, std::filesystem::perms::owner_all);
  }
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }
  std::filesystem::path path() const { return path_; }
  std::filesystem::path write(const char* name, std::string_view contents) const {
    std::ofstream(path() / name, std::ios::binary) << contents;
    return path() / name;
  }

 private:
  std::filesystem::path path_;
};

/// Sets an environment variable while it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    set(value.c_str());
  }
  ~Variable() { set(old_ ? old_->c_str() : nullptr); }

 private:
  void set(const char* value) const {
#ifdef _WIN32
    _putenv_s(name_, value != nullptr ? value : "");
#else
    value != nullptr ? setenv(name_, value, 1) : unsetenv(name_);
#endif
  }

  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace ingot::test
