#include "run/engine.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "run/context.h"
#include "run/inspector.h"

namespace ingot::nv {
namespace {

Extents fixed_by_profiles(const TensorInfo& input, std::span<const Profile> profiles) {
  Extents shape = input.shape;
  if (profiles.empty() || !profiles[0].contains(input.name)) return shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t first = profiles[0].at(input.name).min[axis];
    const auto fixes = [&](const Profile& profile) {
      const auto range = profile.find(input.name);
      return range != profile.end() && range->second.min[axis] == first && range->second.max[axis] == first;
    };
    if (std::ranges::all_of(profiles, fixes)) shape[axis] = first;
  }
  return shape;
}

std::vector<Binding> bindings_of(const Engine& engine, const Facts& facts) {
  std::vector<Binding> bindings;
  std::map<std::string, Extents> fixed;
  for (const TensorInfo& input : engine.inputs()) {
    const Extents shape = fixed_by_profiles(input, engine.profiles());
    bindings.push_back({{input.name, input.dtype, shape}, true});
    if (std::ranges::count(shape, -1) == 0) fixed[input.name] = shape;
  }
  const std::vector<ShapeRange> ranges = engine.needs_refit() ? std::vector<ShapeRange>() : engine.output_shapes(fixed);
  for (std::size_t i = 0; i + facts.debug_tensors.size() < engine.outputs().size(); ++i) {
    Extents& shape = bindings.emplace_back(engine.outputs()[i]).shape;
    for (std::size_t axis = 0; axis < shape.size() && !ranges.empty(); ++axis) {
      if (ranges[i].min[axis] == ranges[i].max[axis]) shape[axis] = ranges[i].min[axis];
    }
  }
  for (const auto& [label, format] : facts.formats) {
    const auto binding = std::ranges::find(bindings, Facts::port_name(label, format), &Binding::name);
    if (binding == bindings.end()) fail("the plan's account of its formats is damaged");
    binding->label = label;
    binding->format = format;
  }
  return bindings;
}

Refittable with_role(const TensorInfo& info) {
  const std::size_t space = info.name.rfind(' ');
  const auto* role = std::ranges::find(kRoleNames, info.name.substr(space + 1));
  if (space == std::string::npos || role == std::end(kRoleNames)) return {info, info.name};
  return {info, info.name.substr(0, space), static_cast<WeightsRole>(role - kRoleNames)};
}

}  // namespace

CudaEngine::CudaEngine(Engine engine) : shared_(std::make_shared<Shared>(std::move(engine))) {
  const std::map<std::string, std::string>& metadata = shared_->engine.metadata();
  shared_->name = metadata.contains(kNameKey) ? metadata.at(kNameKey) : "Unnamed Network 0";
  shared_->max_batch = metadata.contains(kMaxBatchKey) ? std::stoi(metadata.at(kMaxBatchKey)) : 0;
  shared_->profiles.assign(shared_->engine.profiles().begin(), shared_->engine.profiles().end());
  if (metadata.contains(Facts::kKey)) shared_->facts = nlohmann::json::parse(metadata.at(Facts::kKey));
  shared_->bindings = bindings_of(shared_->engine, facts());
  for (const TensorInfo& info : shared_->engine.weights()) shared_->weights.push_back(with_role(info));
  if (metadata.contains(kShapeModelKey)) {
    const ShapeModel& model = shared_->shape_model.emplace(metadata.at(kShapeModelKey));
    for (Binding& binding : shared_->bindings)
      binding.is_shape_input = binding.is_input && model.is_shape_input(binding.name);
  }
  for (int profile = 0; profile < getNbOptimizationProfiles(); ++profile) {
    for (const Binding& binding : bindings()) {
      shared_->binding_names.push_back(binding.label + (profile > 0 ? fmt::format(" [profile {}]", profile) : ""));
    }
  }
  // The program would give them half the memory that they need.
  const auto wide = std::ranges::find(bindings(), DType::i64, &Binding::dtype);
  if (NV_TENSORRT_MAJOR < 10 && wide != bindings().end()) {
    fail("'{}' is INT64, which version 8 does not have. Build the engine with int32:chw in --{}putIOFormats",
         wide->name, wide->is_input ? "in" : "out");
  }
}

Engine CudaEngine::engine() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->engine;
}

