// If, Loop and Scan.
#include <utility>
#include "onnx/flow/branches.h"
#include "onnx/flow/forms.h"
#include "onnx/flow/loop.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

bool is_sequence(const Item& item) { return std::holds_alternative<Sequence>(item); }

Items if_node(NodeContext& n) {
  const auto then_graph = n.get<Subgraph>("then_branch"), else_graph = n.get<Subgraph>("else_branch");
  const Value condition = n.scalar(0);
  if (const auto known = decided(n.region, condition)) return (*known ? then_graph : else_graph)(n.region, {});

  const auto branches = std::make_shared<Branches>(n.region, condition);
  const Items if_true = then_graph(branches->side(true), {}), if_false = else_graph(branches->side(false), {});
  const auto same_rank = [](const Item& a, const Item& b) {
    return !std::holds_alternative<Value>(a) || !std::holds_alternative<Value>(b) ||
           as_tensor(a).rank() == as_tensor(b).rank();
  };
  if (const auto test = n.b.known(condition); test && !std::ranges::equal(if_true, if_false, same_rank)) {
    if (const auto fixed = n.region.fixed_by_profiles(test->front()))
      return (*fixed ? then_graph : else_graph)(n.region, {});
  }
  return branches->join(if_false, if_true);
}

// ---- Loop

class LoopNode {
 public:
  explicit LoopNode(NodeContext& n) : n_(n), body_(n.get<Subgraph>("body")) {
    for (int input = 2; input < n.input_count(); ++input) initial_.push_back(n.item(input));
  }

  Items import() {
    const Expr limit = n_.has(0) ? n_.expr(0) : INT64_MAX;
    if (std::ranges::any_of(initial_, is_sequence)) {
      if (const auto unrolled = unroll(limit)) return *unrolled;
    }
    forms_.resize(initial_.size());
    widen_forms(initial_, nullptr);
    const auto build_trip = [&](Region& body, Value number, const std::vector<Value>& carried) {
      Items state = unpack_state(carried);
      Trip trip = run_body(body, number, state);
      if (widen_forms(state, &body)) throw WiderForms{};
      trip.carried = pack_state(body, state);
      return trip;
    };
    while (true) {
      try {
        return unpack_state(build_loop(n_.region, limit, pack_state(n_.region, initial_), build_trip, n_.optional(1)));
      } catch (const WiderForms&) {
        continue;
      }
    }
  }

 private:
  /// A trip has put an item in a sequence that its form cannot hold, so the loop must be built again.
  struct WiderForms {};

  /// Returns whether any changed.
  bool widen_forms(const Items& state, const Region* body) {
    const std::vector<MaybeForm> before = forms_;
    for (std::size_t i = 0; i < state.size(); ++i) {
      if (is_sequence(state[i]) != is_sequence(initial_[i])) invalid("carried value {} is not always a sequence", i);
      if (is_sequence(state[i])) forms_[i] = common_form(forms_[i], form_of(std::get<Sequence>(state[i]), body));
    }
    return forms_ != before;
  }

  std::vector<Value> pack_state(Region& region, const Items& state) const {
    std::vector<Value> values;
    for (std::size_t i = 0; i < state.size(); ++i) {
      const auto* sequence = std::get_if<Sequence>(&state[i]);
      std::ranges::copy(sequence ? pack(region, *sequence, forms_[i]) : std::vector{as_tensor(state[i])},
                        std::back_inserter(values));
    }
    return values;
  }

  /// Values beyond those that are carried stay tensors.
  Items unpack_state(std::span<const Value> values) const {
    Items state;
    for (std::size_t i = 0; i < initial_.size(); ++i) {
      state.push_back(is_sequence(initial_[i]) ? Item(unpack(values, forms_[i]))
                                               : Item(std::exchange(values, values.subspan(1)).front()));
    }
    state.insert(state.end(), values.begin(), values.end());
    return state;
  }

  /// Updates `state`, and gives the rest of the trip's results.
  Trip run_body(Region& region, Value number, Items& state) const {
    Items arguments{number, region.builder().scalar(DType::boolean, 1)};
    arguments.insert(arguments.end(), state.begin(), state.end());
    const Items outputs = body_(region, arguments);
    if (outputs.size() < 1 + state.size()) invalid("the body has too few outputs");
    std::copy_n(outputs.begin() + 1, state.size(), state.begin());
    Trip trip;
    if (n_.has(1) || !n_.has(0)) trip.go_on = as_tensor(outputs[0]);  // A loop with only a count ignores it.
    for (std::size_t i = 1 + state.size(); i < outputs.size(); ++i) trip.stacked.push_back(as_tensor(outputs[i]));
    return trip;
  }

