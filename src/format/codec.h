// Turns the structs of a model or its plans into a FlexBuffer and back, field by field and by name.
#pragma once

#include <string>
#include <vector>

#include "format/weights.h"
#include "ingot/options.h"
#include "plan/plan.h"

namespace ingot {

/// What an engine keeps so that it can be built again with other weights.
struct Recipe {
  struct Weight {
    std::string name;
    DType dtype = DType::f32;
    Extents shape;
    std::optional<Tensor> value;  ///< None if it was stripped.
    INGOT_FIELDS("weight", name, dtype, shape, value)
  };
  std::string skeleton;  ///< The ONNX model without its initialisers.
  std::vector<Weight> weights;
  std::string timings;  ///< Model::choices, in the files that have none.
  INGOT_FIELDS("recipe", skeleton, weights, timings)
};

/// How the build quantised a model, which a refit repeats.
struct Quantising {
  DType dtype = DType::i8;
  QuantisationInfo info;
  std::optional<double> max_error;
  INGOT_FIELDS("quantising", dtype, info, max_error)
};

/// The part of an engine that every later release can read, and from which plans for any target can be made.
struct Model {
  Graph graph;
  /// Only those listed below are kept. `fp32_nodes` holds exact names, sorted.
  BuildOptions options{.device = Device::cpu(), .effort = 0};
  Quantising quantising;
  std::map<std::string, std::string> metadata;
  std::optional<Recipe> recipe;
  /// Of an engine that was saved without weights, which has no plans and a graph of only its inputs.
  std::vector<Recipe::Weight> stripped_outputs;
  // What the plans beside it were made for, and by.
  Target target;
  std::string release;
  int plan_version = 0;
  std::string choices;  ///< As TimingCache::choices().
  INGOT_FIELDS("model", graph, options.profiles, options.precision, quantising, options.tf32, options.effort,
               options.fp32_nodes, options.io_types, options.workspace_limit, options.cublas, options.cudnn, metadata,
               recipe, stripped_outputs, target, release, plan_version, choices, options.sparsity)

  bool is_stripped() const { return !stripped_outputs.empty(); }
};

/// The elements of tensors are left to `weights`.
SharedBytes encode(const Model& model, Weights& weights);
SharedBytes encode(const std::vector<Plan>& plans, Weights& weights);

/// A field that the bytes lack keeps its default value. Throws if they are malformed.
void decode(std::span<const std::byte> bytes, const Weights& weights, Model& model);
void decode(std::span<const std::byte> bytes, const Weights& weights, std::vector<Plan>& plans);

}  // namespace ingot
