#include "common/reporting.h"

#include <cstdio>
#include <mutex>
#include <vector>

#include "ingot/log.h"

namespace ingot::nv {
namespace {

struct Listeners {
  std::recursive_mutex mutex;
  std::vector<ILogger*> loggers;  // The latest is last.
  IErrorRecorder* recorder = nullptr;
};

// Never destroyed, because users' static loggers go after it would.
Listeners& listeners() {
  static Listeners& instance = *new Listeners;
  return instance;
}

}  // namespace

void use_logger(ILogger* logger) {
  if (logger == nullptr) return;
  set_log_sink(
      [](ingot::Severity severity, std::string_view message) {
        report(static_cast<Level>(static_cast<int>(severity) + 1), std::string(message));
      },
      ingot::Severity::verbose);
  const std::lock_guard lock(listeners().mutex);
  std::erase(listeners().loggers, logger);
  listeners().loggers.push_back(logger);
}

ILogger* current_logger() {
  const std::lock_guard lock(listeners().mutex);
  return listeners().loggers.empty() ? nullptr : listeners().loggers.back();
}

void use_recorder(IErrorRecorder* recorder) {
  const std::lock_guard lock(listeners().mutex);
  listeners().recorder = recorder;
}

IErrorRecorder* current_recorder() {
  const std::lock_guard lock(listeners().mutex);
  return listeners().recorder;
}

void forget_listener(const void* object) {
  const std::lock_guard lock(listeners().mutex);
  std::erase(listeners().loggers, object);
  if (listeners().recorder == object) listeners().recorder = nullptr;
}

void report(Level level, const std::string& message) noexcept {
  const std::lock_guard lock(listeners().mutex);
  if (level <= Level::kERROR && listeners().recorder != nullptr) {
    listeners().recorder->reportError(nvinfer1::ErrorCode::kINVALID_ARGUMENT, message.c_str());
  }
  if (ILogger* logger = current_logger()) {
    logger->log(level, message.c_str());
  } else if (level <= Level::kWARNING) {
    std::fprintf(stderr, "Ingot: %s\n", message.c_str());
  }
}

}  // namespace ingot::nv
