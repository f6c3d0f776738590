#include "onnx/ops/loop.h"

#include "onnx/ops/common.h"

namespace ingot::importer {
namespace {

/// For each carried value, the axes whose size changes between trips.
using Varying = std::vector<std::vector<bool>>;

Type with_new_symbols(Region& region, Type type, const std::vector<bool>& varying) {
  for (std::size_t axis = 0; axis < varying.size(); ++axis) {
    if (varying[axis]) type.shape[axis] = region.new_symbol();
  }
  return type;
}

/// Returns whether it found more.
bool find_varying(const std::vector<Value>& before, const std::vector<Value>& after, Varying& varying) {
  bool found = false;
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i].dtype() != after[i].dtype() || before[i].rank() != after[i].rank()) {
      unsupported("carried value {} changes its type or rank, from {}{} to {}{}", i, name_of(before[i].dtype()),
                  text(before[i].shape()), name_of(after[i].dtype()), text(after[i].shape()));
    }
    for (int axis = 0; axis < before[i].rank(); ++axis) {
      if (!varying[i][axis] && before[i].dim(axis) != after[i].dim(axis)) varying[i][axis] = found = true;
    }
  }
  return found;
}

}  // namespace

std::optional<bool> decided(Region& region, Value condition) {
  const auto known = region.builder().known(region.fold(condition));
  if (!known || known->size() != 1 || !known->front().constant()) return std::nullopt;
  return known->front() != 0;
}

std::vector<Value> build_loop(NodeContext& n, Region& region, const Expr& limit, const std::vector<Value>& initial,
                              const TripBuilder& build_trip, std::optional<Value> enter) {
  Builder& b = region.builder();
  Varying varying;
  for (const Value value : initial) varying.emplace_back(value.rank(), false);

  // The body is built for the first trip's shapes, and again with a symbol for each size that it turns out to change.
  while (true) {
    Region body(&region);
    Builder& inner = body.builder();
    inner.set_origins({n.name()});
    const Value number = inner.input("trip", {DType::i64, {}});
    inner.input("condition", {DType::boolean, {}});
    std::vector<Value> carried;
    for (std::size_t i = 0; i < initial.size(); ++i) {
      carried.push_back(
          inner.input("carried" + std::to_string(i), with_new_symbols(body, initial[i].type(), varying[i])));
    }
    const Trip trip = build_trip(body, number, carried);
    if (find_varying(carried, trip.carried, varying)) continue;

    const Value go_on = inner.reshape(trip.go_on.value_or(inner.scalar(DType::boolean, 1)), {});
    const Value start = b.reshape(enter.value_or(b.scalar(DType::boolean, 1)), {});
    const bool counted = decided(region, start) == true && decided(body, go_on) == true;
    const Expr trips = counted ? max(limit, 0) : region.new_symbol();
    inner.output("condition", go_on);
    std::vector<Type> results;
    for (std::size_t i = 0; i < initial.size(); ++i) {
      inner.output("carried" + std::to_string(i), trip.carried[i]);
      results.push_back(with_new_symbols(region, initial[i].type(), varying[i]));
    }
    for (const Value value : trip.stacked) {
      inner.output("stacked" + std::to_string(results.size()), value);
      Shape shape{trips};
      for (const Expr& extent : value.shape()) shape.push_back(body.is_local(extent) ? region.new_symbol() : extent);
      results.push_back({value.dtype(), shape});
    }
    std::vector<Value> inputs{to_value(b, limit), start};
    inputs.insert(inputs.end(), initial.begin(), initial.end());
    inputs.insert(inputs.end(), body.captures().begin(), body.captures().end());
    return b.add(op::Loop{std::make_shared<const Graph>(body.finish()), static_cast<int>(initial.size())}, inputs,
                 results);
  }
}

}  // namespace ingot::importer
