#include "build/builder.h"

#include <fstream>
#include <random>
#include <set>

#include "base/platform/platform.h"
#include "build/config.h"
#include "build/model.h"
#include "build/network.h"
#include "build/quantisation.h"
#include "common/caller.h"
#include "plugin/bridge.h"
#include "run/engine.h"

namespace ingot::nv {
namespace {

Precision precision_of(const Config& config) {
  if (config.getFlag(BuilderFlag::kFP16)) return Precision::fp16;
  return config.getFlag(BuilderFlag::kBF16) ? Precision::bf16 : Precision::as_model;
}

Refitting refitting_of(const Config& config) {
  using enum BuilderFlag;
  if (config.getFlag(kSTRIP_PLAN)) return Refitting::required;
  const bool refits = config.getFlag(kREFIT) || config.getFlag(kREFIT_IDENTICAL) || config.getFlag(kREFIT_INDIVIDUAL);
  return refits ? Refitting::allowed : Refitting::none;
}

std::vector<Profile> profiles_of(const Graph& graph, const Config& config, int max_batch) {
  std::vector<Profile> profiles;
  for (const auto& profile : config.profiles) profiles.push_back(profile->ranges);
  if (graph.has_implicit_batch) profiles = {{}};
  for (const NetworkTensor* input : graph.inputs) {
    if (graph.has_implicit_batch) {
      const Extents& shape = input->info().shape;
      ShapeRange& range = profiles[0][input->name] = {shape, shape, shape};
      range.min[0] = 1;
      range.opt[0] = range.max[0] = max_batch;
    }
    const Format format = input->format();
    for (Profile& profile : profiles) {
      const auto given = profile.extract(input->name);
      if (!given) continue;
      const auto& [min, opt, max] = given.mapped();
      profile[input->port()] = {format.stored(min), format.stored(opt), format.stored(max)};
    }
  }
  return profiles;
}

std::map<std::string, DType> io_types_of(const Graph& graph) {
  std::map<std::string, DType> types;
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const NetworkTensor* tensor : *ports) {
      if (tensor->io_type) types[tensor->port()] = *tensor->io_type;
      if (NV_TENSORRT_MAJOR < 10 && tensor->io_type.value_or(tensor->info().dtype) == DType::i64)
        types[tensor->port()] = DType::i32;
    }
  }
  return types;
}

// Layers that compute nothing, such as those that work out shapes, have no precision.
std::vector<std::string> nodes_set_to(DataType type, const Graph& graph, const Onnx& onnx) {
  std::set<std::string> wanted;
  for (const auto& layer : graph.layers) {
    if (layer->precision == type || layer->output_type() == type) wanted.insert(layer->name);
  }
  std::vector<std::string> nodes = wanted.empty() ? std::vector<std::string>() : describe_model(onnx).nodes;
  std::erase_if(nodes, [&](const std::string& node) { return !wanted.contains(node); });
  return nodes;
}

/// Tells the user's monitor where each of Ingot's phases starts and ends.
class Phases {
 public:
  explicit Phases(IProgressMonitor* monitor) : monitor_(monitor) {}
  Phases(const Phases&) = delete;
  Phases& operator=(const Phases&) = delete;
  ~Phases() { finish(); }

  bool advance(const Progress& progress) {
    if (monitor_ == nullptr) return true;
    if (progress.phase != phase_) {
      finish();
      phase_ = progress.phase;
      monitor_->phaseStart(phase_.c_str(), nullptr, progress.total);
    }
    return progress.done == 0 || monitor_->stepComplete(phase_.c_str(), progress.done - 1);
  }

 private:
  void finish() {
    if (!phase_.empty()) monitor_->phaseFinish(phase_.c_str());
  }

  IProgressMonitor* monitor_;
  std::string phase_;
};

