#include "sample_files.h"

#include "common/console.h"
#include "engines.h"

namespace ingot_tools::harness {

std::filesystem::path sample_file(const std::filesystem::path& folder, const std::string& name) {
  return folder / (name.ends_with(".npy") ? name : name + ".npy");
}

void require_sample_files(const std::filesystem::path& folder, const std::vector<std::string>& names,
                          std::string_view flag) {
  for (const std::string& name : names) {
    const std::filesystem::path file = sample_file(folder, name);
    if (!std::filesystem::exists(file))
      fail("The map lists \"{}\", but {} does not exist. Check --map_path and {}", name, file.string(), flag);
  }
}

SampleFiles::SampleFiles(std::filesystem::path path, bool coalesced, const std::vector<std::string>& names,
                         const ingot::TensorInfo& input)
    : path_(std::move(path)), coalesced_(coalesced), names_(names) {
  if (!std::filesystem::exists(path_)) fail("--tensor_path: {} does not exist", path_.string());
  if (std::filesystem::is_directory(path_) == coalesced) {
    fail("--tensor_path: {} is a {}, so it needs --coalesced_tensor={}", path_.string(), coalesced ? "folder" : "file",
         !coalesced);
  }
  if (!coalesced) require_sample_files(path_, names);

  first_ = ingot::Tensor::load(file_of(0));
  shape_ = first_.shape();
  if (coalesced && (shape_.empty() || shape_[0] < std::ssize(names))) {
    fail("{} has the shape {}, but the map lists {} samples", path_.string(), shape_text(shape_), names.size());
  }
  if (coalesced || (shape_.size() == input.shape.size() && shape_[0] == 1)) shape_.erase(shape_.begin());
  const ingot::Extents taken(input.shape.begin() + 1, input.shape.end());
  if (dtype() != input.dtype || !fits(shape_, taken)) {
    fail(
        "A sample in {} is {} {}, but the engine's input \"{}\" takes {} {}. ingot-mlperf-prepare makes samples and an "
        "engine that agree",
        path_.string(), name_of(dtype()), shape_text(shape_), input.name, name_of(input.dtype), shape_text(taken));
  }
}

std::filesystem::path SampleFiles::file_of(std::size_t index) const {
  return coalesced_ ? path_ : sample_file(path_, names_[index]);
}

ingot::Tensor SampleFiles::read(std::size_t index) const {
  if (coalesced_) return rows(first_, index, 1);
  ingot::Tensor sample = ingot::Tensor::load(file_of(index));
  if (sample.dtype() != dtype() || sample.shape() != first_.shape()) {
    fail("{} is {} {}, but the first sample is {} {}", file_of(index).string(), name_of(sample.dtype()),
         shape_text(sample.shape()), name_of(dtype()), shape_text(first_.shape()));
  }
  return sample;
}

}  // namespace ingot_tools::harness
