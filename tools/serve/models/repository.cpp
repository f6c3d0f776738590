#include "serve/models/repository.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

namespace ingot_tools::serve {

Repository::Repository(Facilities& facilities) : facilities_(facilities) {
  const std::map<std::string, Origin> found = find_models(facilities.options);
  for (const std::string& name : facilities.options.first_models) {
    if (name != "*" && !found.contains(name))
      fail("--load-model: there is no model {:?}. The models are {}", name, std::views::keys(found));
  }
  for (const auto& [name, origin] : found) {
    Entry& entry = entry_for(name, origin);
    const auto is_named = [&](const std::string& given) { return given == "*" || given == name; };
    entry.is_wanted |= std::ranges::any_of(facilities.options.first_models, is_named);
    entry.is_loading = entry.is_wanted;
  }
}

Repository::Entry& Repository::entry_for(const std::string& name, const Origin& origin) {
  const bool is_wanted = !origin.is_in_repository || facilities_.options.control != Control::on_request;
  const std::scoped_lock lock(mutex_);
  return entries_.try_emplace(name, Entry{.is_wanted = is_wanted}).first->second;
}

bool Repository::refresh(bool only_settled) {
  const std::map<std::string, Origin> found = find_models(facilities_.options);
  for (auto& [name, entry] : entries_) {
    if (!found.contains(name)) replace(entry, {});
  }
  std::unique_lock lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return !found.contains(entry.first); });
  lock.unlock();

  bool all_loaded = true;
  for (const auto& [name, origin] : found) {
    try {
      Entry& entry = entry_for(name, origin);
      const std::string stamp = origin.stamp();
      lock.lock();
      const bool has_settled = std::exchange(entry.seen, stamp) == stamp;
      lock.unlock();
      if (entry.is_wanted && (!only_settled || (has_settled && entry.tried != stamp))) load_from(name, origin);
    } catch (const std::exception& error) {
      print(ingot::Severity::error, fmt::format("Cannot load {}: {}", name, error.what()));
      all_loaded = false;
    }
  }
  return all_loaded;
}

void Repository::load_from(const std::string& name, const Origin& origin) {
  Entry& entry = entry_for(name, origin);
  const auto set_state = [&](bool is_loading, std::string failure, std::string stamp) {
    const std::scoped_lock lock(mutex_);
    entry.is_loading = is_loading;
    entry.failure = std::move(failure);
    entry.tried = std::move(stamp);
  };
  set_state(true, "", origin.stamp());
  try {
    std::map<std::int64_t, std::shared_ptr<Model>> versions;
    for (const Source& source : origin.sources()) {
      const auto old = entry.versions.find(source.version);
      const bool is_same = old != entry.versions.end() && old->second->stamp == source.stamp;
      if (!is_same) info("Loading version {} of {}", source.version, name);
      versions[source.version] = is_same ? old->second : std::make_shared<Model>(name, source, facilities_);
    }
    replace(entry, std::move(versions));
    set_state(false, "", entry.tried);
  } catch (const std::exception& error) {
    set_state(false, error.what(), entry.tried);
    throw;
  }
}

void Repository::replace(Entry& entry, std::map<std::int64_t, std::shared_ptr<Model>> versions) {
  const std::scoped_lock lock(mutex_);
  for (auto& [version, model] : entry.versions) {
    if (!versions.contains(version) || versions.at(version) != model) retired_.push_back(std::move(model));
  }
  entry.versions = std::move(versions);
}

void Repository::check_control() const {
  if (facilities_.options.control != Control::on_request)
    fail("clients may load and unload models only under --model-control-mode=explicit");
}

void Repository::load(const std::string& name) {
  check_control();
  const std::map<std::string, Origin> found = find_models(facilities_.options);
  if (!found.contains(name)) refuse(Status::not_found, "there is no model {} in the repository", excerpt(name));
  load_from(name, found.at(name));
  const std::scoped_lock lock(mutex_);
  entries_.at(name).is_wanted = true;
}

void Repository::unload(const std::string& name) {
  check_control();
  if (!entries_.contains(name)) refuse(Status::not_found, "there is no model {} in the repository", excerpt(name));
  replace(entries_.at(name), {});
  const std::scoped_lock lock(mutex_);
  entries_.at(name).is_wanted = false;
}

void Repository::free_retired() {
  std::vector<std::shared_ptr<Model>> unused;  // Destroyed outside the lock.
  const std::scoped_lock lock(mutex_);
  for (std::shared_ptr<Model>& model : retired_) {
    if (model.use_count() == 1) unused.push_back(std::move(model));
  }
  std::erase(retired_, nullptr);
}

std::shared_ptr<Model> Repository::find(const std::string& name, const std::string& version) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end())
    refuse(Status::not_found, "there is no model {}. The models are {}", excerpt(name), std::views::keys(entries_));
  const Entry& entry = found->second;
  if (entry.versions.empty() && entry.is_loading) refuse(Status::unavailable, "{:?} is loading. Try again", name);
  if (entry.versions.empty()) refuse(Status::not_found, "{:?} is not loaded. See the repository's index", name);
  for (const auto& [number, model] : entry.versions | std::views::reverse) {
    if (version.empty() || version == "-1" || version == model->version) return model;
  }
  refuse(Status::not_found, "{:?} has no version {}. Its versions are {}", name, excerpt(version),
         std::views::keys(entry.versions));
}

std::vector<std::shared_ptr<Model>> Repository::all() const {
  std::vector<std::shared_ptr<Model>> models;
  for (const auto& [name, entry] : entries())
    std::ranges::copy(std::views::values(entry.versions), std::back_inserter(models));
  return models;
}

std::map<std::string, Repository::Entry> Repository::entries() const {
  const std::scoped_lock lock(mutex_);
  return entries_;
}

}  // namespace ingot_tools::serve