/// Ingot's timing cache is a file, and TensorRT's is memory.
class CacheFile {
 public:
  explicit CacheFile(std::string& contents) : contents_(contents) {
    std::random_device random;
    path = (std::filesystem::temp_directory_path() / fmt::format("ingot-timings-{:08x}{:08x}", random(), random()))
               .string();
    try {
      platform::Descriptor::create(path, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
    } catch (const std::system_error& error) {
      fail("cannot make the temporary file {}: {}", path, error.code().message());
    }
    std::ofstream(path, std::ios::binary) << contents;
  }
  CacheFile(const CacheFile&) = delete;
  CacheFile& operator=(const CacheFile&) = delete;
  ~CacheFile() {
    std::getline(std::ifstream(path, std::ios::binary), contents_, '\0');
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
  }

  std::string path;

 private:
  std::string& contents_;
};

Engine build_engine(const Graph& graph, const Config& config, int max_batch, IGpuAllocator* allocator) {
  config.check();
  std::vector<ProfileValues> values;
  for (const auto& profile : config.profiles) values.push_back(profile->values);
  const std::string model = write_model(graph, max_batch, values);
  const Onnx onnx(std::as_bytes(std::span(model)), graph.file);
  const auto allows = [&](TacticSource source) { return (config.sources >> static_cast<int>(source) & 1) != 0; };
  const auto workspace = config.limits.find(MemoryPoolType::kWORKSPACE);
  Phases phases(config.monitor);
  std::optional<CacheFile> cache;
  if (config.cache) cache.emplace(*config.cache->contents);
  const std::map<std::string, DType> io_types = io_types_of(graph);
  std::optional<Quantisation> quantisation = quantisation_of(graph, config, io_types);
  if (quantisation) quantisation->float_nodes = nodes_set_to(DataType::kHALF, graph, onnx);
  Engine engine = Engine::build(
      onnx, {.device = callers_device(),
             .precision = precision_of(config),
             .quantisation = quantisation,
             .tf32 = config.getFlag(BuilderFlag::kTF32),
             .sparsity = config.getFlag(BuilderFlag::kSPARSE_WEIGHTS) ? Sparsity::enable : Sparsity::disable,
             .profiles = profiles_of(graph, config, max_batch),
             .effort = std::min(config.level, 5),
             .timing_cache = cache ? cache->path : "",
             .progress = [&](const Progress& progress) { return phases.advance(progress); },
             .fp32_nodes = nodes_set_to(DataType::kFLOAT, graph, onnx),
             .io_types = io_types,
             .refitting = refitting_of(config),
             .workspace_limit = workspace != config.limits.end() ? std::optional(workspace->second) : std::nullopt,
             .cublas = allows(TacticSource::kCUBLAS) || allows(TacticSource::kCUBLAS_LT),
             .cudnn = allows(TacticSource::kCUDNN),
             .allocator = callers_allocator(allocator, callers_device())});
  if (quantisation && quantisation->samples) write_calibration(graph, *config.calibrator, quantisation->method, engine);
  return engine;
}

class Builder final : public Reports<IBuilder> {
 public:
  explicit Builder(int major) : major_(major) {}

  INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept override {
    return guarded("createNetworkV2", [&] { return make_network(*this, flags, major_, max_batch_); });
  }
  IBuilderConfig* createBuilderConfig() noexcept override {
    return guarded("createBuilderConfig", [] { return new Config; });
  }
  IOptimizationProfile* createOptimizationProfile() noexcept override {
    return guarded("createOptimizationProfile",
                   [&] { return profiles_.emplace_back(std::make_shared<OptimizationProfile>()).get(); });
  }
  void setMaxBatchSize(int batch) noexcept override { *max_batch_ = batch; }
  int getMaxBatchSize() const noexcept override { return std::max(*max_batch_, 1); }

  IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept override {
    return guarded("buildSerializedNetwork", [&] { return new HostMemory(build(network, config).serialize()); });
  }
  bool buildSerializedNetworkToStream(INetworkDefinition& network, IBuilderConfig& config,
                                      IStreamWriter& writer) noexcept override {
    return guarded("buildSerializedNetworkToStream", [&] {
      const std::vector<std::byte> bytes = build(network, config).serialize();
      if (writer.write(bytes.data(), std::ssize(bytes)) != std::ssize(bytes)) fail("the writer did not take it all");
    });
  }
  ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept override {
    return guarded("buildEngineWithConfig", [&] { return new CudaEngine(build(network, config)); });
  }
  bool isNetworkSupported(const INetworkDefinition& network, const IBuilderConfig& /*config*/) const noexcept override {
    return guarded("isNetworkSupported", [&] {
      const std::string model = write_model(*graph_of(network), getMaxBatchSize());
      describe_model(Onnx(std::as_bytes(std::span(model)), graph_of(network)->file));
    });
  }
  void setGpuAllocator(IGpuAllocator* allocator) noexcept override { allocator_ = allocator; }

 private:
  Engine build(const INetworkDefinition& network, const IBuilderConfig& config) const {
    return build_engine(*graph_of(network), static_cast<const Config&>(config), getMaxBatchSize(), allocator_);
  }

  IGpuAllocator* allocator_ = nullptr;

  int major_;
  std::shared_ptr<int> max_batch_ = std::make_shared<int>(0);
  std::vector<std::shared_ptr<OptimizationProfile>> profiles_;
};

}  // namespace

IBuilder* make_builder(int major) { return new Builder(major); }

}  // namespace ingot::nv
