#include "ingot/engine.h"

#include <fmt/format.h>

#include "api/profile.h"
#include "api/state.h"
#include "base/fail.h"
#include "base/logging.h"
#include "base/memory.h"
#include "compile/progress.h"
#include "compile/tuner.h"
#include "format/engine_file.h"
#include "onnx/import.h"
#include "plan/text.h"
#include "runtime/modules.h"

namespace ingot {
namespace {

using State = Engine::State;

// Runs `work`, so that running out of memory in a library reaches the user as the one exception that Ingot throws.
template <class Work>
auto translating_errors(std::string_view activity, Work work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::out_of_memory, "out of host memory while {}", activity);
  }
}

std::shared_ptr<State> make_state(Model model, Device device) {
  auto state = std::make_shared<State>(std::move(model), device);
  state->model.target = executor_for(device).target();
  state->model.release = version();
  state->model.plan_version = kPlanVersion;
  const Graph& graph = state->model.graph;
  state->inputs = describe(graph, graph.inputs);
  state->outputs = describe(graph, graph.outputs);
  for (const Profile& profile : state->model.profiles) state->profiles.push_back(symbol_profile(graph, profile));
  if (state->profiles.empty()) state->profiles.push_back(symbol_profile(graph, {}));
  return state;
}

std::vector<Plan> make_plans(const State& state, const BuildOptions& options) {
  const Backend& backend = backend_for(state.device.kind);
  std::vector<Plan> plans;
  for (const SymbolProfile& profile : state.profiles) {
    in_phase(options, "Planning",
             [&] { plans.push_back(make_plan(state.model.graph, profile, options, backend, state.model.target)); });
    tune(plans.back(), profile.typical, options, backend, state.model.target, &executor_for(state.device));
  }
  return plans;
}

std::vector<std::string> names_of(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : tensors) names.push_back(tensor.name);
  return names;
}

void install(State& state, std::vector<Plan> plans) {
  if (plans.size() != state.profiles.size()) fail(ErrorCode::invalid_engine, "it lacks a plan for a profile");
  state.programs.clear();
  state.plans = std::move(plans);
  for (const Plan& plan : state.plans) {
    state.programs.push_back(
        Program::load(plan, executor_for(state.device), names_of(state.inputs), names_of(state.outputs)));
  }
}

// Returns why the plans cannot be loaded here, such as a missing library, or nothing if they have been.
std::optional<std::string> try_install(State& state, std::vector<Plan> plans) {
  try {
    install(state, std::move(plans));
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    return fmt::format("has a plan that cannot be loaded here ({})", error.what());
  }
}

Device device_to_load_on(const EngineFile& file, const LoadOptions& options) {
  if (options.device) return *options.device;
  if (const std::optional<Device> chosen = device_from_environment()) return *chosen;
  const Target& built_for = file.model().target;
  if (built_for.backend == "cpu") return Device::cpu();
  try {
    executor_for(Device::cuda());
  } catch (const Error& error) {
    fail(error.code(),
         "{} was built for a GPU ({}), and none can be used: {}. To run it on the CPU, ask for that device "
         "(ingotexec --device=cpu, INGOT_DEVICE=cpu or LoadOptions::device)",
         file.name(), built_for.model, error.what());
  }
  return Device::cuda();
}

// Returns how the file's plans differ from what this machine needs, or nothing if they have been loaded.
std::optional<std::string> try_stored_plans(State& state, const EngineFile& file) {
  const Model& stored = file.model();
  if (stored.target != state.model.target) {
    return fmt::format("was built for {}, but this device is {}", text(stored.target), text(state.model.target));
  }
  if (stored.release != version() || stored.plan_version != kPlanVersion) {
    return fmt::format("was built by Ingot {} (plan version {}), but this is Ingot {} (plan version {})",
                       stored.release, stored.plan_version, version(), kPlanVersion);
  }
  return try_install(state, file.plans());
}

void specialise_again(State& state) {
  const Model& model = state.model;
  install(state, make_plans(state, {state.device, model.precision, model.tf32, model.profiles, model.effort}));
}

