// Takes the norms out from between a transformer's products, where each would be a kernel and a trip through memory.
//
// A normalised row sums to zero, so it meets weights whose columns are centred just as it meets the originals. With
// those, (x - mean) * scale times the weights is x times the weights, scaled. Sparse weights cannot be centred, so
// their product also gets the mean times the sums of their columns.
#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "ir/origins.h"
#include "ir/sparsity.h"
#include "passes/constants.h"
#include "passes/filters.h"
#include "passes/match.h"
#include "passes/simplify/rules.h"
#include "passes/target/target.h"

namespace ingot {
namespace passes {
namespace {

constexpr std::int64_t kRun = op::Moments::kRun;
/// Each reader adds up the Moments of a whole row again.
constexpr std::int64_t kLongestRow = 2048;

bool is_dense_layer(const Graph& graph, const Node& node) {
  if (!is<op::MatMul>(node.op)) return false;
  const Type& weights = graph.type(node.inputs[1]);
  return weights.shape.size() == 2 && !is_quantised(weights.dtype) && is_constant(graph, node.inputs[1]);
}

/// Whether a value is a dense layer's result, give or take a bias and a residual.
bool ends_dense_layer(const Graph& graph, ValueId value, int most_sums = 3) {
  const Node& node = graph.producer(value);
  const auto* map = std::get_if<op::Map>(&node.op);
  if (map == nullptr || map->fn != Fn::add || most_sums == 0) return is_dense_layer(graph, node);
  return std::ranges::any_of(node.inputs, [&](ValueId input) {
    return graph.type(input) == node.results[0] && ends_dense_layer(graph, input, most_sums - 1);
  });
}

bool can_defer(const Graph& graph, const Node& node) {
  const auto* norm = std::get_if<op::Norm>(&node.op);
  if (norm == nullptr || node.results[0].dtype != DType::f32) return false;
  const Shape& shape = node.results[0].shape;
  const std::int64_t length = shape.back().constant().value_or(0);
  return norm->axes == Ints{std::ssize(shape) - 1} && length > 0 && length % kRun == 0 && length <= kLongestRow &&
         ends_dense_layer(graph, node.inputs[0]);
}

/// For each column, the sum over the rows of `term(row, element)`.
std::vector<float> column_sums(const Tensor& matrix, const auto& term) {
  std::vector<float> sums(matrix.shape()[1]);
  const float* element = matrix.values<float>().data();
  for (std::int64_t row = 0, rows = matrix.shape()[0]; row < rows; ++row) {
    for (float& sum : sums) sum += term(row, *element++);
  }
  return sums;
}

ValueId before_widening(const Graph& graph, ValueId weights) {
  return is<op::Map>(graph.producer(weights).op) ? graph.producer(weights).inputs[0] : weights;
}

/// As nearly as rounding to 16 bits leaves them.
bool has_centred_columns(const Tensor& matrix) {
  constexpr float kRounding = 0.02F;
  return std::ranges::equal(column_sums(matrix, [](std::int64_t, float x) { return x; }),
                            column_sums(matrix, [](std::int64_t, float x) { return x * x; }),
                            [](float sum, float squares) { return std::abs(sum) <= kRounding * std::sqrt(squares); });
}

bool is_sparse(const Tensor& matrix) {
  return sparsifiable_axis(op::MatMul{}, to_shape(matrix.shape())) &&
         is_two_of_four(sparse_along(matrix, 0), matrix.data());
}

/// If `value` is `fn` of something and a constant row, gives that row and steps back to the something.
std::optional<Tensor> peel(Value& value, Fn fn) {
  if (!is_map(value, fn) || !is_constant(value.input(1)) || value.input(0).shape() != value.shape())
    return std::nullopt;
  const Value row = value.input(1);
  if (row.rank() == 0 || row.dim(-1) != value.dim(-1) || product(row.shape()) != value.dim(-1)) return std::nullopt;
  value = value.input(0);
  return floats_of(row.builder->graph(), row.id);
}

Value fold_norm(Value layer, const Sweep& sweep, bool keeps_sparsity) {
  Builder& builder = *layer.builder;
  const Graph& graph = builder.graph();
  Value normalised = layer.input(0);
  const std::optional<Tensor> bias = peel(normalised, Fn::add), gain = peel(normalised, Fn::multiply);
  if (!can_defer(graph, normalised.node()) || !can_change(layer.input(1), sweep)) return layer;

  const Tensor weights = floats_of(graph, layer.input(1).id), offsets(DType::f32, {weights.shape()[1]});
  const std::int64_t rows = weights.shape()[0];
  const auto scaled_by = [](const std::optional<Tensor>& factors) {
    return [factors = factors ? factors->values<float>() : std::span<float>()](std::int64_t row, float weight) {
      return factors.empty() ? weight : factors[row] * weight;
    };
  };
  if (bias) std::ranges::copy(column_sums(weights, scaled_by(bias)), offsets.values<float>().begin());
  const auto with_gain = scaled_by(gain);
  const bool centres = normalised.as<op::Norm>()->centred && !(keeps_sparsity && is_sparse(weights));
  const float share = centres ? 1 / static_cast<float>(rows) : 0;
  const std::vector<float> sums = column_sums(weights, with_gain);
  float* weight = weights.values<float>().data();
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const float sum : sums) {
      *weight = with_gain(row, *weight) - share * sum;
      ++weight;
    }
  }
  const Value product = builder.matmul(normalised, builder.constant(weights));
  return bias ? product + builder.constant(offsets) : product;
}

Graph fold_level(const Graph& graph, bool keeps_sparsity) {
  const auto fold = [=](Value value, const Sweep& sweep) {
    return is_dense_layer(value.builder->graph(), value.node()) ? Replacement(fold_norm(value, sweep, keeps_sparsity))
                                                                : std::nullopt;
  };
  return sweep(sweep(graph, {once_for_each_node(fold)}), {fold_into_weights});
}

/// The normalised row is x * scale + shift.
struct Affine {
  Value x, scale, shift;
  bool is_centred;
};

Affine affine_of(Value x, const op::Norm& norm) {
  Builder& builder = *x.builder;
  const std::int64_t length = x.dim(-1).offset();
  Shape rows = x.shape(), shape{2, length / kRun};
  shape.insert(shape.end(), rows.begin(), rows.end() - 1);
  rows.back() = 1;
  const Value moments = builder.add(op::Moments{}, {x}, {{DType::f32, shape}})[0];
  const auto coefficient = [&](bool is_shift) {
    return builder.generate(rows, [&](CustomBuilder& nest, const Coords& row) {
      const auto mean_of = [&](int power) {
        Coords at{power - 1, 0};
        at.insert(at.end(), row.begin(), row.end() - 1);
        Scalar total = nest.read(moments, at);
        for (std::int64_t run = 1; run < length / kRun; ++run) {
          at[1] = run;
          total = total + nest.read(moments, at);
        }
        return total * (1 / static_cast<double>(length));
      };
      // The difference cancels only where the mean is so large that x has lost more digits in 16 bits.
      const Scalar mean = norm.centred ? mean_of(1) : nest.constant(DType::f32, 0.0);
      const Scalar variance = nest.apply(Fn::abs, {mean_of(2) - mean * mean});
      const Scalar scale = nest.constant(DType::f32, 1.0) / nest.apply(Fn::sqrt, {variance + norm.epsilon});
      return is_shift ? -mean * scale : scale;
    });
  };
  const Value scale = coefficient(false);
  return {x, scale, norm.centred ? coefficient(true) : builder.scalar(DType::f32, 0), norm.centred};
}

Value normalised_product(const Affine& affine, Value weights) {
  Builder& builder = *weights.builder;
  const Value scaled = builder.matmul(affine.x, weights) * affine.scale;
  if (!affine.is_centred) return scaled;
  const ValueId source = before_widening(builder.graph(), weights.id);
  const Tensor stored = contents(builder.graph(), source);
  if (!is_sparse(stored)) return scaled;
  const Tensor sums(DType::f32, {stored.shape()[1]});
  std::ranges::copy(column_sums(floats_of(builder.graph(), source), [](std::int64_t, float x) { return x; }),
                    sums.values<float>().begin());
  return scaled + affine.shift * builder.constant(sums);
}

Graph defer_level(const Graph& graph, std::span<const std::string> fp32_nodes) {
  const std::vector<std::vector<int>> users = users_of(graph);
  const auto is_worth_deferring = [&](int id) {
    const Node& norm = graph.nodes[id];
    if (!can_defer(graph, norm) || stands_for_any(norm, fp32_nodes)) return false;
    int layers = 0;
    for (const int user : users[id]) {
      if (user == kGraphOutput) return false;
      const Node& reader = graph.nodes[user];
      if (is<op::Map>(reader.op)) continue;
      if (!is_dense_layer(graph, reader) || stands_for_any(reader, fp32_nodes)) return false;
      if (std::get<op::Norm>(norm.op).centred) {
        const Tensor weights = floats_of(graph, before_widening(graph, reader.inputs[1]));
        if (!is_sparse(weights) && !has_centred_columns(weights)) return false;
      }
      ++layers;
    }
    return layers > 0;
  };

  std::map<ValueId, Affine> deferred;
  const auto defer = [&](Value value, const Sweep& sweep) -> Replacement {
    if (const auto* norm = value.as<op::Norm>(); norm != nullptr && is_worth_deferring(sweep.source())) {
      const Affine affine = affine_of(value.input(0), *norm);
      const Value scaled = affine.x * affine.scale, spelled_out = norm->centred ? scaled + affine.shift : scaled;
      deferred.emplace(spelled_out.id, affine);
      return spelled_out;
    }
    const auto found = value.as<op::MatMul>() ? deferred.find(value.input(0).id) : deferred.end();
    if (found == deferred.end()) return std::nullopt;
    return normalised_product(found->second, value.input(1));
  };
  return sweep(graph, {defer});
}

}  // namespace
}  // namespace passes

Graph fold_norms(const Graph& graph, bool keeps_sparsity) {
  return passes::at_every_level(graph, [=](const Graph& level) { return passes::fold_level(level, keeps_sparsity); });
}

Graph defer_norms(const Graph& graph, std::span<const std::string> fp32_nodes) {
  return passes::at_every_level(graph, [&](const Graph& level) { return passes::defer_level(level, fp32_nodes); });
}

}  // namespace ingot
