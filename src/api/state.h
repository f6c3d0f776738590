// What the public classes hold.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/fail.h"
#include "base/file_image.h"
#include "compile/compile.h"
#include "format/codec.h"
#include "ingot/engine.h"
#include "runtime/modules.h"
#include "runtime/runner.h"

namespace ingot {

struct Engine::State {
  Model model;
  Device device;
  std::vector<TensorInfo> inputs, outputs;
  std::unordered_map<std::string_view, std::size_t> places;  ///< By name, among the inputs and then the outputs.
  // One of each for every profile. An engine that was given none has one that says nothing.
  std::vector<SymbolProfile> profiles;
  std::vector<std::vector<ShapeRange>> input_ranges;
  std::vector<Plan> plans;
  std::vector<std::unique_ptr<const Program>> programs;
  std::shared_ptr<FileImage> image;  ///< If it was loaded from a file.
  bool saves_weights = true;
  bool plans_are_own = true;  ///< False for a stranger's, which saving must not make trusted.

  /// That of the CUDA context which it was loaded in, or while it has no programs the thread's.
  Executor& executor() const { return programs.empty() ? executor_for(device) : programs[0]->executor; }
  /// Throws unless there is a plan for this profile.
  void check_profile(int profile) const;

  /// Throws if the weights, which running does not need in this form, can no longer be read.
  const Model& whole_model() const {
    if (image) image->check_unchanged();
    return model;
  }
};

struct Stream::State {
  Device device;
  Executor& executor;
  std::shared_ptr<void> stream;
};

struct Context::State {
  State(std::shared_ptr<const Engine::State> engine, const ContextOptions& options);

  std::shared_ptr<const Engine::State> engine;
  int profile;
  std::vector<Tensor> inputs, outputs;  ///< As bound.
  std::vector<bool> input_is_bound;
  std::vector<std::int64_t> capacities;  ///< Of each input that bind_cache() has bound, and otherwise 0.
  std::mutex mutex;
  Runner runner;  ///< Last, so that it waits for its work before anything else is released.
};

/// An engine with no plans yet.
std::shared_ptr<Engine::State> make_state(Model model, Device device);
/// One for each profile, tuned on the engine's device.
std::vector<Plan> make_plans(Engine::State& state, BuildOptions options);
void install(Engine::State& state, std::vector<Plan> plans);
/// All three, for a model whose graph is portable.
std::shared_ptr<Engine::State> compile_state(Model model, const BuildOptions& options);

/// Runs `work`, so that the standard library's failures reach the user as the one exception that Ingot throws.
template <class Work>
auto translating_errors(std::string_view activity, Work work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::out_of_memory, "out of host memory while {}", activity);
  } catch (const std::out_of_range& error) {
    fail(ErrorCode::internal, "a fault in Ingot while {}: {}. Please report it", activity, error.what());
  }
}

/// In the model's order. Throws unless they are all there, and suit the engine and the profile.
std::vector<Tensor> checked_inputs(const Engine::State& engine, int profile, const Tensors& inputs);

/// INGOT_DEVICE, if it is set.
std::optional<Device> device_from_environment();

}  // namespace ingot