  /// A fixed number of trips keeps sequences as lists, whose items may differ in shape.
  std::optional<Items> unroll(const Expr& limit) const {
    constexpr std::int64_t kMaxTrips = 256;
    const std::int64_t trips = limit.constant().value_or(0);
    if (trips < 1 || trips > kMaxTrips || (n_.has(1) && decided(n_.region, n_.input(1)) != true)) return std::nullopt;
    Items state = initial_;
    std::vector<std::vector<Value>> stacks;
    for (std::int64_t number = 0; number < trips; ++number) {
      const Trip trip = run_body(n_.region, to_value(n_.b, number), state);
      if (trip.go_on && decided(n_.region, *trip.go_on) != true) return std::nullopt;
      stacks.resize(trip.stacked.size());
      for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(trip.stacked[i]);
    }
    for (const std::vector<Value>& items : stacks) state.emplace_back(stack(items, 0));
    return state;
  }

  NodeContext& n_;
  Subgraph body_;
  Items initial_;
  std::vector<MaybeForm> forms_;
};

// ---- Scan

std::int64_t entry(const Ints& list, std::size_t index) { return index < list.size() ? list[index] : 0; }

/// Scans the last `scanned` of `inputs`. The others are the initial state.
std::vector<Value> scan(NodeContext& n, Region& region, std::vector<Value> inputs, std::size_t scanned) {
  const auto body = n.get<Subgraph>("body");
  const Ints input_axes = n.get("scan_input_axes", Ints{}), output_axes = n.get("scan_output_axes", Ints{});
  const Ints input_directions = n.get(n.opset() < 9 ? "directions" : "scan_input_directions", Ints{});
  const Ints output_directions = n.get("scan_output_directions", Ints{});
  const std::size_t states = inputs.size() - scanned;
  std::vector<Value> series;
  for (std::size_t i = 0; i < scanned; ++i) {
    const Value x = inputs[states + i], ordered = move_axis(x, checked_axis(entry(input_axes, i), x.rank()), 0);
    series.push_back(entry(input_directions, i) != 0 ? reversed(ordered) : ordered);
    region.builder().require(equal(series[i].dim(0), series[0].dim(0)), "the scanned inputs must have one length");
  }
  inputs.resize(states);
  const auto build_trip = [&](Region& inner, Value number, const std::vector<Value>& carried) {
    Items arguments(carried.begin(), carried.end());
    for (const Value x : series) arguments.emplace_back(inner.builder().gather(inner.adopt(x), number, 0));
    Trip trip;
    for (const Item& item : body(inner, arguments)) {
      (trip.carried.size() < states ? trip.carried : trip.stacked).push_back(as_tensor(item));
    }
    if (trip.carried.size() < states) invalid("the body has too few outputs");
    return trip;
  };
  std::vector<Value> results = build_loop(region, series[0].dim(0), inputs, build_trip);
  for (std::size_t i = 0; states + i < results.size(); ++i) {
    Value& y = results[states + i];
    y = move_axis(entry(output_directions, i) != 0 ? reversed(y) : y, 0, checked_axis(entry(output_axes, i), y.rank()));
  }
  return results;
}

Items scan_node(NodeContext& n) {
  const bool batched = n.opset() < 9;
  if (batched && n.has(0)) unsupported("sequence_lens is not supported");
  std::vector<Value> inputs, results;
  for (int input = batched ? 1 : 0; input < n.input_count(); ++input)
    inputs.push_back(n.input(input, batched ? 1 : 0, kMaxRank));
  const auto scanned = static_cast<std::size_t>(n.positive("num_scan_inputs"));
  if (scanned > inputs.size()) invalid("num_scan_inputs is more than the number of inputs");
  const auto scan_one_row = [&](Region& region, Value row, const std::vector<Value>&) {
    std::vector<Value> rows;
    for (const Value x : inputs) rows.push_back(region.builder().gather(region.adopt(x), row, 0));
    return Trip{{}, scan(n, region, rows, scanned)};
  };
  results = batched ? build_loop(n.region, inputs[0].dim(0), {}, scan_one_row) : scan(n, n.region, inputs, scanned);
  return {results.begin(), results.end()};
}

}  // namespace

Operators control_operators() {
  return {
      {"If", if_node},
      {"Loop", [](NodeContext& n) { return LoopNode(n).import(); }, "Carried values may change size, but not rank."},
      {"Scan", scan_node, "Without opset 8's `sequence_lens`."},
  };
}

}  // namespace ingot::importer
