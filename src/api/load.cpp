// Loading an engine, with its stored plans if they suit this machine and with new ones if not.
#include <fmt/format.h>

#include "api/state.h"
#include "base/logging.h"
#include "base/timer.h"
#include "calibrate/report.h"
#include "format/engine_file.h"
#include "plan/text.h"
#include "plugin/registry.h"
#include "runtime/modules.h"

namespace ingot {
namespace {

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

// Nothing if the file's plans were made for this device by this release.
std::optional<std::string> difference_from(const Model& stored, const Target& target) {
  if (stored.target != target) {
    return fmt::format("was built for {}, but this device is {}", text(stored.target), text(target));
  }
  if (stored.release != version() || stored.plan_version != kPlanVersion) {
    return fmt::format("was built by Ingot {} (plan version {}), but this is Ingot {} (plan version {})",
                       stored.release, stored.plan_version, version(), kPlanVersion);
  }
  return std::nullopt;
}

// From the cache, or else from the graph. `why` follows the file's name.
void plan_again(Engine::State& state, const EngineFile& file, Severity severity, std::string_view why) {
  const Target& target = state.model.target;
  const std::optional<std::string> fault = try_install(state, file.cached_plans(target));
  if (!fault) return log(Severity::info, "{} {}. Using the plan that was cached for this device.", file.name(), why);
  log(Severity::verbose, "The cache {}.", *fault);
  log(severity, "{} {}. Specialising it for this device, which later loads will not need to repeat.", file.name(), why);
  install(state, make_plans(state, state.model.options));
  try {
    file.cache_plans(target, state.plans);
  } catch (const Error& error) {
    log(Severity::warning, "The new plan was not cached: {}. Set INGOT_CACHE_DIR to a writable folder.", error.what());
  }
}

void replace_strangers_plans(Engine::State& state, const EngineFile& file) {
  try {
    plan_again(state, file, Severity::info, "was not saved by this user, so only its choice of kernels is kept");
  } catch (const Error& error) {
    fail(error.code(),
         "{} was not saved by this user, and its kernels cannot be made again: {}. If you trust its source, load it "
         "with ingotexec --trustPlans or LoadOptions::trust_plans",
         file.name(), error.what());
  }
}

std::shared_ptr<Engine::State> load_on(Device device, const EngineFile& file, const LoadOptions& options,
                                       std::shared_ptr<FileImage> image) {
  std::shared_ptr<Engine::State> state = make_state(file.model(), device);
  state->image = std::move(image);
  state->model.options.allocator = options.allocator;
  warn_of_placeholders(state->model.quantising.info);
  if (state->model.is_stripped()) return state;
  for (const std::string& op : plugin_ops(state->model.graph)) plugin_for(op);
  if (options.ignore_plans) {
    state->model.choices.clear();
    install(*state, make_plans(*state, state->model.options));
    return state;
  }
  std::optional<std::string> difference = difference_from(file.model(), state->model.target);
  if (!difference) {
    const bool is_own = file.is_own();
    if (!is_own && !options.trust_plans) {
      replace_strangers_plans(*state, file);
      return state;
    }
    difference = try_install(*state, file.plans());
    state->plans_are_own = is_own || difference.has_value();
    if (!difference) return state;
  }
  if (options.require_matching_plan) {
    fail(ErrorCode::invalid_engine, "{} {}. Build it again here, or allow it to be specialised when it is loaded",
         file.name(), *difference);
  }
  plan_again(*state, file, Severity::warning, *difference);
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

}  // namespace

Engine Engine::load(const std::filesystem::path& file, const LoadOptions& options) {
  return Engine(translating_errors("loading the engine", [&] {
    const Timer timer;
    const auto image = std::make_shared<FileImage>(file);
    const std::string name = fmt::format("'{}'", file.string());
    const std::span<const std::byte> bytes = image->contents().bytes;
    // What follows metadata is not aligned.
    if (after_metadata(bytes).size() < bytes.size()) return load_file(timer, EngineFile::copy_of(bytes, name), options);
    return load_file(timer, EngineFile(image->contents(), name), options, image);
  }));
}

Engine Engine::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  return Engine(translating_errors("loading the engine", [&] {
    const Timer timer;
    return load_file(timer, EngineFile::copy_of(bytes), options);
  }));
}

}  // namespace ingot
