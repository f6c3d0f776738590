#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ingot/model.h"

namespace ingot_tools::harness {

std::filesystem::path sample_file(const std::filesystem::path& folder, const std::string& name);

/// Fails unless the folder that `flag` gave has a file for each name.
void require_sample_files(const std::filesystem::path& folder, const std::vector<std::string>& names,
                          std::string_view flag = "--tensor_path");

/// One input's samples on disk: NAME.npy in a folder, or the rows of one coalesced file.
class SampleFiles {
 public:
  /// Fails unless every sample is there, and the first suits `input`. `names` must outlive it.
  SampleFiles(std::filesystem::path path, bool coalesced, const std::vector<std::string>& names,
              const ingot::TensorInfo& input);

  ingot::DType dtype() const { return first_.dtype(); }
  /// Of one sample, with no batch dimension.
  const ingot::Extents& shape() const { return shape_; }
  /// A host tensor with the sample's elements, valid while this object is.
  ingot::Tensor read(std::size_t index) const;

 private:
  std::filesystem::path file_of(std::size_t index) const;

  std::filesystem::path path_;
  bool coalesced_;
  const std::vector<std::string>& names_;
  ingot::Tensor first_;  // The first file's contents, which are every sample if it is coalesced.
  ingot::Extents shape_;
};

}  // namespace ingot_tools::harness
