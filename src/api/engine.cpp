#include "ingot/engine.h"

#include <fmt/format.h>

#include "api/state.h"
#include "base/logging.h"
#include "base/memory.h"
#include "calibrate/quantised_graph.h"
#include "format/engine_file.h"
#include "ir/companions.h"
#include "onnx/import.h"
#include "passes/pruning.h"
#include "plan/layer_info.h"
#include "plan/profile.h"
#include "plan/text.h"
#include "runtime/bound_segment.h"
#include "verify/verify.h"

namespace ingot {
namespace {

// What a refit needs, and enough to describe the inputs and outputs until then.
Model stripped(const Engine::State& state) {
  Model model = state.whole_model();
  model.graph = {};
  for (const Port& input : state.model.graph.inputs) {
    model.graph.inputs.push_back({input.name, {static_cast<int>(model.graph.nodes.size())}});
    model.graph.nodes.push_back(state.model.graph.producer(input.value));
  }
  for (const auto& [name, dtype, shape] : state.outputs) model.stripped_outputs.push_back({name, dtype, shape});
  for (Recipe::Weight& weight : model.recipe->weights) {
    if (is_float(weight.dtype)) weight.value.reset();
  }
  return model;
}

std::vector<SharedBytes> pieces_of(const Engine::State& state) {
  return state.saves_weights ? write_engine(state.whole_model(), state.plans, state.plans_are_own)
                             : write_engine(stripped(state), {});
}

}  // namespace

void Engine::save(const std::filesystem::path& file) const {
  translating_errors("saving the engine", [&] { save_pieces(file, pieces_of(*state_)); });
}

std::vector<std::byte> Engine::serialize() const {
  return translating_errors("serialising the engine", [&] { return join_pieces(pieces_of(*state_)); });
}

Device Engine::device() const { return state_->device; }
std::span<const TensorInfo> Engine::inputs() const { return state_->inputs; }
std::span<const TensorInfo> Engine::outputs() const { return state_->outputs; }
std::span<const Profile> Engine::profiles() const { return state_->model.options.profiles; }
const std::map<std::string, std::string>& Engine::metadata() const { return state_->model.metadata; }
const QuantisationInfo& Engine::quantisation() const { return state_->model.quantising.info; }

std::vector<ShapeRange> Engine::output_shapes(const std::map<std::string, Extents>& inputs) const {
  state_->check_profile(0);
  const Graph& graph = state_->model.graph;
  Profile fixed;
  for (const auto& [name, shape] : inputs) fixed[name] = {shape, shape, shape};
  Bindings symbols;
  for (const auto& [id, range] : symbol_profile(graph, fixed).ranges) symbols[id] = range.min;
  std::vector<ShapeRange> shapes;
  for (const Port& output : seen_outputs(graph)) {
    Type type = graph.type(output.value);
    for (Expr& extent : type.shape) extent = extent.substitute(symbols);
    shapes.push_back(range_of(type, {}));
  }
  return shapes;
}

std::vector<CacheInfo> Engine::caches(int profile) const {
  state_->check_profile(profile);
  std::vector<CacheInfo> all;
  for (const auto& [input, output, axis, most_rows, only_appends] : state_->plans[profile].caches) {
    if (axis >= 0)
      all.push_back(
          {state_->inputs[input].name, state_->model.graph.outputs[output].name, axis, most_rows, only_appends});
  }
  return all;
}

std::size_t Engine::memory_bytes(int profile, const std::map<std::string, Extents>& inputs) const {
  state_->check_profile(profile);
  const Program& program = *state_->programs[profile];
  Profile fixed;
  for (const auto& [name, shape] : inputs) fixed[name] = {shape, shape, shape};
  std::map<int, Interval> ranges = symbol_profile(state_->model.graph, fixed).ranges;
  ranges.insert(state_->profiles[profile].ranges.begin(), state_->profiles[profile].ranges.end());
  ranges[kCapacity] = {0, 0};
  Bindings symbols;
  for (const int id : program.segments[0].symbols) {
    if (!ranges.contains(id) || ranges[id].max == Interval().max) return 0;
    symbols[id] = ranges[id].max;
  }
  const auto entered = program.executor.enter();
  BoundSegment bound(program, program.segments[0], symbols, 0);
  SegmentMemory none;
  bound.prepare(none, 0);
  return bound.arena_bytes();
}

std::string Engine::layer_info(int profile) const {
  state_->check_profile(profile);
  return ingot::layer_info(state_->plans[profile], state_->device, state_->profiles[profile].typical, state_->inputs,
                           state_->outputs, quantisation());
}

std::string Engine::explain(int profile) const {
  state_->check_profile(profile);
  const Plan& plan = state_->plans[profile];
  std::size_t constants = 0;
  for (const Tensor& constant : plan.constants) constants += constant.bytes();
  return fmt::format(
      "Target: {}\nSteps: {}, of which {} run on the host\nConstants: {}\nActivations at the opt shapes: {}\n{}",
      text(state_->model.target), plan.steps.size(), state_->programs[profile]->segments.size() - 1,
      size_text(constants), size_text(scratch_bytes(plan, state_->profiles[profile].typical)), text(plan));
}

Verification Engine::verify(const Tensors& inputs, const Onnx& onnx, int profile) const {
  state_->check_profile(profile);
  return translating_errors("verifying the engine", [&] {
    const auto entered = state_->executor().enter();
    std::vector<Tensor> ordered = checked_inputs(*state_, profile, inputs);
    for (Tensor& input : ordered) input = input.to(Device::cpu());
    const bool is_given = !onnx.file.empty() || onnx.bytes.data() != nullptr;
    const ImportOptions settings{.io_types = state_->model.options.io_types,
                                 .profiles = state_->model.options.profiles};
    Graph original = is_given ? with_coded_ports(import_onnx(onnx, settings).graph, quantisation().codes)
                              : state_->whole_model().graph;
    if (is_given && state_->model.options.sparsity == Sparsity::force && prune_weights(original) > 0)
      log(Severity::info, "Sparsity is forced, so the engine is compared with the pruned model.");
    const auto same = [](const TensorInfo& a, const TensorInfo& b) { return a.name == b.name && a.dtype == b.dtype; };
    if (!std::ranges::equal(describe(original, original.inputs), state_->inputs, same) ||
        !std::ranges::equal(describe(original, seen_outputs(original)), state_->outputs, same)) {
      fail(ErrorCode::invalid_argument, "the engine was not built from '{}': their inputs or outputs differ",
           onnx.file.string());
    }
    return verify_program(*state_->programs[profile], state_->device, state_->whole_model(), original, ordered);
  });
}

Context Engine::context(const ContextOptions& options) const {
  state_->check_profile(options.profile);
  if (options.threads < 0) fail(ErrorCode::invalid_argument, "a context cannot have {} threads", options.threads);
  return Context(
      translating_errors("making a context", [&] { return std::make_unique<Context::State>(state_, options); }));
}

}  // namespace ingot
