#include <array>
#include <cmath>

#include "reference/interpreter.h"

namespace ingot::reference {
namespace {

double read(const Array& array, std::initializer_list<std::int64_t> at) {
  const Number number = load_number(array.data, array.dtype, array.address(at));
  return is_float(array.dtype) ? number.real : static_cast<double>(number.integer);
}

/// The keys that a query sees, and the sequence whose bias it takes.
struct Sight {
  std::int64_t sequence, batch, first_key, keys;
};

void attend(const op::Attention& attention, const Memory& memory, const Array* bias, const Sight& sight,
            std::array<std::int64_t, 3> at) {
  const auto [batch, head, row] = at;
  const Array &q = memory.inputs[0], &k = memory.inputs[1], &v = memory.inputs[2];
  const std::int64_t group = head / (q.shape[1] / k.shape[1]);
  std::vector<double> scores(sight.keys);
  double peak = -INFINITY, total = 0;
  bool empty = true;
  for (std::int64_t key = 0; key < std::ssize(scores); ++key) {
    double sum = 0;
    for (std::int64_t d = 0; d < q.shape[3]; ++d)
      sum += read(q, {batch, head, row, d}) * read(k, {sight.batch, group, sight.first_key + key, d});
    const double added = bias ? read(*bias, {sight.sequence, head, row, key}) : 0;
    scores[key] = added <= op::Attention::kMasking ? added : sum * attention.scale + added;
    // In FP32 a large mask swallows the score, and models rely on that.
    if (q.dtype != DType::f64) scores[key] = static_cast<float>(scores[key]);
    peak = std::fmax(peak, scores[key]);
    empty = empty && scores[key] == -INFINITY;
  }
  for (double& score : scores) total += score = std::exp(score - peak);
  if (empty && attention.zero_empty_rows) scores.clear();
  for (std::int64_t d = 0; d < v.shape[3]; ++d) {
    double sum = 0;
    for (std::int64_t key = 0; key < std::ssize(scores); ++key)
      sum += scores[key] / total * read(v, {sight.batch, group, sight.first_key + key, d});
    memory.store(0, memory.outputs[0].address({batch, head, row, d}), {.real = sum}, DType::f64);
  }
}

/// Nothing for a packed query that lies after the last sequence.
std::optional<Sight> packed_sight(const op::Attention& attention, const Memory& memory,
                                  std::array<std::int64_t, 3> at) {
  const Array &bias = memory.inputs[3], &gaps = memory.inputs[op::Attention::kGaps];
  const auto start = [&](std::int64_t sequence) {
    return sequence * bias.shape[3] - load_number(gaps.data, gaps.dtype, gaps.address({sequence})).integer;
  };
  std::int64_t own = at[0];
  if (attention.packed == op::Attention::Packed::everything) {
    while (own < bias.shape[0] && start(own + 1) <= at[2]) ++own;
  }
  return own < bias.shape[0] ? std::optional(Sight{own, 0, start(own), start(own + 1) - start(own)}) : std::nullopt;
}

}  // namespace

Work prepare_attention(const op::Attention& attention, int inputs, const Memory& memory, const Bindings& symbols) {
  const Extents &q = memory.inputs[0].shape, &v = memory.inputs[2].shape;
  const Extents rows(q.begin(), q.end() - 1);
  std::optional<Array> bias = inputs > 3 ? std::optional(memory.inputs[3]) : std::nullopt;
  for (std::size_t axis = 0; bias && axis < bias->shape.size(); ++axis) {
    if (bias->shape[axis] == 1) bias->strides[axis] = 0;
  }
  const std::int64_t horizon = attention.horizon.empty() ? v[2] : attention.horizon[0].evaluate(symbols);
  const bool shifts = bias && !is_float(bias->dtype);
  const auto run = [=, &memory](std::int64_t begin, std::int64_t end) {
    std::array<std::int64_t, 3> at{};
    for (std::int64_t row = begin; row < end; ++row) {
      locate(row, rows, at.data());
      const std::int64_t shift =
          shifts ? load_number(bias->data, bias->dtype, bias->address({at[0], 0, 0, 0})).integer : 0;
      const std::optional<Sight> sight =
          is_packed_attention(attention)
              ? packed_sight(attention, memory, at)
              : Sight{at[0], at[0], 0, std::min(v[2], at[2] + horizon + std::min(shift, v[2]) + 1)};
      if (sight) attend(attention, memory, bias && !shifts ? &*bias : nullptr, *sight, at);
    }
    return true;
  };
  return {count_of(rows), static_cast<double>(v[2] * (q[3] + v[3])), run};
}

}  // namespace ingot::reference
