// Errors, log messages, temporary folders and environment variables, for tests.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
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
  TemporaryFolder() : name_(std::filesystem::temp_directory_path() / "ingot-XXXXXX") { mkdtemp(name_.data()); }
  ~TemporaryFolder() { std::filesystem::remove_all(name_); }
  std::filesystem::path path() const { return name_; }
  std::filesystem::path write(const char* name, std::string_view contents) const {
    std::ofstream(path() / name, std::ios::binary) << contents;
    return path() / name;
  }

 private:
  std::string name_;
};

/// Sets an environment variable while it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  ~Variable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace ingot::test
