// RNN, GRU and LSTM: one product for the inputs of all steps, then a Recurrent, or for unusual cells a Loop
// for each direction.
#include <cctype>

#include "onnx/flow/loop.h"
#include "onnx/ops/activations.h"
#include "onnx/ops/codes.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

using Activation = std::function<Value(Value)>;

/// The node's activations, in order. Each takes the next alpha and beta if it has such a parameter.
std::vector<Activation> read_activations(NodeContext& n, const std::vector<std::string>& defaults, int directions) {
  std::vector<std::string> names = n.get("activations", std::vector<std::string>{});
  for (int direction = 0; !n.has("activations") && direction < directions; ++direction) {
    names.insert(names.end(), defaults.begin(), defaults.end());
  }
  if (names.size() < defaults.size() * directions) invalid("there are too few activations");
  auto alphas = n.get("activation_alpha", std::vector<double>{}),
       betas = n.get("activation_beta", std::vector<double>{});
  const auto next = [](std::vector<double>& list, double otherwise) {
    if (list.empty()) return otherwise;
    const double first = list.front();
    list.erase(list.begin());
    return first;
  };
  const auto named = [&](const std::string& name) -> Activation {
    if (name == "sigmoid") return [](Value x) { return call(Fn::sigmoid, x); };
    if (name == "tanh") return [](Value x) { return call(Fn::tanh, x); };
    if (name == "relu") return relu;
    if (name == "softsign") return softsign;
    if (name == "softplus") return softplus<Value>;
    if (name == "elu") return [a = next(alphas, 1)](Value x) { return elu(x, a); };
    if (name == "leakyrelu") return [a = next(alphas, 0.01)](Value x) { return leaky_relu(x, like(x, a)); };
    if (name == "thresholdedrelu") return [a = next(alphas, 1)](Value x) { return thresholded_relu(x, a); };
    if (name == "affine") return [a = next(alphas, 1), b = next(betas, 0)](Value x) { return x * a + b; };
    if (name == "scaledtanh")
      return [a = next(alphas, 1), b = next(betas, 1)](Value x) { return call(Fn::tanh, x * b) * a; };
    if (name == "hardsigmoid")
      return [a = next(alphas, 0.2), b = next(betas, 0.5)](Value x) { return hard_sigmoid(x, a, b); };
    invalid("'{}' is not an activation", name);
  };
  std::vector<Activation> activations;
  for (std::string name : names) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    activations.push_back(named(name));
  }
  return activations;
}

/// What the operands of the products are in a cell that quantises them.
Value through_codes(Value x) {
  const auto [codes, scale, zero] = quantise_dynamically(x);
  return (cast(codes, x.dtype()) - cast(*zero, x.dtype())) * scale;
}

/// One step of one direction. Gates lie side by side on the last axis.
struct Step {
  NodeContext& n;
  Value from_input;  ///< [batch, gates], with its bias.
  Value weights;     ///< [hidden, gates]
  Value bias;        ///< Of the product with `weights`.
  std::optional<Value> peepholes;
  std::span<const Activation> activations;

  Value gates(Value x, int first, int count = 1) const {
    return x.builder->slice(x, x.rank() - 1, first * weights.dim(0), count * weights.dim(0));
  }
  Value from_state(Value h, int first, int count) const {
    return h.builder->matmul(h, gates(weights, first, count)) + gates(bias, first, count);
  }
  Value activate(int which, Value x) const {
    return activations[which](n.has("clip") ? clamp(x, -n.get<double>("clip"), n.get<double>("clip")) : x);
  }
};

struct Cell {
  int gates, states;
  std::vector<std::string> activations;
  std::vector<Value> (*next_state)(const Step&, const std::vector<Value>& state);
  bool quantises = false;
};

std::vector<Value> rnn_step(const Step& step, const std::vector<Value>& state) {
  return {step.activate(0, step.from_input + step.from_state(state[0], 0, 1))};
}

std::vector<Value> gru_step(const Step& step, const std::vector<Value>& state) {
  const bool reset_last = step.n.flag("linear_before_reset");
  const Value h = state[0], from_state = step.from_state(h, 0, reset_last ? 3 : 2);
  const auto gate = [&](int i) { return step.activate(0, step.gates(step.from_input, i) + step.gates(from_state, i)); };
  const Value update = gate(0), reset = gate(1);
  const Value recalled = reset_last ? reset * step.gates(from_state, 2) : step.from_state(reset * h, 2, 1);
  return {(like(h, 1) - update) * step.activate(1, step.gates(step.from_input, 2) + recalled) + update * h};
}

