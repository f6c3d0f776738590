// Operators with a sliding window: convolutions and pools.
#include "onnx/ops/products.h"
#include "onnx/rule/common.h"
#include "sym/periodic.h"

namespace ingot::importer {
namespace {

Ints per_axis(NodeContext& n, std::string_view attribute, std::size_t count, std::int64_t otherwise) {
  Ints numbers = n.get(attribute, Ints{});
  if (numbers.empty()) numbers.assign(count, otherwise);
  if (numbers.size() != count) invalid("'{}' must hold {} numbers, not {}", attribute, count, numbers.size());
  if (otherwise > 0 && std::ranges::any_of(numbers, [](std::int64_t number) { return number < 1; })) {
    invalid("'{}' must be positive", attribute);
  }
  return numbers;
}

std::string_view auto_pad(NodeContext& n) {
  return n.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Expr reach(const op::Window& window, int axis) { return Expr(window.size[axis] - 1) * window.dilations[axis] + 1; }

/// An odd amount goes mostly to the end for SAME_UPPER, and otherwise to the start.
void share_padding(NodeContext& n, op::Window& window, int axis, const Expr& total) {
  window.pads_before[axis] = max(auto_pad(n) == "SAME_UPPER" ? total / 2 : total - total / 2, 0);
  window.pads_after[axis] = total - window.pads_before[axis];
}

Value with_bias(NodeContext& n, Value y) { return n.has(2) ? y + along(n.input(2), 1, y.rank()) : y; }

Items conv(NodeContext& n) { return {with_bias(n, convolve(n, n.input(0), n.input(1)))}; }

Items conv_transpose(NodeContext& n) {
  const Value x = n.input(0, 3, kMaxRank), weights = n.input(1, x.rank(), x.rank());
  const int rank = x.rank() - 2;
  op::Window window = read_window(n, kernel_size(n, weights), part(x.shape(), 2));
  const Ints extra = per_axis(n, "output_padding", rank, 0);
  Ints wanted = n.get("output_shape", Ints{});
  if (std::ssize(wanted) == x.rank()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && std::ssize(wanted) != rank) invalid("output_shape must hold {} numbers", rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Expr& extent = x.dim(axis + 2);
    if (!wanted.empty() || auto_pad(n).starts_with("SAME")) {
      const Expr full = (extent - 1) * window.strides[axis] + extra[axis] + reach(window, axis);
      share_padding(n, window, axis, full - (wanted.empty() ? extent * window.strides[axis] : wanted[axis]));
    }
    window.pads_after[axis] = window.pads_after[axis] - extra[axis];
  }
  return {with_bias(n, n.b.conv(x, weights, {window, n.integer("group", 1), true}))};
}

/// A pooling node's input and window.
struct Pooling {
  Value x;
  op::Window window;
  bool ceil_mode;

  explicit Pooling(NodeContext& n)
      : x(n.input(0, 3, kMaxRank)),
        window(read_window(n, n.get<Ints>("kernel_shape"), part(x.shape(), 2))),
        ceil_mode(n.flag("ceil_mode") && !auto_pad(n).starts_with("SAME")) {}

  Value pool(op::Pool::Mode mode) const {
    if (ceil_mode) return x.builder->pool(x, {mode, window}, true);
    Shape shape = x.shape();
    for (int i = 0; i + 2 < x.rank(); ++i) shape[i + 2] = count(i);
    return x.builder->add(op::Pool{mode, window}, {x}, {{x.dtype(), shape}})[0];
  }

  /// The whole windows along an axis. As in ONNX Runtime, an input that is less than a stride short of one gives one.
  Expr count(int axis) const {
    const Expr extent = x.dim(axis + 2), stride = window.strides[axis];
    const Expr filling = reach(window, axis) - window.pads_before[axis] - window.pads_after[axis];
    Expr whole = shortest_form((extent - filling) / stride + 1);
    x.builder->require(less_equal(0, whole), "the window is larger than the padded input");
    if (stride == 1 || !provably(less(1, filling))) return whole;
    return max(whole, less(max(filling - stride, 0), extent));
  }

  /// Combines `term`, which is given a place in the input and whether that is inside it, over the window at `at`.
  Scalar reduce(NestBuilder& nest, const Coords& at, Reduction reduction,
                const std::function<Scalar(const Coords&, const Expr&)>& term) const {
    return reduce_over(nest, to_shape(window.size), reduction, [&](const Coords& tap) {
      Coords source = at;
      Expr inside = 1;
      for (int i = 0; i < std::ssize(tap); ++i) {
        source[i + 2] = at[i + 2] * window.strides[i] + tap[i] * window.dilations[i] - window.pads_before[i];
        inside = both(inside, within(source[i + 2], x.dim(i + 2)));
      }
      return term(source, inside);
    });
  }
};

Items average_pool(NodeContext& n) {
  using enum op::Pool::Mode;
  return {Pooling(n).pool(n.flag("count_include_pad") ? average_counting_pads : average)};
}

Items max_pool(NodeContext& n) {
  const Pooling pooling(n);
  const bool column_major = n.flag("storage_order");
  const Value x = pooling.x, largest = pooling.pool(op::Pool::Mode::max);
  if (!n.wants(1)) return {largest};
  Shape strides = dense_strides(x.shape());
  for (int axis = 2; column_major && axis < x.rank(); ++axis) strides[axis] = product(part(x.shape(), 2, axis));
  const auto position = [&](CustomBuilder& nest, const Coords& at) {
    const Scalar best = nest.read(largest, at), nowhere = nest.index(product(x.shape()));
    return pooling.reduce(nest, at, Reduction::min, [&](const Coords& source, const Expr& inside) {
      const Scalar element = nest.read(x, source, inside);
      const Scalar found = call(Fn::bit_or, call(Fn::equal, element, best), is_nan(element));
      return where(call(Fn::bit_and, nest.condition(inside), found), nest.index(dot(source, strides)), nowhere);
    });
  };
  return {largest, n.b.generate(largest.shape(), position)};
}

double order_of(NodeContext& n) { return static_cast<double>(n.integer("p", 2)); }

Items lp_pool(NodeContext& n) {
  const Pooling pooling(n);
  const double p = order_of(n);
  return {n.b.generate(pooling.pool(op::Pool::Mode::max).shape(), [&](CustomBuilder& nest, const Coords& at) {
    const Scalar sum = pooling.reduce(nest, at, Reduction::sum, [&](const Coords& source, const Expr& inside) {
      const Scalar element = nest.read(pooling.x, source, inside);
      return call(Fn::power, call(Fn::abs, element), like(element, p));
    });
    return call(Fn::power, sum, like(sum, 1 / p));
  })};
}

template <Reduction reduction>
Items global_pool(NodeContext& n) {
  const Value x = n.input(0, 3, kMaxRank);
  return {n.b.reduce(x, {reduction, axes_between(2, x.rank()), reduction == Reduction::sum})};
}

Items global_lp_pool(NodeContext& n) {
  const Value x = widen(n.input(0, 3, kMaxRank));
  const Value powers = call(Fn::power, call(Fn::abs, x), like(x, order_of(n)));
  const Value sum = n.b.reduce(powers, {Reduction::sum, axes_between(2, x.rank())});
  return {cast(call(Fn::power, sum, like(x, 1 / order_of(n))), n.input(0).dtype())};
}

Items max_unpool(NodeContext& n) {
  const Pooling pooling(n);
  const op::Window& window = pooling.window;
  const Value x = pooling.x, positions = n.b.reshape(n.input(1), x.shape());
  Shape shape = x.shape();
  for (int i = 0; i + 2 < x.rank(); ++i) {
    shape[i + 2] =
        (x.dim(i + 2) - 1) * window.strides[i] + window.size[i] - window.pads_before[i] - window.pads_after[i];
  }
  if (n.has(2)) shape = n.sizes(2);
  if (std::ssize(shape) != x.rank()) invalid("output_shape must hold {} numbers", x.rank());
  const Value zeros = filled(n.b, {product(shape)}, x.dtype(), 0);
  const auto place = [&](CustomBuilder& nest, const Coords& at) {
    nest.store(0, {nest.as_index(nest.read(positions, at), zeros.dim(0))}, nest.read(x, at));
  };
  return {n.b.reshape(n.b.custom(x.shape(), {zeros.type()}, place, zeros)[0], shape)};
}

/// Each pixel sums the blocks that cover it, so that no two threads write to one place.
Items col2im(NodeContext& n) {
  const Value x = n.input(0, 3, 3);
  const Shape image = n.sizes(1), block = n.sizes(2);
  if (image.size() != block.size()) invalid("the image and the block differ in rank");
  const op::Window window = read_window(n, Ints(image.size(), 1), image);
  Shape counts;
  for (int i = 0; i < std::ssize(image); ++i) {
    counts.push_back(window_count(window, i, image[i] - (block[i] - 1) * window.dilations[i]));
  }
  const Shape leading = {x.dim(0), x.dim(1) / product(block)};
  const Value blocks = n.b.reshape(x, joined(joined(leading, block), counts));
  return {n.b.generate(joined(leading, image), [&](CustomBuilder& nest, const Coords& at) {
    return reduce_over(nest, block, Reduction::sum, [&](const Coords& tap) {
      Coords source = joined(part(at, 0, 2), tap);
      Expr covers = 1;
      for (int i = 0; i < std::ssize(tap); ++i) {
        const Expr start = at[i + 2] + window.pads_before[i] - tap[i] * window.dilations[i];
        source.push_back(start / window.strides[i]);
        covers = both(covers, both(equal(start % window.strides[i], 0), within(source.back(), counts[i])));
      }
      return nest.read(blocks, source, covers);
    });
  })};
}

}  // namespace

op::Window read_window(NodeContext& n, Ints size, const Shape& extents) {
  const int rank = static_cast<int>(extents.size());
  if (std::ssize(size) != rank) invalid("the window has {} axes, and the input {}", size.size(), rank);
  if (std::ranges::any_of(size, [](std::int64_t extent) { return extent < 1; })) invalid("the window is empty");
  const Coords pads = to_shape(per_axis(n, "pads", 2 * extents.size(), 0));
  op::Window window{std::move(size), per_axis(n, "strides", rank, 1), per_axis(n, "dilations", rank, 1),
                    part(pads, 0, rank), part(pads, rank)};
  const std::string_view padding = auto_pad(n);
  for (int axis = 0; axis < rank; ++axis) {
    const Expr last_start = (ceil_div(extents[axis], window.strides[axis]) - 1) * window.strides[axis];
    if (padding == "VALID") share_padding(n, window, axis, 0);
    if (padding.starts_with("SAME"))
      share_padding(n, window, axis, max(last_start + reach(window, axis) - extents[axis], 0));
  }
  return window;
}

Ints kernel_size(NodeContext& n, Value weights) {
  Ints size;
  for (const Expr& extent : part(weights.shape(), 2)) {
    if (extent.constant()) size.push_back(*extent.constant());
  }
  size = n.get("kernel_shape", size);
  if (std::ssize(size) != weights.rank() - 2) unsupported("the size of the kernel must be fixed");
  for (int i = 0; i < std::ssize(size); ++i) {
    n.b.require(equal(weights.dim(i + 2), size[i]), "kernel_shape must be that of the weights");
  }
  return size;
}

Expr window_count(const op::Window& window, int axis, const Expr& extent) {
  const Expr room = extent + window.pads_before[axis] + window.pads_after[axis] - reach(window, axis);
  return max(room / window.strides[axis] + 1, 0);
}

Value convolve(NodeContext& n, Value x, Value weights) {
  if (x.rank() < 3 || weights.rank() != x.rank()) {
    invalid("the input {} and the weights {} must have one rank, of 3 or more", text(x.shape()), text(weights.shape()));
  }
  const Ints size = kernel_size(n, weights);
  weights = n.b.reshape(weights, joined(part(weights.shape(), 0, 2), to_shape(size)));
  const op::Window window = read_window(n, size, part(x.shape(), 2));
  const Value y = n.b.conv(x, weights, {window, n.integer("group", 1)});
  for (int axis = 0; axis + 2 < x.rank(); ++axis) {
    const bool shrinks = provably(less(window.pads_before[axis] + window.pads_after[axis] + 1, reach(window, axis)));
    if (shrinks) n.b.require(less(0, y.dim(axis + 2)), "the input is smaller than the window");
  }
  return y;
}

Operators convolution_operators() {
  return {
      {"AveragePool", average_pool},
      {"Col2Im", col2im},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"GlobalAveragePool", global_pool<Reduction::sum>},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_pool<Reduction::max>},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
      {"MaxUnpool", max_unpool, "Indices count in `output_shape`, as in PyTorch and ONNX Runtime."},
  };
}

}  // namespace ingot::importer
