#include "fused_node.h"

#include <algorithm>

#include "memory.h"

namespace ingot::provider {
namespace {

bool is_dynamic(const TensorInfo& input) { return std::ranges::count(input.shape, -1) > 0; }

ShapeRange any_size(const TensorInfo& input, const Extents& typical) {
  ShapeRange range{input.shape, typical, input.shape};
  std::ranges::replace(range.min, -1, 0);
  std::ranges::replace(range.max, -1, ShapeRange::kUnbounded);
  return range;
}

}  // namespace

FusedNode::FusedNode(Ort::ConstGraph graph, Ort::ConstNode node, const Options& options)
    : OrtNodeComputeInfo{ORT_API_VERSION},
      options_(options.build),
      stream_(Stream::borrow(options.build.device, options.stream)),
      model_(std::in_place, graph, graph.GetNodes()) {
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext* /*context*/, void** state) -> OrtStatus* {
    return *state = self, nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo* /*self*/, void* /*state*/) {};
  Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* kernel) {
    return status_of([&] { static_cast<FusedNode*>(self)->run(Ort::KernelContext(kernel)); });
  };
  for (const auto& input : node.GetInputs()) input_names_.push_back(input.GetName());
  for (const auto& output : node.GetOutputs()) output_names_.push_back(output.GetName());
  model_->own_weights();
  for (Profile& profile : options_.profiles) {  // They cover the whole model.
    std::erase_if(profile, [&](const auto& entry) {
      return std::ranges::count(model_->inputs, entry.first, &TensorInfo::name) == 0;
    });
  }
  std::erase_if(options_.profiles, [](const Profile& profile) { return profile.empty(); });
  if (has_profiles_for_all()) build({});
}

bool FusedNode::has_profiles_for_all() const {
  return std::ranges::all_of(model_->inputs, [&](const TensorInfo& input) {
    return !is_dynamic(input) || (!options_.profiles.empty() && options_.profiles[0].contains(input.name));
  });
}

void FusedNode::build(const Shapes& first) {
  BuildOptions options = options_;
  // A cached engine must serve the next process too, whatever shapes it starts with.
  if (options.profiles.empty() && !first.empty() && !options.engine_cache) {
    Profile& profile = options.profiles.emplace_back();
    for (const TensorInfo& input : model_->inputs) profile[input.name] = any_size(input, first.at(input.name));
  }
  engine_ = Engine::build(model_->onnx(), options);
  model_.reset();
}

int FusedNode::profile_for(const Shapes& shapes) const {
  const auto suits = [&](const auto& entry) {
    const Extents& shape = shapes.at(entry.first);
    return std::ranges::equal(entry.second.min, shape, std::less_equal()) &&
           std::ranges::equal(shape, entry.second.max, std::less_equal());
  };
  const std::span profiles = engine_->profiles();
  const auto found =
      std::ranges::find_if(profiles, [&](const Profile& each) { return std::ranges::all_of(each, suits); });
  return found != profiles.end() ? static_cast<int>(found - profiles.begin()) : 0;  // Which says what it takes.
}

FusedNode::Lane FusedNode::take_lane(const Shapes& shapes) {
  const std::lock_guard lock(mutex_);
  if (!engine_) build(shapes);
  const int profile = profile_for(shapes);
  const auto found = std::ranges::find(idle_, profile, &Lane::profile);
  if (found == idle_.end()) return {profile, engine_->context({.profile = profile})};
  Lane lane = std::move(*found);
  idle_.erase(found);
  return lane;
}

void FusedNode::run(Ort::KernelContext kernel) {
  const Device device = options_.device;
  Tensors inputs;
  Shapes shapes;
  // ONNX Runtime leaves on the host what its own nodes have made, in spite of the copy nodes that it adds.
  for (std::size_t i = 0; i < input_names_.size(); ++i)
    shapes[input_names_[i]] = (inputs[input_names_[i]] = view_of(kernel.GetInput(i)).to(device)).shape();
  Lane lane = take_lane(shapes);
  for (const TensorInfo& input : engine_->inputs()) lane.context.bind(input.name, inputs.at(input.name));
  if (lane.inputs != shapes) {
    lane.outputs = engine_->output_shapes(shapes);
    lane.inputs = std::move(shapes);
  }

  const auto place_for = [&](const std::string& name, const Extents& shape) {
    return view_of(kernel.GetOutput(std::ranges::find(output_names_, name) - output_names_.begin(), shape));
  };
  std::vector<std::string> copied;
  for (std::size_t i = 0; i < lane.outputs.size(); ++i) {
    const std::string& name = engine_->outputs()[i].name;
    const bool is_sized = lane.outputs[i].min == lane.outputs[i].max;
    if (const Tensor place = is_sized ? place_for(name, lane.outputs[i].min) : Tensor();
        is_sized && place.device() == device) {
      lane.context.bind(name, place);
    } else {
      lane.context.unbind(copied.emplace_back(name));
    }
  }
  lane.context.enqueue(stream_);
  lane.context.wait();
  for (const std::string& name : copied) {
    const Tensor output = lane.context.output(name);
    place_for(name, output.shape()).copy_from(output, stream_);
  }
  if (!copied.empty()) stream_.synchronize();
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(lane));
}

}  // namespace ingot::provider
