#pragma once

#include "onnx/rule/node_context.h"

namespace ingot::importer {

/// What one trip of a loop gives.
struct Trip {
  std::vector<Value> carried, stacked;
  std::optional<Value> go_on;  ///< True if absent.
};

/// Builds one trip in `body`, whose adopt() reaches the values outside. It may be called several times.
using TripBuilder = std::function<Trip(Region& body, Value number, const std::vector<Value>& carried)>;

/// Runs at most `limit` trips, if `enter` holds. Gives the last carried values, and then the stacks of the others.
/// Carried values may change their sizes from trip to trip.
std::vector<Value> build_loop(Region& region, const Expr& limit, const std::vector<Value>& initial,
                              const TripBuilder& build_trip, std::optional<Value> enter = std::nullopt);

/// The value of a boolean of one element, if it is known at import.
std::optional<bool> decided(Region& region, Value condition);

}  // namespace ingot::importer
