#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "common/values.h"

namespace ingot::nv {

class Registry final : public Reports<IPluginRegistry> {
 public:
  /// It is never destroyed, so static creators may go at any time.
  static Registry& get();

  /// The creator in this namespace, or else in any. An empty version stands for any. Null if there is none.
  IPluginCreatorInterface* find(const std::string& name, const std::string& version, const std::string& space);
  void forget(const void* creator);

  bool registerCreator(IPluginCreatorInterface& creator, const char* space) noexcept override;
  bool deregisterCreator(const IPluginCreatorInterface& creator) noexcept override { return forget(&creator), true; }
  IPluginCreatorInterface* getCreator(const char* name, const char* version, const char* space) noexcept override;
  IPluginCreatorInterface* const* getAllCreators(int* count) noexcept override;
  IPluginCreator* const* getPluginCreatorList(int* count) noexcept override;
  PluginLibraryHandle loadLibrary(const char* path) noexcept override;
  IPluginResource* acquirePluginResource(const char* key, IPluginResource* resource) noexcept override;
  int releasePluginResource(const char* key) noexcept override;

 private:
  struct Entry {
    IPluginCreatorInterface* creator;
    std::string name, version, space;
  };

  struct SharedResource {
    std::unique_ptr<IPluginResource> resource;
    int users = 0;
  };

  Registry();
  void add(IPluginCreatorInterface& creator, const std::string& space);

  std::recursive_mutex mutex_;
  std::vector<Entry> entries_;
  std::map<std::string, SharedResource> resources_;
  std::vector<IPluginCreatorInterface*> listed_;
  std::vector<IPluginCreator*> listed_v2_;
};

}  // namespace ingot::nv
