#include "cuda/hopper/tensor_map.h"

#include <algorithm>

#include "cuda/device/driver.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kDoing = "describing a tensor to the copy engine";

CUtensorMapSwizzle swizzle_for(int row_bytes) {
  return row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
         : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                           : CU_TENSOR_MAP_SWIZZLE_32B;
}

/// The source's pixels, from the fastest axis.
struct Pixels {
  Pixels(const Source& source, const Bindings& symbols, void* buffer)
      : size(static_cast<std::int64_t>(size_of(source.x.dtype))),
        address(static_cast<char*>(buffer) + size * source.x.offset.evaluate(symbols)) {
    const Extents shape = evaluate(source.x.shape, symbols), given = evaluate(source.x.strides, symbols);
    extents[0] = shape[1];
    reach = (size * shape[1] + 15) / 16 * 16;
    for (int i = 0; const int axis : {3, 2, 0}) {
      // An axis of one element may have any stride, but the driver checks it all the same.
      strides[i] = shape[axis] == 1 ? reach : size * given[axis];
      reach = std::max<cuuint64_t>(reach, strides[i] * shape[axis]);
      extents[++i] = shape[axis];
    }
  }

  /// Drivers up to CUDA 13.1 set a flag that makes the engine fault on tensors under 128 KiB.
  CUtensorMap mend(CUtensorMap map) const {
    int version = 0;
    check(driver().cuDriverGetVersion(&version), kDoing);
    if (version <= 13010 && reach < 128 << 10) map.opaque[1] &= ~(cuuint64_t{1} << 21);
    return map;
  }

  CUtensorMapDataType element() const {
    return size == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
  }

  std::int64_t size;
  void* address;
  std::array<cuuint64_t, 4> extents{};
  std::array<cuuint64_t, 3> strides{};
  cuuint64_t reach = 0;
};

CUtensorMap map_tiles(const Pixels& pixels, std::span<const cuuint32_t> box, int row_bytes) {
  constexpr std::array<cuuint32_t, 4> kSteps{1, 1, 1, 1};
  CUtensorMap map;
  check(driver().cuTensorMapEncodeTiled(&map, pixels.element(), box.size(), pixels.address, pixels.extents.data(),
                                        pixels.strides.data(), box.data(), kSteps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                        swizzle_for(row_bytes), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        kDoing);
  return pixels.mend(map);
}

/// How far the last window's corner lies from the last pixel.
std::int64_t upper_corner(const Source& source, int axis) {
  return source.pads_after()[axis] - (source.taps()[axis] - 1) * source.dilations()[axis];
}

CUtensorMap map_windows(const Source& source, const Pixels& pixels, std::span<const cuuint32_t> box, int row_bytes) {
  const std::array lower{static_cast<int>(-source.pads_before()[1]), static_cast<int>(-source.pads_before()[0])};
  const std::array upper{static_cast<int>(upper_corner(source, 1)), static_cast<int>(upper_corner(source, 0))};
  const std::array<cuuint32_t, 4> steps{1, static_cast<cuuint32_t>(source.strides()[1]),
                                        static_cast<cuuint32_t>(source.strides()[0]), 1};
  CUtensorMap map;
  check(driver().cuTensorMapEncodeIm2col(&map, pixels.element(), 4, pixels.address, pixels.extents.data(),
                                         pixels.strides.data(), lower.data(), upper.data(), box[0], box[1],
                                         steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_for(row_bytes),
                                         CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        kDoing);
  return pixels.mend(map);
}

}  // namespace

CUtensorMap map_rows(const Source& source, const Bindings& symbols, void* buffer, int row_bytes, int rows) {
  const std::array<cuuint32_t, 2> box{static_cast<cuuint32_t>(row_bytes / size_of(source.x.dtype)),
                                      static_cast<cuuint32_t>(rows)};
  if (const std::optional<Expr> row_stride = source.row_stride()) {
    Source matrix = source;
    matrix.x.shape = {1, source.channels(), 1, source.x.shape[0] * source.x.shape[2] * source.x.shape[3]};
    matrix.x.strides[3] = *row_stride;
    return map_tiles(Pixels(matrix, symbols, buffer), box, row_bytes);
  }
  return map_windows(source, Pixels(source, symbols, buffer), box, row_bytes);
}

CUtensorMap map_band(const Source& source, const Bindings& symbols, void* buffer, int row_bytes, int rows) {
  const std::array<cuuint32_t, 2> box{static_cast<cuuint32_t>(row_bytes / size_of(source.x.dtype)),
                                      static_cast<cuuint32_t>(rows)};
  Source padded;
  padded.window.pads_before = source.window.pads_before;
  return map_windows(padded, Pixels(source, symbols, buffer), box, row_bytes);
}

CUtensorMap map_patches(const Source& source, const Bindings& symbols, void* buffer, int row_bytes, Yx size) {
  const std::array<cuuint32_t, 4> box{static_cast<cuuint32_t>(row_bytes / size_of(source.x.dtype)),
                                      static_cast<cuuint32_t>(size[1]), static_cast<cuuint32_t>(size[0]), 1};
  return map_tiles(Pixels(source, symbols, buffer), box, row_bytes);
}

bool is_streamable(const Product& product) {
  const auto is_mappable = [&](const Source& source) {
    const auto fits = [&](int axis) {
      return source.strides()[axis] <= 8 && std::abs(source.pads_before()[axis]) < 128 &&
             std::abs(upper_corner(source, axis)) < 128 && (source.taps()[axis] - 1) * source.dilations()[axis] < 256;
    };
    return source.is_aligned(product.dtype) && fits(0) && fits(1);
  };
  return product.groups == 1 && std::ranges::all_of(product.sources, is_mappable);
}

}  // namespace ingot::cuda
