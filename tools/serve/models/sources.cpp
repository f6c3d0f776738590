#include "serve/models/sources.h"

#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "common/files.h"
#include "common/values.h"

namespace ingot_tools::serve {
namespace {

namespace fs = std::filesystem;

std::string stamp_of_file(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  return fmt::format("{} {} {} {}.{}\n", file.string(), status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

/// Of a file, or of the files in a folder and down to `depth` folders below it.
std::string stamp_of(const fs::path& path, int depth = 4) {
  std::set<std::string> stamps{stamp_of_file(path)};
  std::error_code not_a_folder;
  for (const fs::path& entry : fs::directory_iterator(path, not_a_folder))
    stamps.insert(depth > 0 ? stamp_of(entry, depth - 1) : stamp_of_file(entry));
  return fmt::to_string(fmt::join(stamps, ""));
}

/// As for Triton, a folder is a version if its name is a number with no zero in front.
std::vector<std::int64_t> versions_in(const fs::path& folder) {
  std::vector<std::int64_t> versions;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const std::int64_t version = std::strtoll(name.c_str(), nullptr, 10);
    if (entry.is_directory() && version >= 0 && std::to_string(version) == name) versions.push_back(version);
  }
  return versions;
}

bool holds_language_model(const fs::path& folder) {
  return fs::exists(folder / "generation_config.json") || fs::exists(folder / "genai_config.json");
}

fs::path model_file_in(const fs::path& folder, const ModelConfig& config) {
  std::vector<std::string> names{"model.onnx", "model.plan", "model.engine"};
  if (config.platform() == "tensorrt_plan" || config.backend() == "tensorrt") std::swap(names[0], names[1]);
  if (!config.default_model_filename().empty()) names = {config.default_model_filename()};
  for (const std::string& name : names) {
    // A model with external weights may be a folder of that name.
    if (const fs::path file = folder / name; fs::exists(file))
      return fs::is_directory(file) ? file / "model.onnx" : file;
  }
  fail("{} has no {}", folder.string(), fmt::join(names, " or "));
}

std::vector<Source> sources_in_repository(const fs::path& folder) {
  Source common{.folder = folder};
  if (fs::exists(folder / "config.pbtxt")) common.config = read_config(folder / "config.pbtxt");
  const ModelConfig config = common.config.value_or(ModelConfig());
  if (!config.name().empty() && config.name() != folder.filename())
    fail("its config.pbtxt names it {:?}. The name must be the folder's", config.name());

  std::vector<Source> sources;
  for (const std::int64_t version : versions_to_serve(config, versions_in(folder))) {
    const fs::path own = folder / std::to_string(version);
    Source& source = sources.emplace_back(common);
    source.version = version;
    source.is_language_model = holds_language_model(own);
    source.file = source.is_language_model ? own : model_file_in(own, config);
    source.stamp = stamp_of(folder, 0) + stamp_of(own);
  }
  if (sources.empty()) fail("{0} has no version to serve. Put the model at {0}/1/model.onnx", folder.string());
  return sources;
}

bool is_name_on_hub(const fs::path& path) {
  const std::set<std::string> files{".onnx", ".engine", ".plan", ".trt"};
  return path.is_relative() && std::distance(path.begin(), path.end()) == 2 && !fs::exists(path.parent_path()) &&
         !files.contains(lower_case(path.extension().string()));
}

bool looks_like_repository(const fs::path& folder) {
  return std::ranges::any_of(fs::directory_iterator(folder), [](const fs::directory_entry& entry) {
    return entry.is_directory() && !versions_in(entry).empty();
  });
}

}  // namespace

std::string Origin::stamp() const { return stamp_of(path) + rival.string(); }

std::vector<Source> Origin::sources() const {
  if (!rival.empty()) fail("both {} and {} have this name", path.string(), rival.string());
  if (is_in_repository) return sources_in_repository(path);
  if (fs::is_directory(path) && looks_like_repository(path))
    fail("{0} is a repository of models. Give it as --model-repository={0}", path.string());
  return {{.file = path, .is_language_model = fs::is_directory(path) || is_name_on_hub(path), .stamp = stamp()}};
}

std::map<std::string, Origin> find_models(const Options& options) {
  std::map<std::string, Origin> found;
  for (const auto& [name, path] : options.models) found[name].path = path;
  for (const fs::path& repository : options.repositories) {
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(repository, error)) {
      const std::string name = entry.path().filename();
      if (!entry.is_directory() || name.starts_with('.')) continue;
      const auto [place, is_new] = found.try_emplace(name, entry.path(), true);
      if (!is_new) place->second.rival = entry.path();
    }
    if (error) fail_to("read", repository, error.value());
  }
  return found;
}

}  // namespace ingot_tools::serve
