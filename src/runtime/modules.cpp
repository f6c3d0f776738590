#include "runtime/modules.h"

#include <filesystem>
#include <map>
#include <mutex>

#include "base/fail.h"
#include "base/platform/platform.h"

namespace ingot {
namespace {

struct Registry {
  std::recursive_mutex mutex;
  std::map<Device::Kind, const Backend*> backends;
  std::map<std::pair<Device::Kind, int>, std::shared_ptr<Executor>> executors;
  std::vector<std::shared_ptr<Executor>> lost;  // What was made before a reset still refers to them.
};

Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

const Backend* open_module(Device::Kind kind) {
  const std::string name = kind == Device::Kind::cpu ? "cpu" : "cuda";
  const std::filesystem::path file =
      platform::folder_of_library_at(reinterpret_cast<void*>(&registry)) / platform::library_name("ingot_" + name);
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
    fail(ErrorCode::device, "this copy of Ingot has no {} back end: '{}' is missing. Install a bundle that includes it",
         name, file.string());
  }
  void* module = nullptr;
  try {
    module = platform::open_library(file);
  } catch (const std::runtime_error& error) {
    fail(ErrorCode::device, "cannot load the {} back end: {}", name, error.what());
  }
  const auto entry = reinterpret_cast<Backend* (*)(const char*)>(platform::find_symbol(module, "ingot_backend"));
  const Backend* backend = entry != nullptr ? entry(INGOT_VERSION) : nullptr;
  if (backend == nullptr) {
    fail(ErrorCode::device, "'{}' is not a back end of Ingot {}. Install all of Ingot's libraries from one release",
         file.string(), INGOT_VERSION);
  }
  return backend;
}

}  // namespace

const Backend& backend_for(Device::Kind kind) {
  const std::lock_guard lock(registry().mutex);
  const Backend*& backend = registry().backends[kind];
  if (backend == nullptr) backend = open_module(kind);
  return *backend;
}

Executor& executor_for(Device device, Handle stream) {
  if (Executor* guest = backend_for(device.kind).guest_executor(device.ordinal, stream)) return *guest;
  const std::lock_guard lock(registry().mutex);
  std::shared_ptr<Executor>& executor = registry().executors[{device.kind, device.ordinal}];
  if (executor && executor->is_lost()) registry().lost.push_back(std::exchange(executor, nullptr));
  if (!executor) executor = backend_for(device.kind).open(device.ordinal);
  return *executor;
}

}  // namespace ingot
