#pragma once

#include <filesystem>
#include <map>

#include "library.h"
#include "windows.h"

namespace ingot_tools::harness {

/// 3D-UNet's samples: volumes of any size, which run one at a time, as batches of sliding windows. A response is the
/// UINT8 class of each voxel.
class Volumes final : public Library {
 public:
  explicit Volumes(const Sources& sources);

  std::unique_ptr<Lane> lane(std::size_t device, const Lane::Setup& setup) const override;
  std::string description() const override;

  /// DxHxW, on that device with --start_from_device, and otherwise in pinned memory.
  const ingot::Tensor& volume(std::int32_t row, std::size_t device) const {
    return held_.at(loaded()[row])[sources_.options.start_from_device ? device : 0];
  }

 private:
  void read_loaded() override;
  std::vector<ingot::Tensor> read(mlperf::QuerySampleIndex sample) const;

  Sources sources_;
  std::vector<WindowEngines> window_engines_;
  std::map<mlperf::QuerySampleIndex, std::vector<ingot::Tensor>> held_;
};

}  // namespace ingot_tools::harness
