#include "ingot/engine.h"

#include <fmt/format.h>

#include <future>

#include "api/node_names.h"
#include "api/profile.h"
#include "api/state.h"
#include "api/verify.h"
#include "base/fail.h"
#include "base/logging.h"
#include "base/memory.h"
#include "base/timer.h"
#include "compile/progress.h"
#include "compile/tuner.h"
#include "format/engine_file.h"
#include "onnx/import.h"
#include "plan/text.h"
#include "runtime/modules.h"

namespace ingot {
namespace {

std::shared_ptr<Engine::State> make_state(Model model, Device device) {
  auto state = std::make_shared<Engine::State>(std::move(model), device);
  state->model.target = executor_for(device).target();
  state->model.release = version();
  state->model.plan_version = kPlanVersion;
  const Graph& graph = state->model.graph;
  state->inputs = describe(graph, graph.inputs);
  state->outputs = describe(graph, graph.outputs);
  for (const Profile& profile : state->model.profiles) state->profiles.push_back(symbol_profile(graph, profile));
  if (state->profiles.empty()) state->profiles.push_back(symbol_profile(graph, {}));
  for (const SymbolProfile& profile : state->profiles) {
    std::vector<ShapeRange>& ranges = state->input_ranges.emplace_back();
    for (const Port& input : graph.inputs) ranges.push_back(range_of(graph.type(input.value), profile));
  }
  return state;
}

std::vector<Plan> make_plans(const Engine::State& state, BuildOptions options) {
  options.fp32_nodes = state.model.fp32_nodes;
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
    state.programs.push_back(
        Program::load(plan, executor_for(state.device), names_of(state.inputs), names_of(state.outputs), set_aside));
  }
}

// Returns why the plans cannot be loaded here, such as a missing library, or nothing if they have been.
std::optional<std::string> try_install(Engine::State& state, std::vector<Plan> plans) {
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
std::optional<std::string> try_stored_plans(Engine::State& state, const EngineFile& file) {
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

void specialise_again(Engine::State& state) {
  const Model& model = state.model;
  install(state, make_plans(state, {state.device, model.precision, model.tf32, model.profiles, model.effort}));
}

std::shared_ptr<Engine::State> load_on(Device device, const EngineFile& file, const LoadOptions& options,
                                       std::shared_ptr<FileImage> image) {
  std::shared_ptr<Engine::State> state = make_state(file.model(), device);
  state->image = std::move(image);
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

// `timer` was started before the file was read.
std::shared_ptr<Engine::State> load_file(const Timer& timer, const EngineFile& file, const LoadOptions& options,
                                         std::shared_ptr<FileImage> image = nullptr) {
  const double read = timer.milliseconds();
  const Device device = device_to_load_on(file, options);
  executor_for(device);
  const double starting = timer.milliseconds() - read;
  std::shared_ptr<Engine::State> state = load_on(device, file, options, std::move(image));
  log(Severity::info,
      "Loaded {} in {:.1f} ms, {:.1f} of them to read and check it. Starting {} took another {:.1f} ms.", file.name(),
      timer.milliseconds() - starting, read, device.name(), starting);
  return state;
}

std::shared_ptr<Engine::State> build_model(const std::filesystem::path& onnx, const BuildOptions& options) {
  if (options.effort < 0 || options.effort > kMaxEffort) {
    fail(ErrorCode::invalid_argument, "the effort is {}, but must be from 0 to {}", options.effort, kMaxEffort);
  }
  // A missing device is reported before any slow work. One that is there starts meanwhile.
  if (options.device.ordinal >= backend_for(options.device.kind).device_count()) executor_for(options.device);
  const std::future<void> starting = std::async(std::launch::async, [&] { executor_for(options.device); });
  Model model{
      .profiles = options.profiles, .precision = options.precision, .tf32 = options.tf32, .effort = options.effort};
  in_phase(options, "Importing", [&] { model.graph = import_onnx(onnx); });
  for (const Profile& profile : options.profiles) symbol_profile(model.graph, profile);  // A bad profile is, too.
  model.fp32_nodes = matching_nodes(model.graph, options.fp32_nodes);
  in_phase(options, "Simplifying",
           [&] { model.graph = make_portable(model.graph, options.precision, model.fp32_nodes); });

  std::shared_ptr<Engine::State> state = make_state(std::move(model), options.device);
  std::vector<Plan> plans = make_plans(*state, options);
  in_phase(options, "Loading", [&] { install(*state, std::move(plans)); });
  return state;
}

void check_profile_number(const Engine::State& state, int profile) {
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
    const Timer timer;
    const auto image = std::make_shared<FileImage>(file);
    return load_file(timer, EngineFile(image->contents(), fmt::format("'{}'", file.string())), options, image);
  }));
}

Engine Engine::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  return Engine(translating_errors("loading the engine", [&] {
    const Timer timer;
    return load_file(timer, EngineFile::copy_of(bytes), options);
  }));
}

void Engine::save(const std::filesystem::path& file) const {
  translating_errors("saving the engine",
                     [&] { save_pieces(file, write_engine(state_->whole_model(), state_->plans)); });
}

std::vector<std::byte> Engine::serialize() const {
  return translating_errors("serialising the engine",
                            [&] { return join_pieces(write_engine(state_->whole_model(), state_->plans)); });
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

Verification Engine::verify(const Tensors& inputs, const std::filesystem::path& onnx, int profile) const {
  check_profile_number(*state_, profile);
  return translating_errors("verifying the engine", [&] {
    std::vector<Tensor> ordered = checked_inputs(*state_, profile, inputs);
    for (Tensor& input : ordered) input = input.to(Device::cpu());
    const Graph original = onnx.empty() ? state_->whole_model().graph : import_onnx(onnx);
    const auto same = [](const TensorInfo& a, const TensorInfo& b) { return a.name == b.name && a.dtype == b.dtype; };
    if (!std::ranges::equal(describe(original, original.inputs), state_->inputs, same) ||
        !std::ranges::equal(describe(original, original.outputs), state_->outputs, same)) {
      fail(ErrorCode::invalid_argument, "the engine was not built from '{}': their inputs or outputs differ",
           onnx.string());
    }
    return verify_program(*state_->programs[profile], state_->device, state_->whole_model(), original, ordered);
  });
}

Context Engine::context(const ContextOptions& options) const {
  check_profile_number(*state_, options.profile);
  if (options.threads < 0) fail(ErrorCode::invalid_argument, "a context cannot have {} threads", options.threads);
  return Context(
      translating_errors("making a context", [&] { return std::make_unique<Context::State>(state_, options); }));
}

}  // namespace ingot
