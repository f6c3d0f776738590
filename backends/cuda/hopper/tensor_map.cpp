#include "cuda/hopper/tensor_map.h"

#include <algorithm>

#include "cuda/device/driver.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kEncoding = "describing a tensor to the copy engine";

CUtensorMapSwizzle swizzle_for(int row_bytes) {
  return row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
         : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                           : CU_TENSOR_MAP_SWIZZLE_32B;
}

/// Drivers up to CUDA 13.1 set a flag that makes the engine fault on tensors under 128 KiB.
void mend(CUtensorMap& map, cuuint64_t reach) {
  static const int version = [] {
    int found = 0;
    check(driver().cuDriverGetVersion(&found), kEncoding);
    return found;
  }();
  if (version <= 13010 && reach < 128 << 10) map.opaque[1] &= ~(cuuint64_t{1} << 21);
}

/// How windows move along one spatial axis.
struct Sweep {
  std::int64_t stride, span, pad_before, pad_after;
  /// How far the last window's corner lies from the last pixel.
  std::int64_t upper_corner() const { return pad_after - span; }
};

/// From the fastest axis.
std::vector<Sweep> sweeps_of(const Source& source) {
  std::vector<Sweep> all;
  for (const int axis : {1, 0}) {
    all.push_back({source.strides()[axis], (source.taps()[axis] - 1) * source.dilations()[axis],
                   source.pads_before()[axis], source.pads_after()[axis]});
  }
  if (const auto& z = source.depth)
    all.push_back({z->stride, (z->taps - 1) * z->dilation, z->pad_before, z->pad_after});
  return all;
}

}  // namespace

TensorMapForm::TensorMapForm(Formulas& formulas, const Source& source, int row_bytes)
    : slot_(source.slot),
      row_bytes_(row_bytes),
      element_bytes_(static_cast<std::int64_t>(size_of(source.x.dtype))),
      offset_(formulas.add(source.x.offset)) {
  for (const int axis : {1, 3, 2, 0}) {
    if (axis == 0 && source.depth)
      axes_.emplace_back(formulas.add(source.depth->extent), formulas.add(source.depth->step));
    axes_.emplace_back(formulas.add(source.x.shape[axis]), formulas.add(source.x.strides[axis]));
  }
  box_[0] = row_bytes / element_bytes_;
}

void TensorMapForm::slide(const Source& source) {
  for (const Sweep& along : sweeps_of(source)) {
    lower_corner_.push_back(static_cast<int>(-along.pad_before));
    upper_corner_.push_back(static_cast<int>(along.upper_corner()));
    steps_[lower_corner_.size()] = along.stride;
  }
}

TensorMapForm TensorMapForm::rows(Formulas& formulas, const Source& source, int row_bytes, int count) {
  TensorMapForm form(formulas, source, row_bytes);
  form.box_[1] = count;
  if (const std::optional<Expr> row_stride = source.row_stride()) {
    const Shape& shape = source.x.shape;
    form.axes_ = {form.axes_[0], {formulas.add(shape[0] * shape[2] * shape[3]), formulas.add(*row_stride)}};
  } else {
    form.slide(source);
  }
  return form;
}

TensorMapForm TensorMapForm::band(Formulas& formulas, const Source& source, int row_bytes, int count) {
  TensorMapForm form(formulas, source, row_bytes);
  form.box_[1] = count;
  Source padded;
  padded.window.pads_before = source.window.pads_before;
  form.slide(padded);
  return form;
}

TensorMapForm TensorMapForm::patches(Formulas& formulas, const Source& source, int row_bytes, Yx size) {
  TensorMapForm form(formulas, source, row_bytes);
  form.box_[1] = size[1];
  form.box_[2] = size[0];
  return form;
}

CUtensorMap TensorMapForm::encode(const Formulas::Values& sizes, std::span<void* const> buffers) const {
  std::array<cuuint64_t, kMostAxes> extents{static_cast<cuuint64_t>(sizes[axes_[0].first])}, strides{};
  cuuint64_t reach = round_up(element_bytes_ * sizes[axes_[0].first], 16);
  for (std::size_t axis = 1; axis < axes_.size(); ++axis) {
    extents[axis] = sizes[axes_[axis].first];
    // An axis of one element may have any stride, but the driver checks it all the same.
    strides[axis - 1] = extents[axis] == 1 ? reach : element_bytes_ * sizes[axes_[axis].second];
    reach = std::max(reach, strides[axis - 1] * extents[axis]);
  }
  void* const address = static_cast<char*>(buffers[slot_]) + element_bytes_ * sizes[offset_];
  // The copy engine rounds to TF32, where wgmma would only drop bits.
  const auto element = element_bytes_ == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                       : element_bytes_ == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                             : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  CUtensorMap map;
  const auto encode_as = [&](auto function, auto... window) {
    check(function(&map, element, axes_.size(), address, extents.data(), strides.data(), window..., steps_.data(),
                   CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_for(row_bytes_), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
          kEncoding);
  };
  if (lower_corner_.empty()) {
    encode_as(driver().cuTensorMapEncodeTiled, box_.data());
  } else {
    encode_as(driver().cuTensorMapEncodeIm2col, lower_corner_.data(), upper_corner_.data(), box_[0], box_[1]);
  }
  mend(map, reach);
  return map;
}

bool is_streamable(const Product& product) {
  const auto is_mappable = [&](const Source& source) {
    const std::int64_t limit = source.depth ? 16 : 128;  // The spatial axes share 16 bits.
    const auto fits = [&](const Sweep& along) {
      return along.stride <= 8 && std::abs(along.pad_before) < limit && std::abs(along.upper_corner()) < limit &&
             along.span < 2 * limit;
    };
    return source.is_aligned(product.dtype) && std::ranges::all_of(sweeps_of(source), fits);
  };
  return product.groups == 1 && std::ranges::all_of(product.sources, is_mappable);
}

}  // namespace ingot::cuda
