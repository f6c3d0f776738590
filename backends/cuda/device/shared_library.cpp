#include "cuda/device/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include "base/fail.h"

namespace ingot::cuda {

SharedLibrary::SharedLibrary(const std::string& name, std::string_view fix) : handle_(dlopen(name.c_str(), RTLD_LAZY)) {
  if (handle_) return;
  const std::string cause = dlerror();
  handle_ = dlopen(("/usr/local/cuda/lib64/" + name).c_str(), RTLD_LAZY);
  if (!handle_) fail(ErrorCode::device, "{}. {}", cause, fix);
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (!address) fail(ErrorCode::device, "{} has no {}. Install a later release of it.", path().string(), name);
  return address;
}

std::filesystem::path SharedLibrary::path() const {
  link_map* map = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return map->l_name;
}

}  // namespace ingot::cuda
