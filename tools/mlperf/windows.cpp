#include "windows.h"

#include <cmath>
#include <limits>

#include "common/values.h"
#include "engines.h"
#include "model_writer.h"

namespace ingot_tools::harness {
namespace {

std::int64_t window_side(const ingot::Engine& network) {
  const ingot::Extents &windows = network.inputs()[0].shape, &scores = network.outputs()[0].shape;
  const std::int64_t side = windows.back();
  const auto holds_cubes = [side](const ingot::Extents& shape) {
    return shape.size() == 5 && shape[1] > 0 && shape[2] == side && shape[3] == side && shape[4] == side;
  };
  if (network.inputs().size() != 1 || !holds_cubes(windows) || windows[1] != 1 || !holds_cubes(scores) ||
      side % 2 != 0) {
    fail(
        "The engine takes {} and gives {}, but for 3d-unet it must take Nx1xSxSxS and give NxCxSxSxS, for an even S. "
        "ingot-mlperf-prepare --model=3d-unet builds such an engine",
        shape_text(windows), shape_text(scores));
  }
  return side;
}

ingot::Engine cutter_for(const ingot::Engine& network, std::int64_t half) {
  constexpr std::int64_t kEnd = std::numeric_limits<std::int64_t>::max();
  ModelWriter model;
  const std::string volume = model.input("volume", network.inputs()[0].dtype, {-1, half, -1, half, -1, half});
  std::string tiles = model.node("Transpose", {volume}, {{"perm", ingot::Extents{0, 2, 4, 1, 3, 5}}});
  for (std::int64_t axis = 0; axis < 3; ++axis) {
    const auto part = [&](std::int64_t start, std::int64_t end) {
      return model.node("Slice", {tiles, model.integers({start}), model.integers({end}), model.integers({axis})});
    };
    tiles = model.node("Concat", {part(0, -1), part(1, kEnd)}, {{"axis", axis + 3}});
  }
  return model.build(tiles, network.device());
}

/// The weights of the tile that starts at `corner` of a window: the cube root of a Gaussian, as in the reference.
ingot::Tensor tile_weights(const ingot::Extents& corner, std::int64_t half) {
  const double centre = half - 0.5, deviation = half / 4.0;
  ingot::Tensor weights(ingot::DType::f32, {half, half, half});
  for (std::int64_t i = 0; float& weight : weights.values<float>()) {
    const std::int64_t z = corner[0] + i / half / half, y = corner[1] + i / half % half, x = corner[2] + i % half;
    const double distance = std::hypot(z - centre, y - centre, x - centre);
    weight = std::cbrt(std::exp(-0.5 * std::pow(distance / deviation, 2)));
    ++i;
  }
  return weights;
}

/// The sums are not divided by their weights, since that would change no voxel's best class.
ingot::Engine blender_for(const ingot::Engine& network, std::int64_t half, std::int64_t classes) {
  ModelWriter model;
  const auto cast = [&](const std::string& value, ingot::DType dtype) {
    return model.node("Cast", {value}, {{"to", static_cast<std::int64_t>(dtype)}});
  };
  const std::string scores =
      model.input("scores", network.outputs()[0].dtype, {-1, -1, -1, classes, 2 * half, 2 * half, 2 * half});
  std::vector<std::string> terms;
  for (int tile = 0; tile < 8; ++tile) {
    ingot::Extents starts(3), ends(3), pads(14);
    for (int axis = 0; axis < 3; ++axis) {
      const bool is_second = (tile >> axis & 1) != 0;
      starts[axis] = is_second ? half : 0;
      ends[axis] = starts[axis] + half;
      pads[is_second ? axis : axis + 7] = 1;
    }
    const std::string part =
        model.node("Slice", {scores, model.integers(starts), model.integers(ends), model.integers({4, 5, 6})});
    const std::string placed = model.node("Pad", {part, model.integers(pads)});
    terms.push_back(model.node("Mul", {cast(placed, ingot::DType::f32), model.constant(tile_weights(starts, half))}));
  }
  const std::string best = model.node("ArgMax", {model.node("Sum", terms)}, {{"axis", 3}, {"keepdims", 0}});
  const std::string labels =
      model.node("Transpose", {cast(best, ingot::DType::u8)}, {{"perm", ingot::Extents{0, 3, 1, 4, 2, 5}}});
  return model.build(labels, network.device());
}

ingot::Tensor as_tiles(const ingot::Tensor& volume, std::int64_t half) {
  const ingot::Extents& shape = volume.shape();
  return leading(volume, {shape[0] / half, half, shape[1] / half, half, shape[2] / half, half});
}

}  // namespace

WindowEngines::WindowEngines(const ingot::Engine& network)
    : side(window_side(network)),
      classes(network.outputs()[0].shape[1]),
      cutter(cutter_for(network, side / 2)),
      blender(blender_for(network, side / 2, classes)) {}

WindowGrid window_grid(const ingot::Extents& volume, std::int64_t side) {
  return {2 * volume[0] / side - 1, 2 * volume[1] / side - 1, 2 * volume[2] / side - 1};
}

void Windows::cut(const ingot::Tensor& volume, const ingot::Tensor& windows, const ingot::Stream& stream) {
  const std::int64_t side = engines_.side;
  const WindowGrid grid = window_grid(volume.shape(), side);
  cutter_.bind("volume", as_tiles(volume, side / 2));
  cutter_.bind("result", leading(windows, {grid[0], grid[1], grid[2], side, side, side}));
  cutter_.enqueue(stream);
}

void Windows::blend(const ingot::Tensor& scores, const ingot::Tensor& labels, const ingot::Stream& stream) {
  const std::int64_t side = engines_.side;
  const WindowGrid grid = window_grid(labels.shape(), side);
  blender_.bind("scores", leading(scores, {grid[0], grid[1], grid[2], engines_.classes, side, side, side}));
  blender_.bind("result", as_tiles(labels, side / 2));
  blender_.enqueue(stream);
}

}  // namespace ingot_tools::harness
