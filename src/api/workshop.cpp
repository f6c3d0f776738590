#include "api/workshop.h"

#include "ir/views.h"

namespace ingot {

namespace {

/// These sizes exactly, but for any smaller batch. Null if they contradict each other.
std::optional<Profile> profile_around(const Graph& graph, const std::vector<Tensor>& inputs) {
  Bindings most, least;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = graph.type(graph.inputs[i].value).shape;
    if (shape.size() != inputs[i].shape().size()) return std::nullopt;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Atom* symbol = shape[axis].atom();
      const std::int64_t extent = inputs[i].shape()[axis];
      if (symbol == nullptr) continue;
      if (most.emplace(symbol->id, extent).first->second != extent) return std::nullopt;
      least[symbol->id] = axis == 0 ? std::min<std::int64_t>(extent, 1) : extent;
    }
  }
  Profile profile;
  for (const Port& input : graph.inputs) {
    const Shape& shape = graph.type(input.value).shape;
    if (!static_extents(shape))
      profile[input.name] = {evaluate(shape, least), evaluate(shape, most), evaluate(shape, most)};
  }
  return profile;
}

bool lies_within(const Tensor& input, const ShapeRange& range) {
  return std::ranges::equal(range.min, input.shape(), std::less_equal()) &&
         std::ranges::equal(input.shape(), range.max, std::less_equal());
}

/// Runs an engine that is still being built.
class Probe {
 public:
  explicit Probe(std::shared_ptr<const Engine::State> engine);
  /// An untuned engine in the graph's own types, on the build's device. It is built for the size of its first inputs,
  /// which can be far quicker, and again for any size once others come.
  Probe(Graph portable, const BuildOptions& options);

  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

 private:
  void use(std::shared_ptr<const Engine::State> engine);
  void build_for(const std::vector<Tensor>& inputs);

  std::optional<Graph> graph_;  ///< While another engine may be needed.
  BuildOptions options_;
  std::shared_ptr<const Engine::State> engine_;
  Stream stream_;
  std::vector<Tensor> pinned_;
  std::optional<Runner> runner_;
};

Probe::Probe(std::shared_ptr<const Engine::State> engine) : stream_(engine->device) { use(std::move(engine)); }

Probe::Probe(Graph portable, const BuildOptions& options)
    : graph_(std::move(portable)),
      options_{.device = options.device, .tf32 = options.tf32, .effort = 0, .progress = options.progress},
      stream_(options.device) {}

void Probe::use(std::shared_ptr<const Engine::State> engine) {
  runner_.emplace(*engine->programs[0], engine->device, 0);
  engine_ = std::move(engine);
  pinned_.resize(engine_->outputs.size());
}

void Probe::build_for(const std::vector<Tensor>& inputs) {
  if (!graph_ || (engine_ && std::ranges::equal(inputs, engine_->input_ranges[0], lies_within))) return;
  Model model{.graph = *graph_};
  if (const auto profile = engine_ ? std::nullopt : profile_around(*graph_, inputs)) {
    model.options.profiles = {*profile};
  } else {
    graph_.reset();
  }
  use(compile_state(std::move(model), options_));
}

std::vector<Tensor> Probe::run(const std::vector<Tensor>& inputs) {
  build_for(inputs);
  Runner& runner = runner_.value();
  const Device device = engine_->device;
  Tensors named;
  for (const TensorInfo& input : engine_->inputs) named.emplace(input.name, inputs[named.size()].to(device));
  runner.seed(0);  // So that every engine of a build sees the same draws.
  runner.enqueue(stream_.handle(), checked_inputs(*engine_, 0, named), std::vector<Tensor>(pinned_.size()));
  runner.wait();

  std::vector<Tensor> outputs;
  for (Tensor& pinned : pinned_) {
    Tensor& output = outputs.emplace_back(runner.output(outputs.size()));
    if (device == Device::cpu()) continue;
    if (pinned.bytes() < output.bytes()) pinned = Tensor::pinned(output.dtype(), output.shape(), device);
    const Tensor copy = Tensor::borrow(pinned.data(), output.dtype(), output.shape());
    copy.copy_from(output, stream_);
    output = copy;
  }
  stream_.synchronize();
  return outputs;
}

}  // namespace

Run EngineWorkshop::plain(Graph portable) {
  return std::bind_front(&Probe::run, std::make_shared<Probe>(std::move(portable), options));
}

Run EngineWorkshop::candidate(Model model, int effort) {
  BuildOptions changed = options;
  changed.effort = effort;
  last_candidate = nullptr;
  last_candidate = compile_state(std::move(model), changed);
  return std::bind_front(&Probe::run, std::make_shared<Probe>(last_candidate));
}

}  // namespace ingot
