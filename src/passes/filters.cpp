#include "passes/filters.h"

#include <cstring>
#include <numeric>

#include "passes/constants.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

/// The most taps that padding takes from each end of a window, along one axis.
struct Cuts {
  std::int64_t taps, before, after;
  std::int64_t kinds() const { return (before + 1) * (after + 1); }
};

/// Replaces the first axis of `sums`, which has one entry for each tap, by a last one with an entry for each kind of
/// cut.
std::vector<float> sum_uncut_taps(const std::vector<float>& sums, const Cuts& cuts) {
  const std::int64_t rest = std::ssize(sums) / cuts.taps;
  std::vector<float> result(rest * cuts.kinds());
  for (std::int64_t kind = 0; kind < cuts.kinds(); ++kind) {
    for (std::int64_t tap = kind / (cuts.after + 1); tap < cuts.taps - kind % (cuts.after + 1); ++tap) {
      for (std::int64_t i = 0; i < rest; ++i) result[i * cuts.kinds() + kind] += sums[tap * rest + i];
    }
  }
  return result;
}

std::optional<Value> response_with_padding(Value layer, const Tensor& weights, const std::vector<Cuts>& cuts) {
  constexpr std::int64_t kLargestTable = 1 << 20;
  const op::Window& window = layer.as<op::Conv>()->window;
  const std::int64_t filters = weights.shape()[0], channels = weights.shape()[1];
  const std::int64_t taps = weights.count() / filters / channels;
  std::int64_t kinds = 1;
  for (const Cuts& axis : cuts) {
    kinds *= axis.kinds();
    if (kinds * filters > kLargestTable) return std::nullopt;
  }

  std::vector<float> sums(taps * filters);
  for (std::int64_t i = 0; const float weight : weights.values<float>()) {
    sums[i % taps * filters + i / taps / channels] += weight;
    ++i;
  }
  for (const Cuts& axis : cuts) sums = sum_uncut_taps(sums, axis);
  const Tensor table(DType::f32, {kinds, filters});
  for (std::int64_t i = 0; i < table.count(); ++i) table.values<float>()[i] = sums[i % filters * kinds + i / filters];

  // With the channels last, as they are in the kernel that will read it.
  Builder& builder = *layer.builder;
  Shape shape(layer.shape().begin() + 2, layer.shape().end());
  shape.emplace_back(filters);
  const Value response = builder.generate(shape, [&](CustomBuilder& nest, const Coords& at) {
    Expr kind = 0;
    for (std::size_t axis = 0; axis < cuts.size(); ++axis) {
      const auto cut = [&](const Expr& overhang, std::int64_t most) {
        return min(max(ceil_div(overhang, window.dilations[axis]), 0), most);
      };
      const auto [size, before, after] = cuts[axis];
      const Expr first = at[axis] * window.strides[axis] - window.pads_before[axis];
      const Expr end = first + (size - 1) * window.dilations[axis] + 1;
      kind = kind * cuts[axis].kinds() + cut(-first, before) * (after + 1) +
             cut(end - layer.input(0).shape()[axis + 2], after);
    }
    return nest.read(builder.constant(table), {kind, at.back()});
  });
  Ints order(shape.size());
  std::iota(order.begin() + 1, order.end(), 0);
  order[0] = std::ssize(cuts);
  return builder.transpose(response, order);
}

}  // namespace

std::optional<Filters> Filters::of(const Graph& graph, const Node& layer) {
  if (!is<op::MatMul, op::Conv>(layer.op) || layer.inputs.size() != 2) return std::nullopt;
  const std::optional<Extents> shape = static_extents(graph.type(layer.inputs[1]).shape);
  const auto* conv = std::get_if<op::Conv>(&layer.op);
  if (!shape || std::ranges::min(*shape) == 0) return std::nullopt;
  if (conv ? conv->transposed && conv->groups > 1 : shape->size() != 2) return std::nullopt;
  const auto rank = static_cast<int>(layer.results[0].shape.size());
  const int axis = conv && !conv->transposed ? 0 : 1;
  return Filters{axis, conv ? 1 : rank - 1, rank, (*shape)[axis],
                 std::reduce(shape->begin() + axis + 1, shape->end(), std::int64_t{1}, std::multiplies())};
}

Value Filters::along_result(Value parameter) const {
  if (product(parameter.shape()) == 1) return reshaped(parameter, {});
  Shape shape(rank - result_axis, 1);
  shape[0] = count;
  return reshaped(parameter, shape);
}

Tensor floats_of(const Graph& graph, ValueId constant) {
  const Tensor values = contents(graph, constant);
  if (values.dtype() != DType::f32) return values.to(DType::f32);
  const Tensor copy(DType::f32, values.shape());
  std::memcpy(copy.data(), values.data(), copy.bytes());
  return copy;
}

std::optional<Value> response_to_ones(Value layer, const Tensor& weights) {
  if (const auto* conv = layer.as<op::Conv>()) {
    if (conv->transposed) return std::nullopt;
    const op::Window& window = conv->window;
    std::vector<Cuts> cuts;
    for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
      const auto most = [&](const Expr& pad) {
        return std::clamp<std::int64_t>(ceil_div(pad, window.dilations[axis]).range().max, 0, window.size[axis]);
      };
      cuts.push_back({window.size[axis], most(window.pads_before[axis]), most(window.pads_after[axis])});
    }
    if (std::ranges::any_of(cuts, [](const Cuts& axis) { return axis.kinds() > 1; }))
      return response_with_padding(layer, weights, cuts);
  }
  const Filters filters = Filters::of(layer.builder->graph(), layer.node()).value();
  const Tensor sums(DType::f32, {filters.count});
  const std::span<float> from = weights.values<float>(), to = sums.values<float>();
  std::ranges::fill(to, 0);
  filters.for_each(weights.count(), [&](std::int64_t element, std::int64_t channel) { to[channel] += from[element]; });
  return filters.along_result(layer.builder->constant(sums));
}

}  // namespace ingot::passes
