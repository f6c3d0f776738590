// Sliding cubic windows, which overlap by half. A volume is a grid of tiles of half a window's side, so a window is
// eight tiles, and each tile's scores come from at most eight windows.
#pragma once

#include <array>
#include <cstdint>

#include "ingot/engine.h"

namespace ingot_tools::harness {

/// The engines that cut volumes into windows and join the windows' scores, on one device.
struct WindowEngines {
  /// For a network from Nx1xSxSxS windows to NxCxSxSxS scores. Fails for any other.
  explicit WindowEngines(const ingot::Engine& network);

  std::int64_t side, classes;
  ingot::Engine cutter, blender;
};

/// The windows along each axis of a volume.
using WindowGrid = std::array<std::int64_t, 3>;
WindowGrid window_grid(const ingot::Extents& volume, std::int64_t side);
inline std::int64_t window_count(const WindowGrid& grid) { return grid[0] * grid[1] * grid[2]; }

/// Runs those engines. Volumes and labels are DxHxW, and all tensors are on the device.
class Windows {
 public:
  explicit Windows(const WindowEngines& engines)
      : engines_(engines), cutter_(engines.cutter.context()), blender_(engines.blender.context()) {}

  /// Queues the copy of each window to a row of `windows`.
  void cut(const ingot::Tensor& volume, const ingot::Tensor& windows, const ingot::Stream& stream);
  /// Queues the choice of each voxel's best class, as UINT8, from scores that are weighted towards their windows'
  /// centres.
  void blend(const ingot::Tensor& scores, const ingot::Tensor& labels, const ingot::Stream& stream);

 private:
  const WindowEngines& engines_;
  ingot::Context cutter_, blender_;
};

}  // namespace ingot_tools::harness