std::shared_ptr<State> load_file(const EngineFile& file, const LoadOptions& options) {
  std::shared_ptr<State> state = make_state(file.model(), device_to_load_on(file, options));
  if (options.ignore_plans) {
    specialise_again(*state);
    return state;
  }
  const std::optional<std::string> difference = try_stored_plans(*state, file);
  if (!difference) return state;
  if (options.require_matching_plan) {
    fail(ErrorCode::invalid_engine, "{} {}. Build it again here, or allow it to be specialised when it is loaded",
         file.name(), *difference);
  }

  const Target& target = state->model.target;
  if (!try_install(*state, file.cached_plans(target))) {
    log(Severity::info, "{} {}. Using the plan that was cached for this device.", file.name(), *difference);
    return state;
  }
  log(Severity::warning, "{} {}. Specialising it for this device, which later loads will not need to repeat.",
      file.name(), *difference);
  specialise_again(*state);
  try {
    file.cache_plans(target, state->plans);
  } catch (const Error& error) {
    log(Severity::warning, "The new plan was not cached: {}. Set INGOT_CACHE_DIR to a writable folder.", error.what());
  }
  return state;
}

std::shared_ptr<State> build_model(const std::filesystem::path& onnx, const BuildOptions& options) {
  if (options.effort < 0 || options.effort > kMaxEffort) {
    fail(ErrorCode::invalid_argument, "the effort is {}, but must be from 0 to {}", options.effort, kMaxEffort);
  }
  executor_for(options.device);  // A missing device is reported before any slow work.
  Model model{
      .profiles = options.profiles, .precision = options.precision, .tf32 = options.tf32, .effort = options.effort};
  in_phase(options, "Importing", [&] { model.graph = import_onnx(onnx); });
  for (const Profile& profile : options.profiles) symbol_profile(model.graph, profile);  // And so is a bad profile.
  in_phase(options, "Simplifying", [&] { model.graph = make_portable(model.graph, options.precision); });

  std::shared_ptr<State> state = make_state(std::move(model), options.device);
  std::vector<Plan> plans = make_plans(*state, options);
  in_phase(options, "Loading", [&] { install(*state, std::move(plans)); });
  return state;
}

void check_profile_number(const State& state, int profile) {
  if (profile >= 0 && profile < std::ssize(state.plans)) return;
  fail(ErrorCode::invalid_argument, "there is no profile {}: the engine has {}, numbered from 0", profile,
       state.plans.size());
}

}  // namespace

std::vector<TensorInfo> model_inputs(const std::filesystem::path& onnx) {
  return translating_errors("reading the model", [&] { return read_onnx_inputs(onnx); });
}

Engine Engine::build(const std::filesystem::path& onnx, const BuildOptions& options) {
  return Engine(translating_errors("building the engine", [&] { return build_model(onnx, options); }));
}

Engine Engine::load(const std::filesystem::path& file, const LoadOptions& options) {
  return Engine(translating_errors("loading the engine", [&] {
    return load_file(EngineFile(read_file(file), fmt::format("'{}'", file.string())), options);
  }));
}

Engine Engine::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  return Engine(
      translating_errors("loading the engine", [&] { return load_file(EngineFile::copy_of(bytes), options); }));
}

void Engine::save(const std::filesystem::path& file) const {
  translating_errors("saving the engine", [&] { save_pieces(file, write_engine(state_->model, state_->plans)); });
}

std::vector<std::byte> Engine::serialize() const {
  return translating_errors("serialising the engine", [&] { return join_pieces(write_engine(state_->model, state_->plans)); });
}

Device Engine::device() const { return state_->device; }
std::span<const TensorInfo> Engine::inputs() const { return state_->inputs; }
std::span<const TensorInfo> Engine::outputs() const { return state_->outputs; }
std::span<const Profile> Engine::profiles() const { return state_->model.profiles; }

std::string Engine::explain(int profile) const {
  check_profile_number(*state_, profile);
  const Plan& plan = state_->plans[profile];
  std::size_t constants = 0;
  for (const Tensor& constant : plan.constants) constants += constant.bytes();
  return fmt::format(
      "Target: {}\nSteps: {}, of which {} run on the host\nConstants: {}\nActivations at the opt shapes: {}\n{}",
      text(state_->model.target), plan.steps.size(), state_->programs[profile]->segments.size() - 1,
      size_text(constants), size_text(scratch_bytes(plan, state_->profiles[profile].typical)), text(plan));
}

Context Engine::context(const ContextOptions& options) const {
  check_profile_number(*state_, options.profile);
  if (options.threads < 0) fail(ErrorCode::invalid_argument, "a context cannot have {} threads", options.threads);
  return Context(std::make_unique<Context::State>(state_, options));
}

}  // namespace ingot
