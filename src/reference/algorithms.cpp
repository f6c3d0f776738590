#include "reference/algorithms.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <numeric>
#include "base/system.h"
#include "ir/scalar.h"
#include "reference/selection.h"

namespace ingot::reference {
namespace {

/// Combines the numbers of one type, without rounding floats on the way.
struct Combiner {
  Reduction reduction;
  DType dtype, wide = is_float(dtype) ? DType::f64 : dtype;

  Number operator()(Number a, Number b) const { return apply(function_of(reduction), wide, wide, std::array{a, b}); }
  void store(const Tensor& to, std::int64_t address, Number value) const {
    store_number(to.data(), dtype, address, convert(value, wide, dtype));
  }
};

void scan(const op::Scan& op, const Tensor& input, const Tensor& output) {
  const Combiner combine{op.reduction, input.dtype()};
  const std::int64_t length = input.shape()[1], inner = input.shape()[2];
  for (std::int64_t line = 0; line < input.shape()[0] * inner; ++line) {
    Number total = identity_of(op.reduction, combine.wide);
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t at = (line / inner * length + (op.reverse ? length - 1 - step : step)) * inner + line % inner;
      const Number before = std::exchange(total, combine(total, load_number(input.data(), input.dtype(), at)));
      combine.store(output, at, op.exclusive ? before : total);
    }
  }
}

void scatter(const op::Scatter& op, std::span<const Tensor> inputs, const Tensor& output) {
  const Combiner combine{op.reduction, output.dtype()};
  const std::int64_t width = output.shape()[1];
  std::vector<Number> totals(output.count());
  for (std::int64_t at = 0; at < output.count(); ++at) totals[at] = load_number(inputs[0].data(), combine.dtype, at);
  bool is_spoilt = false;
  for (std::int64_t next = 0; const std::int64_t row : inputs[1].values<const std::int64_t>()) {
    const bool is_there = row >= 0 && row < output.shape()[0];
    is_spoilt |= !is_there && is_float(combine.dtype);
    for (std::int64_t i = 0; i < width && is_there; ++i) {
      Number& total = totals[row * width + i];
      total = combine(total, load_number(inputs[2].data(), combine.dtype, next + i));
    }
    next += width;
  }
  for (std::int64_t at = 0; at < output.count(); ++at)
    combine.store(output, at, is_spoilt ? Number{.real = NAN} : totals[at]);
}

void transform(const op::Fourier& op, const Tensor& input, const Tensor& output) {
  const Spectrum spectrum(op, input, output.shape());
  const Combiner numbers{Reduction::sum, output.dtype()};
  const std::int64_t row = output.shape()[1] * output.shape()[2];
  parallel_for(output.shape()[0], [&](std::size_t index) {
    const std::int64_t first = static_cast<std::int64_t>(index) * row;
    for (std::int64_t at = first; at < first + row; ++at) numbers.store(output, at, {.real = spectrum[at]});
  });
}

/// One unit's next state, from what the input and the last state add to each of its gates.
void take_step(op::Recurrent::Cell cell, const std::array<double, 4>& input, const std::array<double, 4>& state,
               double& hidden, double& memory) {
  const auto sum = [&](int gate) { return input[gate] + state[gate]; };
  const auto opening = [&](int gate) { return 1 / (1 + std::exp(-sum(gate))); };
  switch (cell) {
    case op::Recurrent::Cell::tanh:
      hidden = std::tanh(sum(0));
      break;
    case op::Recurrent::Cell::relu:
      hidden = sum(0) < 0 ? 0 : sum(0);
      break;
    case op::Recurrent::Cell::gru:
      hidden = (1 - opening(0)) * std::tanh(input[2] + opening(1) * state[2]) + opening(0) * hidden;
      break;
    case op::Recurrent::Cell::lstm:
      memory = opening(2) * memory + opening(0) * std::tanh(sum(3));
      hidden = opening(1) * std::tanh(memory);
  }
}

}  // namespace

Spectrum::Spectrum(const op::Fourier& fourier, const Tensor& signals, Extents shape)
    : signals_(signals.to(DType::f64)), shape_(std::move(shape)), roots_(signals.shape()[1]) {
  const auto length = static_cast<double>(roots_.size());
  for (double turn = 0; std::complex<double>& root : roots_) {
    root =
        std::polar(fourier.inverse ? 1 / length : 1, (fourier.inverse ? 2 : -2) * std::numbers::pi * turn++ / length);
  }
}

