// Turns the structs of a model or its plans into a FlexBuffer and back, field by field and by name.
#pragma once

#include <string>
#include <vector>

#include "format/weights.h"
#include "ingot/options.h"
#include "plan/plan.h"

namespace ingot {

/// The part of an engine that every later release can read, and from which plans for any target can be made.
struct Model {
  Graph graph;
  std::vector<Profile> profiles;
  Precision precision = Precision::as_model;
  bool tf32 = true;
  int effort = 0;
  std::vector<std::string> fp32_nodes;  ///< Exact names, sorted.
  // What the plans beside it were made for, and by.
  Target target;
  std::string release;
  int plan_version = 0;
  INGOT_FIELDS("model", graph, profiles, precision, tf32, effort, fp32_nodes, target, release, plan_version)
};

/// The elements of tensors are left to `weights`.
SharedBytes encode(const Model& model, Weights& weights);
SharedBytes encode(const std::vector<Plan>& plans, Weights& weights);

/// A field that the bytes lack keeps its default value. Throws if they are malformed.
void decode(std::span<const std::byte> bytes, const Weights& weights, Model& model);
void decode(std::span<const std::byte> bytes, const Weights& weights, std::vector<Plan>& plans);

}  // namespace ingot
