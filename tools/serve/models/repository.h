#pragma once

#include "serve/models/sources.h"

namespace ingot_tools::serve {

/// The models that are served. A version stays in service until its successor has loaded, and then finishes the
/// requests that hold it. Any thread may look models up, but only one at a time may load or unload.
class Repository {
 public:
  explicit Repository(Facilities& facilities);

  /// Brings the models in line with their files. Returns whether all that should load did, and prints why if not.
  /// With `only_settled`, it leaves alone a model that has changed since the last call, as it may be half written.
  bool refresh(bool only_settled = false);
  /// For clients. These throw, and a failure leaves what was there.
  void load(const std::string& name);
  void unload(const std::string& name);
  /// Frees the models that are out of service and that no request holds. It may wait for their devices.
  void free_retired();

  /// The latest if `version` is empty. Refuses with 404 if there is none, and with 503 if it is loading.
  std::shared_ptr<Model> find(const std::string& name, const std::string& version) const;
  std::vector<std::shared_ptr<Model>> all() const;

  struct Entry {
    std::map<std::int64_t, std::shared_ptr<Model>> versions;
    bool is_wanted = false, is_loading = false;
    std::string failure;
    std::string seen, tried;  ///< Stamps.
  };
  std::map<std::string, Entry> entries() const;

 private:
  void load_from(const std::string& name, const Origin& origin);
  void replace(Entry& entry, std::map<std::int64_t, std::shared_ptr<Model>> versions);
  Entry& entry_for(const std::string& name, const Origin& origin);
  void check_control() const;

  Facilities& facilities_;
  mutable std::mutex mutex_;  // The thread that loads takes it only to write.
  std::map<std::string, Entry> entries_;
  std::vector<std::shared_ptr<Model>> retired_;
};

}  // namespace ingot_tools::serve
