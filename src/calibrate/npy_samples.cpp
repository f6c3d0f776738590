// Samples from a folder of .npy files, which are read one at a time.
#include <set>

#include "base/fail.h"
#include "ingot/quantisation.h"
#include "plan/profile.h"

namespace ingot {
namespace {

using Path = std::filesystem::path;

/// Hidden files are left out: macOS puts one beside each file that it copies.
std::set<Path> npy_names_in(const Path& folder) {
  std::set<Path> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const Path name = entry.path().filename();
    if ((name.extension() == ".npy" || name.extension() == ".NPY") && !name.string().starts_with('.'))
      names.insert(name);
  }
  if (error) fail(ErrorCode::io, "cannot read the samples in '{}': {}", folder.string(), error.message());
  if (names.empty())
    fail(ErrorCode::invalid_argument, "'{}' has no .npy files: save the samples with numpy.save", folder.string());
  return names;
}

/// For each sample, the file of each input.
std::vector<std::map<std::string, Path>> sample_files(const Path& folder, std::span<const TensorInfo> inputs) {
  std::error_code missing;
  if (inputs.size() == 1 && std::filesystem::is_regular_file(folder, missing)) return {{{inputs[0].name, folder}}};
  if (!std::filesystem::is_directory(folder, missing))
    fail(ErrorCode::io, "'{}' is not a folder of samples", folder.string());

  std::map<Path, std::map<std::string, Path>> by_name;
  for (const TensorInfo& input : inputs) {
    Path own = folder / Path(input.name).relative_path();
    if (!std::filesystem::is_directory(own, missing)) {
      if (inputs.size() > 1) {
        fail(ErrorCode::invalid_argument,
             "'{}' is missing: the inputs {} each need a folder of .npy files, with matching names", own.string(),
             names_text(inputs));
      }
      own = folder;
    }
    for (const Path& name : npy_names_in(own)) by_name[name][input.name] = own / name;
  }
  std::vector<std::map<std::string, Path>> samples;
  for (const auto& [name, files] : by_name) {
    for (const TensorInfo& input : inputs) {
      if (files.contains(input.name)) continue;
      fail(ErrorCode::invalid_argument, "the sample '{}' has no file of the same name for the input '{}'",
           files.begin()->second.string(), input.name);
    }
    samples.push_back(files);
  }
  return samples;
}

}  // namespace

Samples npy_samples(const std::filesystem::path& folder, std::span<const TensorInfo> inputs) {
  return [samples = sample_files(folder, inputs)](const std::function<void(const Tensors&)>& use) {
    for (const std::map<std::string, Path>& files : samples) {
      Tensors tensors;
      for (const auto& [input, file] : files) tensors[input] = Tensor::load(file);
      try {
        use(tensors);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::invalid_argument) throw;
        fail(error.code(), "'{}': {}", files.begin()->second.string(), error.what());
      }
    }
  };
}

}  // namespace ingot
