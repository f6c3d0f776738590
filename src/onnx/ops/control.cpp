// If, Loop and Scan.
#include "onnx/ops/common.h"
#include "onnx/ops/loop.h"
#include "onnx/ops/sequences.h"

namespace ingot::importer {
namespace {

bool is_sequence(const Item& item) { return std::holds_alternative<Sequence>(item); }

/// A sequence crosses the edge of a branch or a loop as one tensor.
Value pack(const Item& item) { return is_sequence(item) ? stacked(std::get<Sequence>(item)) : as_tensor(item); }

Item unpack(Value value, const Item& model) { return is_sequence(model) ? Item(Sequence{{}, value}) : Item(value); }

const Ragged* as_ragged(const Item& item) {
  const auto* sequence = std::get_if<Sequence>(&item);
  return sequence && sequence->ragged ? &*sequence->ragged : nullptr;
}

/// A loop can carry ragged sequences too, as two tensors.
std::vector<Value> pack_state(const Items& state) {
  std::vector<Value> values;
  for (const Item& item : state) {
    const Ragged* ragged = as_ragged(item);
    values.push_back(ragged ? ragged->joined : pack(item));
    if (ragged) values.push_back(ragged->bounds);
  }
  return values;
}

/// Values beyond those of `model` stay tensors.
Items unpack_state(const std::vector<Value>& values, const Items& model) {
  Items state;
  auto next = values.begin();
  for (const Item& item : model) {
    const Ragged* ragged = as_ragged(item);
    state.push_back(ragged ? Sequence{.ragged = Ragged{next[0], next[1], ragged->axis}} : unpack(*next, item));
    next += ragged ? 2 : 1;
  }
  state.insert(state.end(), next, values.end());
  return state;
}

// ---- If

/// Gives two branches' results as one output of each.
Type join_results(NodeContext& n, const Region& first_region, Value a, Value b) {
  if (a.dtype() != b.dtype() || a.rank() != b.rank()) {
    unsupported("the branches give {}{} and {}{}, but must agree in type and rank", name_of(a.dtype()), text(a.shape()),
                name_of(b.dtype()), text(b.shape()));
  }
  Type type = a.type();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.dim(axis) != b.dim(axis) || first_region.is_local(a.dim(axis))) type.shape[axis] = n.region.new_symbol();
  }
  for (const Value result : {a, b}) {
    result.builder->output("result" + std::to_string(result.builder->graph().outputs.size()), result);
  }
  return type;
}

bool differ_in_rank(const Item& a, const Item& b) {
  return !is_sequence(a) && !is_sequence(b) && as_tensor(a).rank() != as_tensor(b).rank();
}

Items if_node(NodeContext& n) {
  const auto then_graph = n.get<Subgraph>("then_branch"), else_graph = n.get<Subgraph>("else_branch");
  const Value condition = n.scalar(0);
  if (const auto known = decided(n.region, condition)) return (*known ? then_graph : else_graph)(n.region, {});

  Region then_region(&n.region);
  const Items then_items = then_graph(then_region, {});
  Region else_region(&n.region);
  for (const Value outer : then_region.captures()) else_region.capture(outer);
  const Items else_items = else_graph(else_region, {});
  for (const Value outer : else_region.captures()) then_region.capture(outer);
  if (then_items.size() != else_items.size()) invalid("the branches differ in their number of outputs");

  // PyTorch writes squeeze(axis) of a dynamic dimension as "squeeze if it is 1". A rank cannot change from run to run,
  // so the model is taken as it runs for every other size.
  const auto test = n.b.known(condition);
  if (test && !std::ranges::equal(then_items, else_items, std::not_fn(differ_in_rank))) {
    n.b.require(negate(test->front()), "for this shape, the output of an If would change its rank");
    return else_graph(n.region, {});
  }

  std::vector<Type> types;
  for (std::size_t i = 0; i < then_items.size(); ++i) {
    types.push_back(join_results(n, then_region, pack(then_items[i]), pack(else_items[i])));
  }
  std::vector<Value> inputs{condition};
  inputs.insert(inputs.end(), then_region.captures().begin(), then_region.captures().end());
  const op::If branches{std::make_shared<const Graph>(then_region.finish()),
                        std::make_shared<const Graph>(else_region.finish())};
  Items results;
  for (const Value result : n.b.add(branches, inputs, types))
    results.push_back(unpack(result, then_items[results.size()]));
  return results;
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
      shape_empty_sequences();
    }
    const auto build_trip = [&](Region& region, Value number, const std::vector<Value>& carried) {
      Items state = unpack_state(carried, initial_);
      Trip trip = run_body(region, number, state);
      trip.carried = pack_state(state);
      if (trip.carried.size() != carried.size()) unsupported("a carried sequence changes the form of its items");
      return trip;
    };
    return unpack_state(build_loop(n_, n_.region, limit, pack_state(initial_), build_trip, n_.optional(1)), initial_);
  }

 private:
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

  /// An empty sequence takes the shape of what the first trip puts in it.
  void shape_empty_sequences() {
    Region trial(&n_.region);
    Items state = initial_;
    for (Item& item : state) item = adopt(trial, item);
    run_body(trial, trial.builder().input("trip", {DType::i64, {}}), state);
    for (std::size_t i = 0; i < state.size(); ++i) {
      auto* sequence = std::get_if<Sequence>(&initial_[i]);
      if (sequence && sequence->is_list() && sequence->items.empty()) *sequence = empty_like(pack(state[i]), trial);
    }
  }

  Sequence empty_like(Value items, const Region& trial) const {
    const Shape item = part(items.shape(), 1);
    const auto varies = [&](const Expr& extent) { return trial.is_local(extent); };
    const auto count = std::ranges::count_if(item, varies);
    if (count == 0) return {.stack = filled(n_.b, inserted(item, 0, 0), items.dtype(), 0)};
    if (count > 1) unsupported("the items of a sequence of dynamic length may differ in size on only one axis");
    const int axis = static_cast<int>(std::ranges::find_if(item, varies) - item.begin());
    return {.ragged = Ragged{filled(n_.b, with(item, axis, 0), items.dtype(), 0), n_.b.dims({0}, {1}), axis}};
  }

  NodeContext& n_;
  Subgraph body_;
  Items initial_;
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
  std::vector<Value> results = build_loop(n, region, series[0].dim(0), inputs, build_trip);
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
  results = batched ? build_loop(n, n.region, inputs[0].dim(0), {}, scan_one_row) : scan(n, n.region, inputs, scanned);
  return {results.begin(), results.end()};
}

}  // namespace

Operators control_operators() {
  return {
      {"If", if_node, "Branches may differ in size, but not in rank."},
      {"Loop", [](NodeContext& n) { return LoopNode(n).import(); }, "Carried values may change size, but not rank."},
      {"Scan", scan_node, "Without opset 8's `sequence_lens`."},
  };
}

}  // namespace ingot::importer