std::vector<Value> lstm_step(const Step& step, const std::vector<Value>& state) {
  const Value sums = step.from_input + step.from_state(state[0], 0, 4);
  const auto gate = [&](int i, Value cell) {
    return step.activate(
        0, step.peepholes ? step.gates(sums, i) + step.gates(*step.peepholes, i) * cell : step.gates(sums, i));
  };
  const Value input = gate(0, state[1]),
              forget = step.n.flag("input_forget") ? like(input, 1) - input : gate(2, state[1]);
  const Value cell = forget * state[1] + input * step.activate(1, step.gates(sums, 3));
  return {gate(1, cell) * step.activations[2](cell), cell};
}

/// Gives the last states, then the output of every step. `x` is [steps, batch, features].
std::vector<Value> run_direction(NodeContext& n, const Cell& cell, Value x, int direction, bool backward,
                                 std::span<const Activation> activations) {
  const Value weights = transposed(pick(n.input(2, 3, 3), 0, direction));
  const Expr hidden = weights.dim(0), width = cell.gates * hidden;
  n.b.require(equal(weights.dim(1), width), "the recurrent weights must be square for each gate");
  if (n.has("hidden_size"))
    n.b.require(equal(hidden, n.positive("hidden_size")), "hidden_size must be that of the weights");
  const Value biases = n.has(3) ? pick(n.input(3, 2, 2), 0, direction) : filled(n.b, {2 * width}, x.dtype(), 0);
  const Value state_bias = n.b.slice(biases, 0, width, width);
  Value from_inputs = n.b.matmul(x, transposed(pick(n.input(1, 3, 3), 0, direction))) + n.b.slice(biases, 0, 0, width);
  if (backward) from_inputs = reversed(from_inputs);
  std::vector<Value> initial;
  for (int input = 5; input < 5 + cell.states; ++input) {
    const Value given = n.has(input) ? pick(n.input(input, 3, 3), n.flag("layout") ? 1 : 0, direction) : like(x, 0);
    initial.push_back(n.b.broadcast(given, {x.dim(1), hidden}));
  }
  const std::optional<Value> peepholes = n.has(7) ? std::optional(pick(n.input(7, 2, 2), 0, direction)) : std::nullopt;
  std::optional<Value> lengths, active;
  if (n.has(4)) {
    const Value steps = along(iota(n.b, x.dim(0)), 0, 3);
    lengths = cast(n.b.reshape(n.input(4), {x.dim(1), 1}), DType::i64);
    active = call(Fn::less, backward ? reversed(steps) : steps, *lengths);
  }

  const auto build_trip = [&](Region& body, Value number, const std::vector<Value>& state) {
    const auto current = [&](Value series) { return body.builder().gather(body.adopt(series), number, 0); };
    Step step{n, current(from_inputs), body.adopt(weights), body.adopt(state_bias), std::nullopt, activations};
    if (peepholes) step.peepholes = body.adopt(*peepholes);
    Trip trip{cell.next_state(step, cell.quantises ? std::vector{through_codes(state[0]), state[1]} : state)};
    trip.stacked = {active ? where(current(*active), trip.carried[0], like(state[0], 0)) : trip.carried[0]};
    for (int i = 0; active && i < cell.states; ++i)
      trip.carried[i] = where(current(*active), trip.carried[i], state[i]);
    return trip;
  };
  std::vector<Value> results = build_loop(n.region, x.dim(0), initial, build_trip);
  for (int i = 0; lengths && i < cell.states; ++i) {  // A row with no steps ends in zeros, as in ONNX Runtime.
    results[i] = where(call(Fn::less, like(*lengths, 0), *lengths), results[i], like(x, 0));
  }
  if (backward) results.back() = reversed(results.back());
  return results;
}

/// The kind of Recurrent that does what the node asks for, if there is one.
std::optional<op::Recurrent::Cell> usual_cell(NodeContext& n, const Cell& cell, int directions) {
  using Kind = op::Recurrent::Cell;
  constexpr std::int64_t kWidest = 1024;  // The products of wider layers outweigh what a Loop costs.
  const std::int64_t hidden = n.input(2, 3, 3).dim(2).constant().value_or(0);
  if (cell.quantises) return {};
  if (hidden < 1 || hidden > kWidest || n.input(0).dtype() == DType::f64 || n.has("clip") || n.has(7)) return {};
  if (cell.gates == 4 ? n.flag("input_forget") : cell.gates == 3 && !n.flag("linear_before_reset")) return {};
  const auto names = n.get("activations", cell.activations);
  const auto repeat = [&](const std::vector<std::string>& usual) {
    for (std::size_t i = 0; i < std::min(names.size(), directions * usual.size()); ++i) {
      if (names[i] != usual[i % usual.size()]) return false;
    }
    return true;
  };
  if (cell.gates == 1 && repeat({"Relu"})) return Kind::relu;
  if (!repeat(cell.activations)) return {};
  return cell.gates == 4 ? Kind::lstm : cell.gates == 3 ? Kind::gru : Kind::tanh;
}

