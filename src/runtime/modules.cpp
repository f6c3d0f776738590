#include "runtime/modules.h"

#include <dlfcn.h>

#include <climits>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/fail.h"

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

// The loader made this path absolute when it loaded libingot, so it survives a change of working folder.
std::filesystem::path library_folder() {
  Dl_info library{};
  void* handle = nullptr;
  dladdr1(reinterpret_cast<void*>(&registry), &library, &handle, RTLD_DL_LINKMAP);
  char origin[PATH_MAX] = {};
  dlinfo(handle, RTLD_DI_ORIGIN, origin);
  return origin;
}

const Backend* open_module(Device::Kind kind) {
  const std::string name = kind == Device::Kind::cpu ? "cpu" : "cuda";
  const std::filesystem::path file = library_folder() / ("libingot_" + name + ".so");
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
    fail(ErrorCode::device, "this copy of Ingot has no {} back end: '{}' is missing. Install a bundle that includes it",
         name, file.string());
  }
  void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (module == nullptr) fail(ErrorCode::device, "cannot load the {} back end: {}", name, dlerror());
  const auto entry = reinterpret_cast<Backend* (*)(const char*)>(dlsym(module, "ingot_backend"));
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
