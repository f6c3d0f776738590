#include "ingot/device.h"

#include <cstdlib>

#include "api/state.h"
#include "base/fail.h"
#include "ingot/log.h"
#include "runtime/modules.h"

namespace ingot {

std::optional<Device> device_from_environment() {
  const char* name = std::getenv("INGOT_DEVICE");
  if (name == nullptr || *name == '\0') return std::nullopt;
  try {
    return Device::parse(name);
  } catch (const Error& error) {
    fail(error.code(), "INGOT_DEVICE: {}", error.what());
  }
}

Device Device::best() {
  if (const std::optional<Device> chosen = device_from_environment()) return *chosen;
  try {
    return backend_for(Kind::cuda).is_present() ? cuda() : cpu();
  } catch (const Error&) {
    return cpu();  // diagnose() says why.
  }
}

int Device::gpu_count() {
  try {
    return backend_for(Kind::cuda).device_count();
  } catch (const Error&) {
    return 0;  // diagnose() says why.
  }
}

std::string Device::model() const { return executor_for(*this).target().model; }
bool Device::shares_host_memory() const { return executor_for(*this).shares_host_memory(); }

std::vector<std::string> diagnose() {
  std::vector<std::string> lines{"Ingot " + std::string(version())};
  const auto report = [&](const auto& examine) {
    try {
      for (std::string& line : examine()) lines.push_back(std::move(line));
    } catch (const Error& error) {
      lines.push_back(std::string("Problem: ") + error.what());
    }
  };
  report([] { return backend_for(Device::Kind::cpu).diagnose(); });
  report([] { return backend_for(Device::Kind::cuda).diagnose(); });
  report([] { return std::vector{"Default device: " + Device::best().name()}; });
  lines.push_back("Cache folder: " + cache_directory().string());
  return lines;
}

struct Event::State {
  Executor& executor;
  std::shared_ptr<void> event;
};

namespace {

const Event::State& recorded(const std::shared_ptr<Event::State>& state) {
  if (!state) fail(ErrorCode::invalid_argument, "the event is empty: events come from Stream::record()");
  return *state;
}

}  // namespace

void Event::wait() const {
  const auto& [executor, event] = recorded(state_);
  const auto entered = executor.enter();
  executor.wait(event.get());
}

double Event::milliseconds_since(const Event& earlier) const {
  Executor& executor = recorded(state_).executor;
  if (&executor != &recorded(earlier.state_).executor)
    fail(ErrorCode::invalid_argument, "the events belong to different devices");
  const auto entered = executor.enter();
  return executor.milliseconds(earlier.state_->event.get(), state_->event.get());
}

Stream::Stream(Device device) {
  Executor& executor = executor_for(device);
  const auto entered = executor.enter();
  state_ = std::make_shared<State>(device, executor, executor.create_stream());
}

Stream Stream::borrow(Device device, void* handle) {
  Stream stream;
  stream.state_ = std::make_shared<State>(device, executor_for(device, handle),
                                          std::shared_ptr<void>(std::shared_ptr<void>(), handle));
  return stream;
}

Device Stream::device() const { return state_->device; }
void* Stream::handle() const { return state_->stream.get(); }

Event Stream::record() const {
  Executor& executor = state_->executor;
  const auto entered = executor.enter();
  Event event;
  event.state_ = std::make_shared<Event::State>(executor, executor.create_event(true));
  executor.record(event.state_->event.get(), handle());
  return event;
}

void Stream::wait(const Event& event) const {
  // Only the host can order one device's work after another's.
  if (&recorded(event.state_).executor != &state_->executor) return event.wait();
  const auto entered = state_->executor.enter();
  state_->executor.wait(event.state_->event.get(), handle());
}

void Stream::synchronize() const {
  const auto entered = state_->executor.enter();
  state_->executor.synchronize(handle());
}

}  // namespace ingot