Items run_together(NodeContext& n, const op::Recurrent& layer, Value x, int directions) {
  const bool batch_first = n.flag("layout");
  const Expr steps = x.dim(0), batch = x.dim(1), hidden = n.input(2).dim(2), width = layer.gates() * hidden;
  if (n.has("hidden_size"))
    n.b.require(equal(hidden, n.positive("hidden_size")), "hidden_size must be that of the weights");
  const Shape both_biases{directions, 2 * width};
  const Value biases = n.has(3) ? n.b.reshape(n.input(3, 2, 2), both_biases) : filled(n.b, both_biases, x.dtype(), 0);
  const Value weights = transposed(n.b.reshape(n.input(1, 3, 3), {directions * width, n.input(1).dim(2)}));
  const Value gates = n.b.matmul(x, weights) + flatten(n.b.slice(biases, 1, 0, width));

  std::vector<Value> first;
  for (int input = 5; input < 5 + layer.states(); ++input) {
    const Value given = n.has(input) ? move_axis(n.input(input, 3, 3), batch_first ? 1 : 0, 0) : like(x, 0);
    first.push_back(n.b.broadcast(given, {directions, batch, hidden}));
  }
  std::vector<Value> inputs{n.b.reshape(gates, {steps, batch, directions, width}),
                            n.b.reshape(n.input(2), {directions, width, hidden}), n.b.slice(biases, 1, width, width),
                            stack(first, 0)};
  if (n.has(4)) inputs.push_back(cast(n.b.reshape(n.input(4), {batch}), DType::i64));
  const Type states{x.dtype(), {layer.states(), directions, batch, hidden}};
  const std::vector<Value> results = n.b.add(layer, inputs, {{x.dtype(), {steps, batch, directions, hidden}}, states});

  Items outputs{n.b.transpose(results[0], batch_first ? Ints{1, 0, 2, 3} : Ints{0, 2, 1, 3})};
  for (int i = 0; i < layer.states(); ++i) {
    Value last = pick(results[1], 0, i);
    // A row with no steps ends in zeros, as in ONNX Runtime.
    if (n.has(4)) last = where(along(call(Fn::less, like(inputs.back(), 0), inputs.back()), 1, 3), last, like(x, 0));
    outputs.emplace_back(move_axis(last, 0, batch_first ? 1 : 0));
  }
  return outputs;
}

Items recur(NodeContext& n, const Cell& cell) {
  const bool batch_first = n.flag("layout");
  const Value x = move_axis(n.input(0, 3, 3), batch_first ? 1 : 0, 0);
  const std::string_view way = n.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = way == "bidirectional" ? 2 : 1;
  const std::vector<Activation> activations = read_activations(n, cell.activations, directions);
  if (const auto kind = usual_cell(n, cell, directions))
    return run_together(n, {*kind, way == "reverse"}, x, directions);
  std::vector<std::vector<Value>> results(cell.states + 1);
  for (int direction = 0; direction < directions; ++direction) {
    const std::vector<Value> own = run_direction(n, cell, x, direction, way == "reverse" || direction == 1,
                                                 std::span(activations).subspan(direction * cell.activations.size()));
    for (std::size_t i = 0; i < own.size(); ++i) results[i].push_back(own[i]);
  }
  Items outputs{move_axis(stack(results.back(), 1), 2, batch_first ? 0 : 2)};
  for (int i = 0; i < cell.states; ++i) outputs.emplace_back(stack(results[i], batch_first ? 1 : 0));
  return outputs;
}

Items quantised_lstm(NodeContext& n) {
  constexpr int kPlainInputs = 8;
  Items inputs{through_codes(n.input(0))};
  for (const int input : {1, 2}) {
    const Value codes = cast(transposed(n.input(input, 3, 3)), DType::f32);
    const auto by_gate = [&](int offset) {
      const Value given = cast(n.input(kPlainInputs + 2 * (input - 1) + offset, 1, 2), DType::f32);
      return n.b.reshape(given, {codes.dim(0), given.rank() == 2 ? codes.dim(1) : 1, 1});
    };
    inputs.emplace_back((codes - by_gate(1)) * by_gate(0));
  }
  for (int input = 3; input < kPlainInputs; ++input) inputs.push_back(n.item(input));
  n.replace_inputs(std::move(inputs));
  return recur(n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step, true});
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", [](NodeContext& n) { return recur(n, {3, 1, {"Sigmoid", "Tanh"}, gru_step}); }},
      {"LSTM", [](NodeContext& n) { return recur(n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}); }},
      {"RNN", [](NodeContext& n) { return recur(n, {1, 1, {"Tanh"}, rnn_step}); }},
      {"com.microsoft.DynamicQuantizeLSTM", quantised_lstm},
  };
}

}  // namespace ingot::importer
