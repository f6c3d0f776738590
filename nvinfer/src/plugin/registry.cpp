#include "plugin/registry.h"

#include <fstream>
#include <iterator>

#include "base/platform/platform.h"
#include "plugin/bridge.h"
#include "plugin/stock.h"

namespace ingot::nv {
namespace {

struct LoggerFinder final : ILoggerFinder {
  ILogger* findLogger() override { return current_logger(); }
};

// Only TensorRT's own library has a version in its name.
bool is_built_for_tensorrt(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  constexpr std::string_view kNeeded = platform::kIsWindows ? "nvinfer_10.dll" : "libnvinfer.so.";
  std::string start(1 << 22, '\0');  // The names of the libraries that it needs come early.
  file.read(start.data(), std::ssize(start));
  return start.find(kNeeded) != std::string::npos;
}

// Programs close a plugin's library while engines still use it.
void keep_library_of(const IPluginCreatorInterface& creator) {
  platform::keep_library_at(*reinterpret_cast<void* const*>(&creator));
}

}  // namespace

Registry& Registry::get() {
  static Registry& instance = *new Registry;
  return instance;
}

Registry::Registry() {
  add(efficient_nms_creator(), "");
  connect_plugins();
}

void Registry::add(IPluginCreatorInterface& creator, const std::string& space) {
  const Entry entry{&creator, text_of(creator.getPluginName()), text_of(creator.getPluginVersion()), space};
  const bool is_version_8 = creator.getTensorRTVersion() < NV_TENSORRT_VERSION_INT(10, 0, 0);
  if (is_version_8 != (NV_TENSORRT_MAJOR < 10)) {
    fail("'{}' was compiled for another version than the program. Use one INGOT_TENSORRT_MAJOR for both", entry.name);
  }
  keep_library_of(creator);
  const std::lock_guard lock(mutex_);
  // A header with REGISTER_TENSORRT_PLUGIN registers once for each file that includes it, and any of them will do.
  entries_.push_back(entry);
}

IPluginCreatorInterface* Registry::find(const std::string& name, const std::string& version, const std::string& space) {
  const std::lock_guard lock(mutex_);
  IPluginCreatorInterface* elsewhere = nullptr;
  for (const Entry& entry : entries_) {
    if (entry.name != name || (!version.empty() && entry.version != version)) continue;
    if (entry.space == space) return entry.creator;
    elsewhere = entry.creator;
  }
  return elsewhere;
}

void Registry::forget(const void* creator) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.creator == creator; });
}

bool Registry::registerCreator(IPluginCreatorInterface& creator, const char* space) noexcept {
  return guarded("registerCreator", [&] { add(creator, text_of(space)); });
}

IPluginCreatorInterface* Registry::getCreator(const char* name, const char* version, const char* space) noexcept {
  return guarded("getCreator", [&] { return find(text_of(name), text_of(version), text_of(space)); });
}

IPluginCreatorInterface* const* Registry::getAllCreators(int* count) noexcept {
  const std::lock_guard lock(mutex_);
  listed_.clear();
  for (const Entry& entry : entries_) {
    if (find(entry.name, entry.version, entry.space) == entry.creator) listed_.push_back(entry.creator);
  }
  *count = static_cast<int>(listed_.size());
  return listed_.data();
}

IPluginCreator* const* Registry::getPluginCreatorList(int* count) noexcept {
  const std::lock_guard lock(mutex_);
  getAllCreators(count);
  listed_v2_.clear();
  for (IPluginCreatorInterface* creator : listed_) {
    if (!creator->makesVersion3()) listed_v2_.push_back(static_cast<IPluginCreator*>(creator));
  }
  *count = static_cast<int>(listed_v2_.size());
  return listed_v2_.data();
}

IPluginResource* Registry::acquirePluginResource(const char* key, IPluginResource* resource) noexcept {
  return guarded("acquirePluginResource", [&] {
    const std::lock_guard lock(mutex_);
    if (!resources_.contains(text_of(key))) {
      std::unique_ptr<IPluginResource> clone(resource != nullptr ? resource->clone() : nullptr);
      if (!clone) fail("the resource for '{}' could not be cloned", key);
      resources_[key].resource = std::move(clone);
    }
    ++resources_[key].users;
    return resources_[key].resource.get();
  });
}

int Registry::releasePluginResource(const char* key) noexcept {
  int status = -1;
  guarded("releasePluginResource", [&] {
    const std::lock_guard lock(mutex_);
    if (!resources_.contains(text_of(key))) fail("no resource has the key '{}'", key);
    status = --resources_[key].users > 0 ? 0 : resources_.extract(key).mapped().resource->release();
  });
  return status;
}

Registry::PluginLibraryHandle Registry::loadLibrary(const char* path) noexcept {
  return guarded("loadLibrary", [&] {
    if (is_built_for_tensorrt(text_of(path))) {
      fail("{} was built against TensorRT. Build it again from its source, with Ingot's include/ and lib/", path);
    }
    // A bare name that is a file here means that file, and not a search.
    const std::filesystem::path file = std::filesystem::exists(path) ? std::filesystem::absolute(path) : path;
    void* library = platform::open_library(file);

    static LoggerFinder& finder = *new LoggerFinder;
    if (void* set = platform::find_symbol(library, "setLoggerFinder"))
      reinterpret_cast<void (*)(ILoggerFinder*)>(set)(&finder);
    for (const char* name : {"getCreators", "getPluginCreators"}) {
      const auto list =
          reinterpret_cast<IPluginCreatorInterface* const* (*)(int&)>(platform::find_symbol(library, name));
      int count = 0;
      IPluginCreatorInterface* const* creators = list != nullptr ? list(count) : nullptr;
      for (IPluginCreatorInterface* creator : std::span(creators, count))
        add(*creator, text_of(creator->getPluginNamespace()));
    }
    return library;
  });
}

}  // namespace ingot::nv
