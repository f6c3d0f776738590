// Making an engine from a model, and again with other weights.

#include "api/engine_cache.h"
#include "api/workshop.h"
#include "base/background.h"
#include "base/logging.h"
#include "base/memory.h"
#include "base/progress.h"
#include "calibrate/budget.h"
#include "calibrate/quantised_graph.h"
#include "calibrate/ranges.h"
#include "calibrate/report.h"
#include "ingot/text.h"
#include "ir/companions.h"
#include "ir/node_names.h"
#include "onnx/import.h"
#include "onnx/weight_files.h"
#include "passes/pruning.h"
#include "plan/profile.h"
#include "plan/sparse_layers.h"
#include "runtime/modules.h"
#include "tune/tuner.h"

namespace ingot {
namespace {

void check_options(const BuildOptions& options) {
  if (options.effort < 0 || options.effort > kMaxEffort) {
    fail(ErrorCode::invalid_argument, "the effort is {}, but must be from 0 to {}", options.effort, kMaxEffort);
  }
  if (options.quantisation) check_quantisation(*options.quantisation);
  if (options.device.ordinal >= backend_for(options.device.kind).device_count()) executor_for(options.device);
}

/// A name with a * stands for each input that it matches and that has no range of its own.
BuildOptions with_inputs_named(BuildOptions options, const Onnx& onnx) {
  std::optional<std::vector<TensorInfo>> inputs;
  for (Profile& profile : options.profiles) {
    for (const auto& [pattern, range] : Profile(profile)) {
      if (pattern.find('*') == std::string::npos) continue;
      bool is_used = false;
      profile.erase(pattern);
      if (!inputs) inputs = read_onnx_inputs(onnx);
      for (const TensorInfo& input : *inputs) {
        if (!matches(pattern, input.name)) continue;
        profile.emplace(input.name, range);
        is_used = true;
      }
      if (!is_used) fail(ErrorCode::invalid_argument, "the profile's pattern '{}' matches no input", pattern);
    }
  }
  return options;
}

Model model_with(BuildOptions options) {
  // These belong to one build, and the engine must not keep what they hold alive.
  options.quantisation.reset();
  options.progress = nullptr;
  options.timing_cache.clear();
  options.engine_cache.reset();
  return {.options = std::move(options)};
}

Recipe recipe_of(const Onnx& onnx) {
  SplitModel split = split_onnx(onnx);
  Recipe recipe{std::move(split.skeleton)};
  for (const auto& [name, value] : split.weights) recipe.weights.push_back({name, value.dtype(), value.shape(), value});
  return recipe;
}

Onnx model_of(const Recipe& recipe, const std::filesystem::path& file) {
  Onnx onnx(std::as_bytes(std::span(recipe.skeleton)), file);
  for (const Recipe::Weight& weight : recipe.weights) onnx.weights[weight.name] = *weight.value;
  return onnx;
}

void force_sparsity(Graph& graph) {
  if (const int pruned = prune_weights(graph); pruned > 0) {
    log(Severity::warning,
        "Sparsity is forced: half the weights in {} tensors were set to zero, which changes the results.", pruned);
  }
}

// From the model's recipe if it has one, and otherwise from `onnx`.
std::shared_ptr<Engine::State> build_state(Model model, const Onnx& onnx, const BuildOptions& options) {
  // Another thread would not be in the caller's own context, and would make one that nobody needs.
  const bool is_guest = backend_for(options.device.kind).guest_executor(options.device.ordinal, nullptr) != nullptr;
  Background starting;
  starting.add([&] { executor_for(options.device); });
  if (!is_guest) starting.start();
  Imported imported;
  in_phase(options, "Importing", [&](Phase& phase) {
    ImportOptions settings{
        .io_types = model.options.io_types, .profiles = model.options.profiles, .on_node = [&] { phase.poll(); }};
    imported = import_onnx(model.recipe ? model_of(*model.recipe, onnx.file) : onnx, settings);
    model.metadata = std::move(imported.metadata);
  });
  for (const Profile& profile : options.profiles) symbol_profile(imported.graph, profile);  // Before any slow work.
  model.options.fp32_nodes = matching_nodes(imported.graph, options.fp32_nodes);
  if (options.sparsity == Sparsity::force) force_sparsity(imported.graph);
  EngineWorkshop workshop(options);
  if (options.quantisation && imported.quantises_itself) {
    log(Severity::info, "The model has its own quantisation nodes, so nothing else in it is quantised.");
  } else if (options.quantisation) {
    model.quantising = choose_ranges(imported, model.options.fp32_nodes, workshop);
  }
  model.quantising.info.codes = codes_of_ports(imported, model.quantising.info);
  if (options.quantisation && model.quantising.max_error) {
    const double error = build_within_budget(imported, model, workshop);
    workshop.last_candidate->model.quantising.info.error = error;
    return workshop.last_candidate;
  }

  in_phase(options, "Simplifying", [&] { model.graph = portable_graph(imported, model); });
  imported = {};  // Its weights have been replaced.
  return compile_state(std::move(model), options);
}

void replace_weight(Recipe& recipe, const std::string& name, const Tensor& given) {
  const auto weight = std::ranges::find(recipe.weights, name, &Recipe::Weight::name);
  if (weight == recipe.weights.end()) fail(ErrorCode::invalid_argument, "the engine has no weights named '{}'", name);
  if (given.dtype() != weight->dtype || given.shape() != weight->shape) {
    fail(ErrorCode::invalid_argument, "the weights '{}' are {}{}, but the new ones are {}{}", name,
         name_of(weight->dtype), extents_text(weight->shape), name_of(given.dtype()), extents_text(given.shape()));
  }
  weight->value = Tensor(given.dtype(), given.shape());  // The caller may change or free their own.
  std::memcpy(weight->value->data(), given.to(Device::cpu()).data(), given.bytes());
}

}  // namespace

std::vector<TensorInfo> model_inputs(const Onnx& onnx) {
  return translating_errors("reading the model", [&] { return read_onnx_inputs(onnx); });
}

std::vector<std::filesystem::path> model_weight_files(const Onnx& onnx) {
  return translating_errors("reading the model", [&] { return read_onnx_weight_files(onnx); });
}

ModelInfo model_info(const Onnx& onnx) {
  return translating_errors("reading the model", [&] {
    const Imported imported = import_onnx(onnx);
    const Graph& graph = imported.graph;
    std::vector<Port> all;
    for (const auto& [name, value] : imported.tensors) all.push_back({name, value});
    return ModelInfo{describe(graph, graph.inputs), describe(graph, seen_outputs(graph)), describe(graph, all),
                     node_names(graph)};
  });
}

bool supports_operator(const std::string& op_type, const std::string& domain) { return can_import(op_type, domain); }

Engine Engine::build(const Onnx& onnx, const BuildOptions& given) {
  if (given.engine_cache) return translating_errors("building the engine", [&] { return build_cached(onnx, given); });
  return Engine(translating_errors("building the engine", [&] {
    const BuildOptions options = with_inputs_named(given, onnx);
    check_options(options);
    Model model = model_with(options);
    if (options.refitting != Refitting::none) model.recipe = recipe_of(onnx);
    std::shared_ptr<State> state = build_state(std::move(model), onnx, options);
    report_quantisation(state->model.quantising);
    if (options.sparsity != Sparsity::disable) std::ranges::for_each(state->plans, report_sparse_layers);
    state->saves_weights = options.refitting != Refitting::required;
    return state;
  }));
}

std::vector<TensorInfo> Engine::weights() const {
  std::vector<TensorInfo> infos;
  if (!state_->model.recipe) return infos;
  for (const Recipe::Weight& weight : state_->model.recipe->weights) {
    if (is_float(weight.dtype)) infos.push_back({weight.name, weight.dtype, weight.shape});
  }
  return infos;
}

bool Engine::needs_refit() const { return state_->model.is_stripped(); }

Engine Engine::refit(const Tensors& weights) const {
  return Engine(translating_errors("refitting the engine", [&] {
    if (!state_->model.recipe) {
      fail(ErrorCode::invalid_argument, "the engine cannot be refitted: build it with --refit or Refitting::allowed");
    }
    const auto entered = state_->executor().enter();
    Model model = state_->whole_model();
    model.stripped_outputs.clear();
    model.quantising.info.error.reset();  // It was measured with the old weights.
    for (const auto& [name, tensor] : weights) replace_weight(*model.recipe, name, tensor);
    for (const Recipe::Weight& weight : model.recipe->weights) {
      if (!weight.value)
        fail(ErrorCode::invalid_argument, "the engine was saved without '{}': give it too", weight.name);
    }
    const BuildOptions options = model.options;
    std::shared_ptr<State> state = build_state(std::move(model), {}, options);
    state->image = state_->image;  // The weights that were kept may still lie in it.
    return state;
  }));
}

Engine Engine::refit(const Onnx& onnx) const {
  return refit(translating_errors("reading the model", [&] { return split_onnx(onnx).weights; }));
}

}  // namespace ingot
