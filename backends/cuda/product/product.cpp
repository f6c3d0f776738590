#include "cuda/product/product.h"

#include <algorithm>
#include <numeric>

#include "ir/views.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kVectorBytes = 16;

/// The one stride that steps through all of `axes`, given from the slowest.
std::optional<Expr> uniform_stride(const Operand& operand, const std::vector<int>& axes) {
  std::optional<Expr> fastest, expected;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (operand.shape[*axis] == 1) continue;
    if (expected && operand.strides[*axis] != *expected) return std::nullopt;
    if (!fastest) fastest = operand.strides[*axis];
    expected = operand.strides[*axis] * operand.shape[*axis];
  }
  return fastest.value_or(kVectorBytes);
}

/// Sets the first of three spatial axes apart. If no window spans it, its planes are simply more images.
bool separate_depth(Source& source) {
  op::Window& window = source.window;
  Operand &x = source.x, &weights = source.weights;
  const std::optional<Expr> line_stride = uniform_stride(weights, {2, 3}), plane_stride = uniform_stride(x, {0, 2});
  if (!line_stride) return false;
  const Depth depth{x.shape[2],
                    x.strides[2],
                    window.size[0],
                    window.strides[0],
                    window.dilations[0],
                    window.pads_before[0].offset(),
                    window.pads_after[0].offset()};
  if (plane_stride && depth.taps == 1 && depth.stride == 1 && depth.pad_before == 0 && depth.pad_after == 0) {
    x.shape[0] = x.shape[0] * depth.extent;
    x.strides[0] = *plane_stride;
  } else {
    source.depth = depth;
  }
  weights.shape[3] = weights.shape[3] * depth.taps;
  weights.strides[3] = *line_stride;
  for (Shape* axes : {&x.shape, &x.strides, &weights.shape, &weights.strides}) axes->erase(axes->begin() + 2);
  for (Ints* values : {&window.size, &window.strides, &window.dilations}) values->erase(values->begin());
  for (Coords* pads : {&window.pads_before, &window.pads_after}) pads->erase(pads->begin());
  return true;
}

/// Gives a 1-D convolution a height of 1.
bool flatten_conv(Product& product) {
  if (product.transposed || product.shape.size() > 5) return false;
  for (Source& source : product.sources) {
    op::Window& window = source.window;
    if (!static_extents(window.pads_before) || !static_extents(window.pads_after)) return false;
    if (window.size.size() == 3 && !separate_depth(source)) return false;
    if (window.size.size() == 2) continue;
    for (Operand* operand : {&source.x, &source.weights}) {
      operand->shape.insert(operand->shape.begin() + 2, 1);
      operand->strides.insert(operand->strides.begin() + 2, 0);
    }
    for (Ints* values : {&window.size, &window.strides, &window.dilations}) values->insert(values->begin(), 1);
    for (Coords* pads : {&window.pads_before, &window.pads_after}) pads->insert(pads->begin(), 0);
  }
  if (product.shape.size() == 5) product.planes = product.shape[2];
  product.images = product.shape[0] * product.planes;
  product.height = product.shape.size() == 3 ? 1 : product.shape.rbegin()[1];
  product.width = product.shape.back();
  product.view = product.view_of(product.deal_pixels(1, Ints(product.shape.size() - 2, 1)));
  return true;
}

bool flatten_matmul(Product& matmul) {
  Source& source = matmul.sources[0];
  const Operand a = source.x, b = source.weights;
  const std::size_t k = b.shape.size() - 2;
  std::vector<int> row_axes(a.shape.size() - 1);
  std::iota(row_axes.begin(), row_axes.end(), 0);
  const std::optional<Expr> row_stride = uniform_stride(a, row_axes);
  if (product(std::span(b.shape).first(k)) != 1 || !row_stride) return false;

  matmul.view = matmul.view_of(matmul.deal_matrices(0));
  matmul.images = matmul.height = 1;
  matmul.width = matmul.view.rows;
  source.x = {a.dtype, {1, a.shape.back(), 1, matmul.width}, {0, a.strides.back(), 0, *row_stride}, a.offset};
  source.weights = {
      b.dtype, {b.shape[k + 1], b.shape[k], 1, 1}, {b.strides[k + 1], b.strides[k], 0, 0}, b.offset, b.constant};
  return true;
}

}  // namespace