double Spectrum::operator[](std::int64_t address) const {
  const std::int64_t length = signals_.shape()[1], parts = signals_.shape()[2];
  const std::int64_t frequency = address / shape_[2] % shape_[1], row = address / shape_[2] / shape_[1];
  const double* sample = signals_.values<double>().data() + row * length * parts;
  const bool is_imaginary = address % shape_[2] == 1;
  double sum = 0;
  for (std::int64_t i = 0, turn = 0; i < length; ++i, sample += parts) {
    const double real = sample[0], imaginary = parts == 2 ? sample[1] : 0;
    const std::complex<double> root = roots_[turn];
    sum += is_imaginary ? real * root.imag() + imaginary * root.real() : real * root.real() - imaginary * root.imag();
    turn += turn + frequency < length ? frequency : frequency - length;
  }
  return sum;
}

void recur(const op::Recurrent& layer, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
           std::int64_t most_steps) {
  const Extents& shape = outputs[0].shape();
  const std::int64_t steps = shape[0], batch = shape[1], ways = shape[2], size = shape[3], gates = layer.gates();
  const Tensor all_weights = inputs[op::Recurrent::kWeights].to(DType::f64);
  const Combiner numbers{Reduction::sum, outputs[0].dtype()};
  const auto read = [&](int slot, std::int64_t at) { return load_number(inputs[slot].data(), numbers.dtype, at).real; };
  parallel_for(ways * batch, [&](std::size_t index) {
    const auto line = static_cast<std::int64_t>(index);
    const std::int64_t way = line / batch, item = line % batch;
    const std::int64_t length =
        inputs.size() > op::Recurrent::kLengths ? inputs.back().values<std::int64_t>()[item] : steps;
    const auto state_at = [&](std::int64_t i) { return (i / size * ways * batch + line) * size + i % size; };
    std::vector<double> states(2 * size);
    for (std::int64_t i = 0; i < layer.states() * size; ++i) states[i] = read(op::Recurrent::kStates, state_at(i));

    for (std::int64_t count = 0; count < std::min(steps, most_steps); ++count) {
      const std::int64_t step = layer.reverse || way == 1 ? steps - 1 - count : count;
      const std::int64_t row = (step * batch + item) * ways + way;
      const std::vector<double> last = states;
      for (std::int64_t unit = 0; unit < size; ++unit) {
        std::array<double, 4> from_input{}, from_state{};
        for (std::int64_t gate = 0; gate < gates; ++gate) {
          const std::int64_t column = (way * gates + gate) * size + unit;
          const double* weights = all_weights.values<double>().data() + column * size;
          from_input[gate] = read(op::Recurrent::kGates, (row * gates + gate) * size + unit);
          from_state[gate] =
              std::inner_product(weights, weights + size, last.data(), read(op::Recurrent::kBias, column));
        }
        if (step < length) take_step(layer.cell, from_input, from_state, states[unit], states[size + unit]);
        numbers.store(outputs[0], row * size + unit, {.real = step < length ? states[unit] : 0});
      }
    }
    for (std::int64_t i = 0; i < layer.states() * size; ++i)
      numbers.store(outputs[1], state_at(i), {.real = states[i]});
  });
}

void run_algorithm(const Op& op, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  if (const auto* order = std::get_if<op::Sort>(&op)) return sort(*order, inputs[0], outputs[0]);
  if (const auto* detection = std::get_if<op::Detect>(&op)) return detect(*detection, inputs[0], inputs[1], outputs[0]);
  if (const auto* running = std::get_if<op::Scan>(&op)) return scan(*running, inputs[0], outputs[0]);
  if (const auto* combining = std::get_if<op::Scatter>(&op)) return scatter(*combining, inputs, outputs[0]);
  if (const auto* fourier = std::get_if<op::Fourier>(&op)) return transform(*fourier, inputs[0], outputs[0]);
  if (const auto* layer = std::get_if<op::Recurrent>(&op)) return recur(*layer, inputs, outputs);
  const auto* nms = std::get_if<op::Nms>(&op);
  outputs[1].values<std::int64_t>()[0] = nms ? suppress(*nms, inputs, outputs[0]) : compact(inputs[0], outputs[0]);
}

}  // namespace ingot::reference
