// Convolutions of upsampled images, done on the small ones.
//
// A convolution of an image whose pixels were repeated meets each of them with several taps. With those taps added up,
// it is a transposed convolution of the small image: under half the arithmetic for a 3x3 window after a doubling.
#include "passes/constants.h"
#include "passes/match.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

/// How often `value` repeats each pixel of its input along each spatial axis, if that is all it does.
std::optional<Ints> repeats_of(Value value) {
  const auto* custom = value.as<op::Custom>();
  if (!custom || custom->nest.code.size() != 2 || extents_of(custom->nest.axes) != value.shape()) return std::nullopt;
  const Coords& axes = custom->nest.axes;
  const Instruction &load = custom->nest.code[0], &store = custom->nest.code[1];
  if (load.opcode != Opcode::load || load.guard != 1 || store.guard != 1 || load.at.size() != axes.size() ||
      value.input(0).dtype() != value.dtype()) {
    return std::nullopt;
  }
  Ints repeats;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Expr& small = value.input(0).dim(axis);
    const std::int64_t count = (value.dim(axis) / small).constant().value_or(0);
    if (count < 1 || (axis < 2 && count > 1) || value.dim(axis) != count * small) return std::nullopt;
    if (value.dim(axis) != 1 && (store.at[axis] != axes[axis] || load.at[axis] != axes[axis] / count))
      return std::nullopt;
    if (axis >= 2) repeats.push_back(count);
  }
  return repeats;
}

/// Of f32 [filters, channels, window...]: [channels, filters, wider window...].
Tensor summed_taps(const Tensor& weights, const Ints& repeats, const Ints& wider) {
  const Extents& shape = weights.shape();
  const Shape window = to_shape({shape.begin() + 2, shape.end()}), copies = to_shape(repeats),
              strides = dense_strides(to_shape(wider));
  const std::int64_t taps = product(window).offset(), wider_taps = product(to_shape(wider)).offset();
  std::vector<std::pair<std::int64_t, std::int64_t>> moves;
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    for (std::int64_t copy = 0; copy < product(copies).offset(); ++copy) {
      moves.emplace_back(
          tap, (dot(unflatten(taps - 1 - tap, window), strides) + dot(unflatten(copy, copies), strides)).offset());
    }
  }
  Extents result{shape[1], shape[0]};
  result.insert(result.end(), wider.begin(), wider.end());
  const Tensor sums(DType::f32, result);
  const std::span<float> given = weights.values<float>(), made = sums.values<float>();
  std::ranges::fill(made, 0);
  for (std::int64_t pair = 0; pair < shape[0] * shape[1]; ++pair) {
    const std::int64_t swapped = pair % shape[1] * shape[0] + pair / shape[1];
    for (const auto& [from, to] : moves) made[swapped * wider_taps + to] += given[pair * taps + from];
  }
  return sums;
}

}  // namespace

Replacement fold_upsampling(Value value, const Sweep& sweep) {
  const auto* conv = value.as<op::Conv>();
  if (!conv || conv->transposed || conv->groups != 1 || !is_real(value.dtype()) || value.dtype() == DType::f64 ||
      value.input(0).dtype() != value.dtype() || !is_constant(value.input(1)) || sweep.is_shared(value.input(0))) {
    return std::nullopt;
  }
  const std::optional<Ints> repeats = repeats_of(value.input(0));
  if (!repeats) return std::nullopt;
  op::Window window = conv->window;
  for (std::size_t axis = 0; axis < repeats->size(); ++axis) {
    if (window.strides[axis] != 1 || window.dilations[axis] != 1) return std::nullopt;
    for (Expr* pad : {&window.pads_before[axis], &window.pads_after[axis]}) {
      *pad = window.size[axis] - 1 - *pad;
      if (pad->constant().value_or(-1) < 0) return std::nullopt;
    }
    window.size[axis] += (*repeats)[axis] - 1;
  }
  window.strides = *repeats;
  Builder& builder = *value.builder;
  const Tensor weights = contents(builder.graph(), value.input(1).id).to(DType::f32);
  const Value summed = builder.constant(summed_taps(weights, *repeats, window.size).to(value.dtype()));
  return builder.add(op::Conv{window, 1, true}, {value.input(0).input(0), summed}, {value.type()})[0];
}

// The rest of the convolution then adds it in its epilogue, so neither the large image nor the concatenation is stored.
Replacement mix_before_upsampling(Value value, const Sweep& sweep) {
  const auto* conv = value.as<op::Conv>();
  if (!conv || conv->transposed || conv->groups != 1 || !is_real(value.dtype()) || !is_constant(value.input(1)))
    return std::nullopt;
  const Value joined = value.input(0), weights = value.input(1);
  const auto* concat = joined.as<op::Concat>();
  if (!concat || concat->axis != 1 || sweep.is_shared(joined) || joined.dtype() != value.dtype()) return std::nullopt;
  const auto is_all = [](const auto& values, int wanted) {
    return std::ranges::count(values, wanted) == std::ssize(values);
  };
  const op::Window& window = conv->window;
  if (!is_all(window.size, 1) || !is_all(window.strides, 1) || !is_all(window.pads_before, 0) ||
      !is_all(window.pads_after, 0))
    return std::nullopt;

  std::vector<Value> parts = inputs_of(joined);
  const auto found =
      std::ranges::find_if(parts, [&](Value part) { return !sweep.is_shared(part) && repeats_of(part); });
  if (found == parts.end() || !std::ranges::all_of(parts, [](Value part) { return part.dim(1).constant() > 0; }))
    return std::nullopt;
  const Value large = *found, small = large.input(0);
  const Ints repeats = repeats_of(large).value();
  Expr start = 0;
  for (const Value part : std::span(parts.begin(), found)) start = start + part.dim(1);
  parts.erase(found);
  if (parts.empty()) return std::nullopt;

  Builder& builder = *value.builder;
  const Expr end = start + large.dim(1);
  Shape shape = small.shape();
  shape[1] = value.dim(1);
  const Value mixed = remade(value, {small, folded(builder.slice(weights, 1, start, large.dim(1)))}, shape);
  const Value spread = builder.generate(value.shape(), [&](CustomBuilder& nest, Coords at) {
    for (std::size_t axis = 0; axis < repeats.size(); ++axis) at[axis + 2] = at[axis + 2] / repeats[axis];
    return nest.read(mixed, at);
  });
  const Value others =
      builder.concat({builder.slice(weights, 1, 0, start), builder.slice(weights, 1, end, weights.dim(1) - end)}, 1);
  return remade(value, {builder.concat(parts, 1), folded(others)}, value.shape()) + builder.cast(spread, value.dtype());
}

}  // namespace ingot::passes
