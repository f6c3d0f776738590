// The transforms of Winograd's F(4x4, 3x3), which makes 4x4 outputs from 6x6 inputs with 36 products instead of 144.
// A transformed array has 36 planes, `plane` floats apart, one for each product.
#pragma once

#include <cstdint>

namespace ingot::cpu {

inline constexpr int kWinogradOutputs = 4;  ///< Along each axis of a tile.
inline constexpr int kWinogradInputs = 6;
inline constexpr int kWinogradPlanes = kWinogradInputs * kWinogradInputs;

struct WinogradTransforms {
  /// Reads `channels`, a multiple of 16, from `first` on in each of a tile's 36 pixels.
  void (*input)(const float* const* pixels, std::int64_t first, std::int64_t channels, float* out, std::int64_t plane);
  /// From weights[channels, 9, panel] to planes of [channels, panel].
  void (*weights)(const float* weights, std::int64_t channels, float* out, std::int64_t plane);
  /// From planes of [panel] to out[height, width, panel], the part of the tile that lies inside the image.
  void (*output)(const float* sums, std::int64_t plane, int height, int width, float* out);
};

const WinogradTransforms& winograd_transforms();

}  // namespace ingot::cpu
