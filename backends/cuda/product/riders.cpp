#include "cuda/product/riders.h"

#include <fmt/format.h>

#include <algorithm>

#include "cuda/emit/members.h"
#include "ir/views.h"

namespace ingot::cuda {

bool makes_moments(const Task& pair) {
  const Task& second = pair.parts[1];
  const Operand& moments = second.outputs[0];
  return is<op::MatMul>(*pair.parts[0].anchor) && size_of(second.inputs[0].dtype) > 1 && second.meaning &&
         is<op::Moments>(*second.meaning) && moments.dtype == DType::f32 && moments.offset == 0 &&
         moments.strides == dense_strides(moments.shape);
}

std::optional<Pooling> Pooling::of(const Task& task, const Product& product) {
  if (!task.is_pair()) return Pooling();
  const Task& second = task.parts[1];
  const auto* pool = second.meaning ? std::get_if<op::Pool>(&*second.meaning) : nullptr;
  if (pool == nullptr || pool->mode != op::Pool::Mode::max || product.columns % 8 != 0) return std::nullopt;
  constexpr std::array kTypes{DType::f32, DType::f16, DType::bf16, DType::i8, DType::u8};
  if (std::ranges::count(kTypes, product.result) == 0) return std::nullopt;
  const op::Window& window = pool->window;
  const std::optional<Extents> pads = static_extents(window.pads_before);
  const std::int64_t size = window.size[0], stride = window.strides[0];
  if (window.size != Ints{size, size} || window.strides != Ints{stride, stride} || window.dilations != Ints{1, 1} ||
      size > 3 || stride > size || !pads || std::ranges::min(*pads) < 0 ||
      !Source{.x = second.outputs[0]}.is_aligned(product.result)) {
    return std::nullopt;
  }
  return Pooling{size, stride, {(*pads)[0], (*pads)[1]}};
}

Expr Pooling::patches_along(const Task& task, const Product& product, int axis, std::int64_t pixels) const {
  Expr for_pixels = ceil_div((axis == 0 ? product.height : product.width) + pads[axis], windows(pixels) * stride);
  if (!task.is_pair()) return for_pixels;
  const Expr for_windows = ceil_div(task.outputs[0].shape[2 + axis], windows(pixels));
  return task.keeps_first_result() ? max(for_pixels, for_windows) : for_windows;
}

std::string Pooling::print(const Task& task, const Product& product, Yx patch) const {
  std::string store;
  if (task.is_pair()) {
    const Operand& y = task.outputs[0];
    const Coords at = variables_over(y.shape);
    store = fmt::format("if (i1 < {} && i2 < {} && i3 < {}) *reinterpret_cast<uint4*>(a.out0 + {}) = values;",
                        cuda::print(y.shape[1]), cuda::print(y.shape[2]), cuda::print(y.shape[3]),
                        cuda::print(y.address(at)));
  }
  const std::string window = print_ints({{"kSize", size},
                                         {"kStride", stride},
                                         {"kPadY", pads[0]},
                                         {"kPadX", pads[1]},
                                         {"kDown", windows(patch[0])},
                                         {"kAcross", windows(patch[1])}});
  return fmt::format(R"(  struct Pool {{
    using Element = {};
    {}    static DEVICE void store(const Arguments& a, Index i0, Index i1, Index i2, Index i3, uint4 values) {{ {} }}
  }};
)",
                     storage_type(product.result), window, store);
}

}  // namespace ingot::cuda