void CudaEngine::replace(Engine refitted, cudaStream_t stream) {
  const std::lock_guard lock(shared_->mutex);
  for (const auto& entry : shared_->captured) {
    if (const auto captured = entry.lock())
      refitted.write_weights_over(*captured, Stream::borrow(refitted.device(), stream));
  }
  shared_->engine = std::move(refitted);
  ++shared_->generation;
}

void CudaEngine::keep_up_to_date(const std::shared_ptr<const Engine>& captured) {
  const std::lock_guard lock(shared_->mutex);
  std::erase_if(shared_->captured, [](const auto& entry) { return entry.expired(); });
  shared_->captured.push_back(captured);
}

ShapeRange CudaEngine::range_of(int index, int profile) const {
  const Binding& binding = bindings()[index];
  if (!shared_->profiles.empty() && shared_->profiles[profile].contains(binding.name))
    return shared_->profiles[profile].at(binding.name);
  ShapeRange range{binding.shape, {}, binding.shape};
  std::ranges::replace(range.min, -1, 0);
  std::ranges::replace(range.max, -1, INT64_MAX);
  return range;
}

int CudaEngine::index_of(const char* name) const {
  const int index = getBindingIndex(name);
  if (index >= 0) return index % getNbIOTensors();
  fail("the engine has no tensor named '{}'. It has '{}'", text_of(name), fmt::join(shared_->binding_names, "', '"));
}

Dims CudaEngine::visible(int index, const Extents& stored) const {
  const Extents shape = bindings()[index].format.logical(stored);
  return dims_of(std::span(shape).subspan(hasImplicitBatchDimension() && !shape.empty() ? 1 : 0));
}

IExecutionContext* CudaEngine::createExecutionContext(ExecutionContextAllocationStrategy /*strategy*/) noexcept {
  return guarded("createExecutionContext", [&] { return make_context(*this); });
}

std::int64_t CudaEngine::getDeviceMemorySizeForProfileV2(int profile) const noexcept {
  if (engine().needs_refit()) return 0;
  return static_cast<std::int64_t>(guarded("getDeviceMemorySize", [&] { return engine().memory_bytes(profile); }));
}

std::int64_t CudaEngine::getDeviceMemorySizeV2() const noexcept {
  std::int64_t most = 0;
  for (int profile = 0; profile < getNbOptimizationProfiles(); ++profile)
    most = std::max(most, getDeviceMemorySizeForProfileV2(profile));
  return most;
}

IEngineInspector* CudaEngine::createEngineInspector() const noexcept {
  return guarded("createEngineInspector", [&] { return make_inspector(*this); });
}

IHostMemory* CudaEngine::serialize() const noexcept {
  return guarded("serialize", [&] { return new HostMemory(engine().serialize()); });
}

IHostMemory* CudaEngine::serializeWithConfig(ISerializationConfig& config) const noexcept {
  return guarded("serializeWithConfig", [&] {
    if (config.getFlag(SerializationFlag::kEXCLUDE_WEIGHTS) && !engine().needs_refit())
      fail("this engine holds its weights. Build with BuilderFlag::kSTRIP_PLAN for a plan that has none");
    return serialize();
  });
}

std::int64_t CudaEngine::getEngineStat(EngineStat stat) const noexcept {
  return stat == EngineStat::kTOTAL_WEIGHTS_SIZE || engine().needs_refit() ? facts().weights_bytes : 0;
}

bool CudaEngine::isDebugTensor(const char* name) const noexcept {
  return name != nullptr && std::ranges::count(facts().debug_tensors, std::string_view(name)) > 0;
}

int CudaEngine::getNbLayers() const noexcept {
  return guarded("getNbLayers", [&] { return count_layers(engine()); });
}

const char* CudaEngine::getIOTensorName(int index) const noexcept {
  return guarded("getIOTensorName", [&] {
    if (index < 0 || index >= getNbIOTensors())
      fail("there is no tensor {}: the engine has {}", index, getNbIOTensors());
    return bindings()[index].label.c_str();
  });
}

TensorIOMode CudaEngine::getTensorIOMode(const char* name) const noexcept {
  if (getBindingIndex(name) < 0) return TensorIOMode::kNONE;
  return bindings()[index_of(name)].is_input ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
}

