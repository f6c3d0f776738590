#include "onnx/flow/loop.h"

#include <utility>

#include "onnx/flow/appending.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// How one value goes from trip to trip.
struct Carried {
  Value initial;
  std::vector<bool> varying;  ///< By axis: whether its size changes.
  /// The axis along which trips only append to it. They are then given an empty one, and what they make of that is
  /// stacked, so that nothing is copied again on every trip.
  std::optional<int> grows_along;

  Type type_in(Region& region) const {
    Type type = initial.type();
    for (std::size_t axis = 0; axis < varying.size(); ++axis) {
      if (varying[axis]) type.shape[axis] = region.new_symbol();
    }
    return type;
  }
};

class LoopBuilder {
 public:
  LoopBuilder(Region& region, const std::vector<Value>& initial) : region_(region) {
    for (const Value value : initial) carried_.push_back({value, std::vector(value.rank(), false)});
  }

  /// The body is built for the first trip's shapes, and again for each thing that this shows of the carried values.
  std::vector<Value> build(const Expr& limit, const TripBuilder& build_trip, Value start) {
    while (true) {
      Region body(&region_);
      Builder& inner = body.builder();
      inner.set_origins(region_.builder().origins());
      const Value number = inner.input("trip", {DType::i64, {}});
      inner.input("condition", {DType::boolean, {}});
      std::vector<Value> before;
      for (const Carried& one : carried_) {
        const Value& initial = one.initial;
        before.push_back(one.grows_along ? filled(inner, with(initial.shape(), *one.grows_along, 0), initial.dtype(), 0)
                                         : inner.input("carried" + std::to_string(before.size()), one.type_in(body)));
      }
      const Trip trip = build_trip(body, number, before);
      if (!find_varying(before, trip.carried) && !find_growing(before, trip)) return finish(body, trip, limit, start);
    }
  }

 private:
  /// This and the next return whether they found more.
  bool find_varying(const std::vector<Value>& before, const std::vector<Value>& after) {
    bool found = false;
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (before[i].dtype() != after[i].dtype() || before[i].rank() != after[i].rank()) {
        unsupported("carried value {} changes its type or rank, from {}{} to {}{}", i, name_of(before[i].dtype()),
                    text(before[i].shape()), name_of(after[i].dtype()), text(after[i].shape()));
      }
      std::vector<bool>& varying = carried_[i].varying;
      for (int axis = 0; axis < before[i].rank() && !carried_[i].grows_along; ++axis) {
        if (!varying[axis] && before[i].dim(axis) != after[i].dim(axis)) varying[axis] = found = true;
      }
    }
    return found;
  }

  bool find_growing(const std::vector<Value>& before, const Trip& trip) {
    if (std::exchange(has_looked_for_growth_, true)) return false;
    std::vector<ValueId> results;
    for (const auto* values : {&trip.carried, &trip.stacked}) {
      for (const Value value : *values) results.push_back(value.id);
    }
    if (trip.go_on) results.push_back(trip.go_on->id);
    bool found = false;
    for (int i = 0; i < std::ssize(before); ++i) {
      if (std::ranges::count(carried_[i].varying, true) == 0) continue;
      std::vector<ValueId> others = results;
      others.erase(others.begin() + i);
      const auto axis = appended_axis(before[i].builder->graph(), before[i].id, results[i], others);
      if (!axis || !carried_[i].varying[*axis]) continue;
      carried_[i].grows_along = axis;
      found = true;
    }
    return found;
  }

  std::vector<Value> finish(Region& body, const Trip& trip, const Expr& limit, Value start) {
    Builder &b = region_.builder(), &inner = body.builder();
    const Value go_on = inner.reshape(trip.go_on.value_or(inner.scalar(DType::boolean, 1)), {});
    const bool counted = decided(region_, start) == true && decided(body, go_on) == true;
    const Expr trips = counted ? max(limit, 0) : region_.new_symbol();
    std::vector<Value> inputs{to_value(b, limit), start};
    std::vector<Type> types;
    const auto give = [&](Value value, Type type) {
      inner.output("result" + std::to_string(types.size()), value);
      types.push_back(std::move(type));
    };
    inner.output("condition", go_on);
    for (std::size_t i = 0; i < carried_.size(); ++i) {
      if (carried_[i].grows_along) continue;
      inputs.push_back(carried_[i].initial);
      give(trip.carried[i], carried_[i].type_in(region_));
    }
    const auto really_carried = static_cast<int>(types.size());
    for (std::size_t i = 0; i < carried_.size(); ++i) {
      const auto& [initial, varying, axis] = carried_[i];
      if (!axis) continue;
      const Expr length = trip.carried[i].dim(*axis);
      const Value whole = inner.slice(trip.carried[i], Coords(initial.rank(), 0), Coords(initial.rank(), 1),
                                      with(initial.shape(), *axis, length));
      const Value piece = move_axis(whole, *axis, 0);
      give(piece, {piece.dtype(),
                   with(piece.shape(), 0, counted && !body.is_local(length) ? trips * length : region_.new_symbol())});
    }
    for (const Value value : trip.stacked) {
      Shape shape{trips};
      for (const Expr& extent : value.shape()) shape.push_back(body.is_local(extent) ? region_.new_symbol() : extent);
      give(value, {value.dtype(), shape});
    }
    inputs.insert(inputs.end(), body.captures().begin(), body.captures().end());
    return in_order(b.add(op::Loop{std::make_shared<const Graph>(body.finish()), really_carried}, inputs, types),
                    really_carried);
  }

  std::vector<Value> in_order(const std::vector<Value>& given, int really_carried) const {
    std::vector<Value> results;
    auto next_carried = given.begin(), next_stack = given.begin() + really_carried;
    for (const auto& [initial, varying, axis] : carried_) {
      results.push_back(axis ? region_.builder().concat({initial, move_axis(*next_stack++, 0, *axis)}, *axis)
                             : *next_carried++);
    }
    results.insert(results.end(), next_stack, given.end());
    return results;
  }

  Region& region_;
  std::vector<Carried> carried_;
  bool has_looked_for_growth_ = false;
};

}  // namespace

std::optional<bool> decided(Region& region, Value condition) {
  const auto known = region.builder().known(region.fold(condition));
  if (!known || known->size() != 1 || !known->front().constant()) return std::nullopt;
  return known->front() != 0;
}

std::vector<Value> build_loop(Region& region, const Expr& limit, const std::vector<Value>& initial,
                              const TripBuilder& build_trip, std::optional<Value> enter) {
  Builder& b = region.builder();
  return LoopBuilder(region, initial)
      .build(limit, build_trip, b.reshape(enter.value_or(b.scalar(DType::boolean, 1)), {}));
}

}  // namespace ingot::importer