op::Window point_window(const Ints& strides) {
  const std::size_t rank = strides.size();
  return {Ints(rank, 1), strides, Ints(rank, 1), Coords(rank), Coords(rank)};
}

std::optional<Expr> Source::row_stride() const {
  const bool is_pointwise =
      !depth && taps() == Yx{1, 1} && strides() == Yx{1, 1} && pads_before() == Yx{} && pads_after() == Yx{};
  return is_pointwise ? uniform_stride(x, {0, 2, 3}) : std::nullopt;
}

bool Source::is_aligned(DType dtype) const {
  const auto elements = kVectorBytes / static_cast<std::int64_t>(size_of(dtype));
  const auto steps_well = [&](int axis) {
    return x.shape[axis] == 1 || (x.strides[axis] != 0 && x.strides[axis] % elements == 0);
  };
  return x.dtype == dtype && x.strides[1] == 1 && x.offset % elements == 0 && steps_well(0) && steps_well(2) &&
         steps_well(3) && (!depth || depth->extent == 1 || (depth->step != 0 && depth->step % elements == 0));
}

Product::Product(const Task& given) {
  const Task& task = given.is_pair() ? given.parts[0] : given;
  dtype = task.operand_type;
  result = task.outputs[0].dtype;
  shape = extents_of(task.nest.axes);
  sources.push_back({0, task.inputs[0], task.inputs[1]});
  const auto* conv = std::get_if<op::Conv>(&*task.anchor);
  if (conv == nullptr) return;
  is_conv = true;
  transposed = conv->transposed;
  groups = conv->groups;
  sources[0].window = conv->window;
  if (conv->shortcut_strides.empty()) return;
  sources.push_back({2, task.inputs[2], task.inputs[3], point_window(conv->shortcut_strides)});
}

Dealing Product::deal_matrices(std::size_t batch_axes) const {
  const auto first_row = shape.begin() + static_cast<std::ptrdiff_t>(batch_axes);
  return {{shape.begin(), first_row}, {first_row, shape.end() - 1}, shape.back()};
}

Dealing Product::deal_pixels(std::int64_t separate_groups, const Ints& phases) const {
  Dealing dealing{{separate_groups}, {shape[0]}, shape[1] / separate_groups};
  for (std::size_t i = 0; i < phases.size(); ++i) {
    dealing.batches.emplace_back(phases[i]);
    dealing.rows.push_back(shape[i + 2] / phases[i]);
  }
  return dealing;
}

MatrixView Product::view_of(const Dealing& dealing) const {
  const auto at = [dealing, by_pixels = is_conv](const Expr& batch, const Expr& row, const Expr& column) {
    Coords outer = unflatten(batch, dealing.batches);
    const Coords inner = unflatten(row, dealing.rows);
    if (!by_pixels) {
      outer.insert(outer.end(), inner.begin(), inner.end());
      outer.push_back(column);
      return outer;
    }
    Coords pixel{inner[0], outer[0] * dealing.columns + column};
    for (std::size_t i = 1; i < inner.size(); ++i) pixel.push_back(inner[i] * dealing.batches[i] + outer[i]);
    return pixel;
  };
  return {product(dealing.batches), product(dealing.rows), dealing.columns, at};
}

std::optional<Product> planar_product(const Task& task) {
  const std::optional<Op>& anchor = (task.is_pair() ? task.parts[0] : task).anchor;
  if (!anchor || !is<op::MatMul, op::Conv>(*anchor)) return std::nullopt;
  Product product(task);
  if (!(product.is_conv ? flatten_conv(product) : flatten_matmul(product))) return std::nullopt;
  const auto is_positive = [](const Expr& extent) { return extent.constant() > 0; };
  for (Source& source : product.sources) {
    const Operand& weights = source.weights;
    if (!weights.constant || !std::ranges::all_of(weights.shape, is_positive) || !static_extents(weights.strides) ||
        !weights.offset.constant()) {
      return std::nullopt;
    }
    source.x.shape[1] = weights.shape[1] * product.groups;  // The two are equal, but only these must be constant.
  }
  product.columns = product.sources[0].weights.shape[0].offset();
  return product;
}

}  // namespace ingot::cuda
