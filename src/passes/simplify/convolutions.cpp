// Special convolutions, as the plain kinds that back ends are fastest at.
#include <algorithm>
#include <map>

#include "ir/views.h"
#include "passes/constants.h"
#include "passes/match.h"
#include "passes/simplify/rules.h"
#include "sym/periodic.h"

namespace ingot::passes {
namespace {

/// A convolution's result, as views of a product whose elements are in another order.
struct Rearranged {
  Value product;
  std::function<Value(Value)> views;
  /// Turns a vector of one element for each channel of the result into an operand for the product.
  std::function<Value(Value)> spread;
};

Shape joined(Shape a, const Shape& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Shape spatial(Value x) { return {x.shape().begin() + 2, x.shape().end()}; }

Shape interleaved(const Shape& a, const Shape& b) {
  Shape both;
  for (std::size_t axis = 0; axis < a.size(); ++axis) both.insert(both.end(), {a[axis], b[axis]});
  return both;
}

/// `count` axes, from `first` in steps of `step`.
Ints axes_from(int first, int count, int step = 1) {
  Ints axes;
  for (int i = 0; i < count; ++i) axes.push_back(first + i * step);
  return axes;
}

Ints chained(std::initializer_list<Ints> parts) {
  Ints all;
  for (const Ints& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

/// [channels, filters, window...] as [phases... * filters, channels, taps...], with the taps reversed.
Value weights_by_phase(Value weights, const Shape& taps, const Shape& strides) {
  Builder& builder = *weights.builder;
  const auto rank = static_cast<int>(taps.size());
  const Shape pair{weights.dim(0), weights.dim(1)};
  Coords extra(2, 0), starts(2, 0), steps(2, 1);
  for (int axis = 0; axis < rank; ++axis) {
    extra.push_back(taps[axis] * strides[axis] - weights.dim(axis + 2));
    starts.insert(starts.end(), {taps[axis] - 1, 0});
    steps.insert(steps.end(), {-1, 1});
  }
  const Value padded = builder.pad(weights, builder.scalar(weights.dtype(), 0), Coords(rank + 2, 0), extra);
  const Value split = reshaped(padded, joined(pair, interleaved(taps, strides)));
  const Value ordered = builder.transpose(builder.slice(split, starts, steps, split.shape()),
                                          chained({axes_from(3, rank, 2), {1, 0}, axes_from(2, rank, 2)}));
  return folded(reshaped(ordered, joined({product(strides) * pair[1], pair[0]}, taps)));
}

/// Output m * stride + r of a transposed convolution is the sum over j of x[m - j] * w[j * stride + r]: for each phase
/// r, a plain convolution. All phases read the same inputs, so they are the filters of one.
std::optional<Rearranged> by_phases(Value conv) {
  const op::Window& window = conv.as<op::Conv>()->window;
  const auto before = static_extents(window.pads_before), after = static_extents(window.pads_after);
  if (!before || !after) return std::nullopt;
  const auto rank = static_cast<int>(window.size.size());
  op::Window plain{.strides = Ints(rank, 1), .dilations = window.dilations};
  Shape extents;
  Coords crop(2, 0);
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t stride = window.strides[axis], dilation = window.dilations[axis], pad = (*before)[axis];
    const std::int64_t taps = (window.size[axis] + stride - 1) / stride, reach = (taps - 1) * dilation;
    const std::int64_t last = (window.size[axis] - 1) * dilation - (*after)[axis];
    if ((stride > 1 && dilation > 1) || pad < 0 || pad / stride > reach || last < 0) return std::nullopt;
    plain.size.push_back(taps);
    plain.pads_before.emplace_back(reach - pad / stride);
    plain.pads_after.emplace_back(last / stride);
    extents.push_back(conv.input(0).dim(axis + 2) - pad / stride + last / stride);
    crop.emplace_back(pad % stride);
  }

  Builder& builder = *conv.builder;
  const Shape strides = to_shape(window.strides), shape = conv.shape();
  const Value weights = weights_by_phase(conv.input(1), to_shape(plain.size), strides);
  const Type type{conv.dtype(), joined({shape[0], weights.dim(0)}, extents)};
  const auto views = [=, &builder](Value product) {
    Ints order{0, rank + 1};
    Shape merged{shape[0], shape[1]};
    for (int axis = 0; axis < rank; ++axis) {
      order.insert(order.end(), {rank + 2 + axis, 1 + axis});
      merged.push_back(extents[axis] * strides[axis]);
    }
    const Value split = reshaped(product, joined(joined({shape[0]}, strides), joined({shape[1]}, extents)));
    const Value whole = reshaped(builder.transpose(split, order), merged);
    return builder.add(op::Slice{crop, Coords(rank + 2, 1)}, {whole}, {{product.dtype(), shape}})[0];
  };
  const auto spread = [=](Value channels) {
    return reshaped(stretched(channels, {product(strides), shape[1]}), joined({weights.dim(0)}, Shape(rank, 1)));
  };
  return Rearranged{builder.add(op::Conv{plain}, {conv.input(0), weights}, {type})[0], views, spread};
}

/// With few channels, the taps of a patch make far longer rows for a product than its channels do.
std::optional<Rearranged> by_patches(Value conv) {
  constexpr std::int64_t kFewestTaps = 16;
  const op::Window& window = conv.as<op::Conv>()->window;
  const Value x = conv.input(0), weights = conv.input(1);
  const auto rank = static_cast<int>(window.size.size());
  const Shape patch = to_shape(window.size), grid = spatial(conv), none(rank, 0);
  if (window.size != window.strides || std::ranges::max(window.dilations) > 1 || window.pads_before != none ||
      window.pads_after != none || weights.dim(1).offset() > kImageChannels || product(patch).offset() < kFewestTaps) {
    return std::nullopt;
  }
  Builder& builder = *conv.builder;
  const Expr batch = x.dim(0), filters = conv.dim(1), length = weights.dim(1) * product(patch);
  Shape covered{batch, x.dim(1)};
  for (int axis = 0; axis < rank; ++axis) covered.push_back(grid[axis] * patch[axis]);
  const Value whole = builder.add(op::Slice{Coords(rank + 2, 0), Coords(rank + 2, 1)}, {x}, {{x.dtype(), covered}})[0];
  const Value patches = builder.transpose(reshaped(whole, joined({batch, x.dim(1)}, interleaved(grid, patch))),
                                          chained({{0}, axes_from(2, rank, 2), {1}, axes_from(3, rank, 2)}));
  const Value rows = reshaped(patches, {batch, product(grid), length});
  const auto views = [=, &builder](Value product) {
    const Value split = reshaped(product, joined(joined({batch}, grid), {filters}));
    return builder.transpose(split, chained({{0, rank + 1}, axes_from(1, rank)}));
  };
  return Rearranged{builder.matmul(rows, transposed(reshaped(weights, {filters, length}))), views, std::identity()};
}

/// A volume has too few channels to fill a row of a product. With the planes under a window as more channels, it is a
/// batch of images.
std::optional<Rearranged> by_planes(Value conv) {
  const Value x = conv.input(0), weights = conv.input(1);
  if (conv.rank() != 5 || weights.dim(1).offset() > kImageChannels) return std::nullopt;
  Builder& builder = *conv.builder;
  op::Window window = conv.as<op::Conv>()->window;
  const std::int64_t taps = window.size[0];
  const Expr batch = x.dim(0), planes = conv.dim(2), channels = weights.dim(1) * taps, filters = conv.dim(1);
  const Value stacked =
      builder.generate({batch * planes, channels, x.dim(3), x.dim(4)}, [&](CustomBuilder& nest, const Coords& at) {
        const Expr z = at[0] % planes * window.strides[0] + at[1] % taps * window.dilations[0] - window.pads_before[0];
        return nest.read(x, {at[0] / planes, at[1] / taps, z, at[2], at[3]}, within(z, x.dim(2)));
      });
  for (Ints* values : {&window.size, &window.strides, &window.dilations}) values->erase(values->begin());
  for (Coords* pads : {&window.pads_before, &window.pads_after}) pads->erase(pads->begin());
  const Value flat = reshaped(weights, {filters, channels, weights.dim(3), weights.dim(4)});
  const Type type{conv.dtype(), {batch * planes, filters, conv.dim(3), conv.dim(4)}};
  const auto views = [=, &builder](Value product) {
    return builder.transpose(reshaped(product, {batch, planes, filters, product.dim(2), product.dim(3)}),
                             {0, 2, 1, 3, 4});
  };
  const auto spread = [=](Value per_filter) { return reshaped(per_filter, {filters, 1, 1}); };
  return Rearranged{builder.add(op::Conv{window}, {stacked, flat}, {type})[0], views, spread};
}

/// Rewrites convolutions, and keeps the biases and activations that follow them before the views, where libraries can
/// fuse them too.
class Rearranger {
 public:
  Replacement operator()(Value value, const Sweep& /*sweep*/) {
    const std::optional<Rearranged> result = value.as<op::Map>() ? through_map(value) : rewrite(value);
    if (!result) return std::nullopt;
    const Value viewed = result->views(result->product);
    if (viewed != result->product) rearranged_.emplace(viewed.id, *result);
    return viewed;
  }

 private:
  static std::optional<Rearranged> rewrite(Value value) {
    const auto* conv = value.as<op::Conv>();
    if (!conv || conv->groups != 1 || !conv->shortcut_strides.empty() || !is_constant(value.input(1))) return {};
    if (conv->transposed) return by_phases(value);
    const std::optional<Rearranged> patches = by_patches(value);
    return patches ? patches : by_planes(value);
  }

  std::optional<Rearranged> through_map(Value map) const {
    std::vector<Value> inputs = inputs_of(map);
    const auto first = std::ranges::find_if(inputs, [&](Value input) { return rearranged_.contains(input.id); });
    if (first == inputs.end() || first->shape() != map.shape()) return std::nullopt;
    Rearranged result = rearranged_.at(first->id);
    for (Value& input : inputs) {
      if (const auto found = rearranged_.find(input.id); found != rearranged_.end()) {
        // The views must be the same ones, which sharing shows.
        const Value product = found->second.product;
        if (product.shape() != result.product.shape() || result.views(product) != input) return std::nullopt;
        input = product;
      } else if (is_constant(input) && varies_only_along(input, map.rank(), 1)) {
        const Expr count = product(input.shape());
        input = folded(count == 1 ? reshaped(input, {}) : result.spread(reshaped(input, {count})));
      } else {
        return std::nullopt;
      }
    }
    result.product = remapped(map, inputs);
    return result;
  }

  std::map<ValueId, Rearranged> rearranged_;  ///< By the last of their views.
};

}  // namespace

Graph rewrite_convolutions(Graph graph) { return sweep_for<op::Conv>(std::move(graph), {Rearranger()}); }

Replacement fold_padding(Value value, const Sweep& /*sweep*/) {
  if (!value.as<op::Conv>() || value.as<op::Conv>()->transposed) return std::nullopt;
  std::vector<Value> inputs = inputs_of(value);
  const Value padded = inputs[0];
  if (!padded.as<op::Pad>() || uniform(padded.input(1)) != 0) return std::nullopt;
  op::Conv conv = *value.as<op::Conv>();
  inputs[0] = padded.input(0);
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Expr before = padded.as<op::Pad>()->before[axis], after = padded.dim(axis) - inputs[0].dim(axis) - before;
    if (before == 0 && after == 0) continue;
    if (axis < 2) return std::nullopt;
    op::Window& window = conv.window;
    const std::int64_t reach = (window.size[axis - 2] - 1) * window.dilations[axis - 2];
    for (const auto& [pad, more] :
         {std::pair(&window.pads_before[axis - 2], before), {&window.pads_after[axis - 2], after}}) {
      const Expr amount = shortest_form(more);
      *pad = *pad + amount;
      // Kernels are written for windows that always touch the input, and the fastest dense ones for a fixed padding.
      if (tightest_range(amount).min < 0 || tightest_range(*pad).max > reach) return std::nullopt;
      if (!amount.constant() && conv.groups == 1) return std::nullopt;
    }
  }
  return value.builder->add(std::move(conv), inputs, {value.type()})[0];
}

}  // namespace ingot::passes
