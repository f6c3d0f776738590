#include "api/state.h"

#include <utility>

#include "base/progress.h"
#include "format/engine_file.h"
#include "ir/companions.h"
#include "plan/profile.h"
#include "runtime/modules.h"
#include "tune/timing_cache.h"
#include "tune/tuner.h"

namespace ingot {
namespace {

std::vector<std::string> names_of(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : tensors) names.push_back(tensor.name);
  return names;
}

// A dimension that every profile fixes at one size is not dynamic, so programs need not give it.
std::vector<TensorInfo> describe_within(const Graph& graph, const std::vector<Port>& ports,
                                        std::span<const SymbolProfile> profiles) {
  Bindings fixed;
  for (const auto& [id, range] : profiles[0].ranges) {
    const auto fixes = [&](const SymbolProfile& other) {
      return other.ranges.contains(id) && other.ranges.at(id).min == range.min && other.ranges.at(id).max == range.min;
    };
    if (std::ranges::all_of(profiles, fixes)) fixed[id] = range.min;
  }
  std::vector<TensorInfo> tensors;
  for (const Port& port : ports) {
    const Type& type = graph.type(port.value);
    Extents& shape = tensors.emplace_back(port.name, type.dtype).shape;
    for (const Expr& extent : type.shape) shape.push_back(extent.substitute(fixed).constant().value_or(-1));
  }
  return tensors;
}

}  // namespace

void Engine::State::check_profile(int profile) const {
  if (model.is_stripped()) {
    fail(ErrorCode::invalid_argument,
         "the engine was saved without its weights. Refit it first, as ingotexec --refit --onnx=FILE does");
  }
  if (profile >= 0 && profile < std::ssize(plans)) return;
  fail(ErrorCode::invalid_argument, "there is no profile {}: the engine has {}, numbered from 0", profile,
       plans.size());
}

std::shared_ptr<Engine::State> make_state(Model model, Device device) {
  auto state = std::make_shared<Engine::State>(std::move(model), device);
  state->model.target = executor_for(device).target();
  state->model.options.device = device;
  state->model.release = version();
  state->model.plan_version = kPlanVersion;
  const Graph& graph = state->model.graph;
  for (const Profile& profile : state->model.options.profiles)
    state->profiles.push_back(symbol_profile(graph, profile));
  if (state->profiles.empty()) state->profiles.push_back(symbol_profile(graph, {}));
  state->inputs = describe_within(graph, graph.inputs, state->profiles);
  state->outputs = describe_within(graph, graph.outputs, state->profiles);
  state->outputs.resize(seen_outputs(graph).size());
  for (const Recipe::Weight& output : state->model.stripped_outputs) {
    state->outputs.push_back({output.name, output.dtype, output.shape});
  }
  for (std::size_t place = 0; const auto* tensors : {&state->inputs, &state->outputs}) {
    for (const TensorInfo& tensor : *tensors) state->places.emplace(tensor.name, place++);
  }
  for (const SymbolProfile& profile : state->profiles) {
    std::vector<ShapeRange>& ranges = state->input_ranges.emplace_back();
    for (const Port& input : graph.inputs) ranges.push_back(range_of(graph.type(input.value), profile));
  }
  return state;
}

std::vector<Plan> make_plans(Engine::State& state, BuildOptions options) {
  Model& model = state.model;
  options.fp32_nodes = model.options.fp32_nodes;
  const Backend& backend = backend_for(state.device.kind);
  TimingCache cache(options.timing_cache);
  cache.merge(model.choices);
  if (model.recipe) cache.merge(std::exchange(model.recipe->timings, {}));
  std::vector<Plan> plans;
  for (const SymbolProfile& profile : state.profiles) {
    in_phase(options, "Planning",
             [&] { plans.push_back(make_plan(model.graph, profile, options, backend, model.target)); });
    tune(plans.back(), profile.typical, options, backend, model.target, &executor_for(state.device), &cache);
  }
  model.choices = cache.choices();
  return plans;
}

void install(Engine::State& state, std::vector<Plan> plans) {
  if (plans.size() != state.profiles.size()) fail(ErrorCode::invalid_engine, "it lacks a plan for a profile");
  state.programs.clear();
  state.plans = std::move(plans);
  // Otherwise the host would hold each weight twice, as stored and as packed.
  Program::OnPacked set_aside;
  if (state.image && state.plans.size() == 1 && state.device == Device::cpu()) {
    set_aside = [&](std::span<const std::byte> weights) { state.image->set_aside(weights); };
  }
  for (const Plan& plan : state.plans) {
    state.programs.push_back(Program::load(plan, executor_for(state.device), names_of(state.inputs),
                                           names_of(describe(state.model.graph, state.model.graph.outputs)), set_aside,
                                           state.model.options.allocator));
  }
}

std::shared_ptr<Engine::State> compile_state(Model model, const BuildOptions& options) {
  std::shared_ptr<Engine::State> state = make_state(std::move(model), options.device);
  std::vector<Plan> plans = make_plans(*state, options);
  in_phase(options, "Loading", [&] { install(*state, std::move(plans)); });
  return state;
}

}  // namespace ingot