DataType CudaEngine::getTensorDataType(const char* name) const noexcept {
  return guarded("getTensorDataType", [&] { return data_type_of(bindings()[index_of(name)].dtype); });
}

Dims CudaEngine::getTensorShape(const char* name) const noexcept {
  return guarded("getTensorShape", [&] { return visible(index_of(name), bindings()[index_of(name)].shape); });
}

Dims CudaEngine::getProfileShape(const char* name, int profile, OptProfileSelector select) const noexcept {
  return guarded("getProfileShape", [&] {
    const int index = index_of(name);
    const Binding& binding = bindings()[index];
    if (!binding.is_input) fail("'{}' is not an input", binding.name);
    if (profile < 0 || profile >= getNbOptimizationProfiles()) fail("there is no profile {}", profile);
    if (shared_->profiles.empty() || !shared_->profiles[profile].contains(binding.name))
      return visible(index, binding.shape);
    const auto& [min, opt, max] = shared_->profiles[profile].at(binding.name);
    return visible(index, select == OptProfileSelector::kMIN ? min : select == OptProfileSelector::kOPT ? opt : max);
  });
}

int CudaEngine::getTensorBytesPerComponent(const char* name, int /*profile*/) const noexcept {
  return guarded("getTensorBytesPerComponent",
                 [&] { return static_cast<int>(size_of(bindings()[index_of(name)].dtype)); });
}

TensorFormat CudaEngine::getTensorFormat(const char* name, int /*profile*/) const noexcept {
  return guarded("getTensorFormat", [&] { return format_of(name).kind; });
}

const char* CudaEngine::getTensorFormatDesc(const char* name, int /*profile*/) const noexcept {
  return guarded("getTensorFormatDesc",
                 [&] { return format_of(name).is_linear() ? "Row major linear format" : format_of(name).name(); });
}

int CudaEngine::getTensorVectorizedDim(const char* name, int profile) const noexcept {
  if (getTensorComponentsPerElement(name, profile) <= 1) return -1;
  return format_of(name).channel_axis(getTensorShape(name).nbDims);
}

int CudaEngine::getTensorComponentsPerElement(const char* name, int /*profile*/) const noexcept {
  return guarded("getTensorComponentsPerElement", [&] { return format_of(name).lanes(); });
}

const ShapeValues& CudaEngine::values_of(const char* name, int profile) const {
  const std::vector<ProfileValues>& all = facts().values;
  if (profile < 0 || profile >= std::ssize(all) || !all[profile].contains(text_of(name)))
    fail("profile {} has no values for '{}'", profile, text_of(name));
  return all[profile].at(name);
}

const std::int32_t* CudaEngine::getProfileTensorValues(const char* name, int profile,
                                                       OptProfileSelector select) const noexcept {
  return guarded("getProfileTensorValues",
                 [&] { return values_of(name, profile).narrow.at(static_cast<int>(select)).data(); });
}

const std::int64_t* CudaEngine::getProfileTensorValuesV2(const char* name, int profile,
                                                         OptProfileSelector select) const noexcept {
  return guarded("getProfileTensorValuesV2",
                 [&] { return values_of(name, profile).wide.at(static_cast<int>(select)).data(); });
}

const char* CudaEngine::getAliasedInputTensor(const char* name) const noexcept {
  const auto& aliases = facts().aliased_inputs;
  return name != nullptr && aliases.contains(name) ? aliases.at(name).c_str() : nullptr;
}

int CudaEngine::getBindingIndex(const char* name) const noexcept {
  const std::vector<std::string>& names = shared_->binding_names;
  const auto found = name != nullptr ? std::ranges::find(names, std::string_view(name)) : names.end();
  return found != names.end() ? static_cast<int>(found - names.begin()) : -1;
}

bool CudaEngine::isShapeInferenceIO(const char* name) const noexcept {
  return getBindingIndex(name) >= 0 &&
         (bindings()[index_of(name)].is_shape_input || facts().shape_outputs.contains(name));
}

const char* CudaEngine::getBindingName(int index) const noexcept {
  return guarded("getBindingName", [&] {
    if (index < 0 || index >= getNbBindings())
      fail("there is no binding {}: the engine has {}", index, getNbBindings());
    return shared_->binding_names[index].c_str();
  });
}

}  // namespace ingot::nv
