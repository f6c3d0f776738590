#include "serve/models/model.h"

#include <algorithm>

#include "common/values.h"
#include "serve/models/placement.h"

namespace ingot_tools::serve {
namespace {

using ingot::Device;
using ingot::Engine;

constexpr std::int64_t kRowsOnGpu = 32, kRowsOnCpu = 8;
constexpr std::int64_t kDecodedRowsOnGpu = 16;  // The most that its kernels for single tokens take.
/// Narrow replicas make better use of many cores than one wide one, whose threads wait for one another.
constexpr int kReplicasOnCpu = 4;

/// Tunes for the configuration's batch, if that is the only free size.
std::vector<ingot::Profile> profiles_for(const std::filesystem::path& onnx, const ModelConfig& config) {
  if (config.max_batch_size() == 0) return {};
  ingot::Profile profile;
  for (const ingot::TensorInfo& input : ingot::model_inputs(onnx)) {
    ingot::Extents shape = input.shape;
    const auto entry = std::ranges::find(config.input(), input.name, &ModelConfig::Input::name);
    if (entry != config.input().end() && !entry->has_reshape() && entry->dims_size() + 1 == std::ssize(shape)) {
      for (int axis = 1; axis < std::ssize(shape); ++axis)
        shape[axis] = shape[axis] < 0 ? entry->dims(axis - 1) : shape[axis];
    }
    if (shape.empty() || shape[0] != -1 || std::ranges::count(shape, -1) > 1) return {};
    ingot::ShapeRange& range = profile[input.name] = {shape, shape, shape};
    range.min[0] = 1;
    range.opt[0] = range.max[0] = config.max_batch_size();
  }
  return {profile};
}

Engine build_or_load(const std::filesystem::path& file, std::optional<Device> device, const ModelConfig& config,
                     const Options& options) {
  if (lower_case(file.extension().string()) != ".onnx")
    return Engine::load(file, {.device = device, .trust_plans = options.trust_plans});
  const bool is_fp16 = (asks_for_fp16(config) && device != Device::cpu()) || options.fp16;
  return Engine::build(file, {.device = device.value_or(Device::best()),
                              .precision = is_fp16 ? ingot::Precision::fp16 : ingot::Precision::as_model,
                              .profiles = profiles_for(file, config),
                              .engine_cache = std::filesystem::path()});
}

/// An engine for each replica. Those on one device share their weights.
std::vector<Engine> engines_for(const std::filesystem::path& file, const ModelConfig& config, const Options& options,
                                int cpu_replicas) {
  std::vector<Engine> engines;
  // An engine's file knows the kind of device that it was built for.
  if (options.devices.empty() && config.instance_group().empty())
    engines.push_back(build_or_load(file, std::nullopt, config, options));
  const Device usual = engines.empty() ? Device::best() : engines[0].device();
  std::vector<Engine> replicas;
  for (const Device device : place_replicas(config, options, usual, cpu_replicas)) {
    const auto found = std::ranges::find(engines, device, &Engine::device);
    replicas.push_back(found != engines.end() ? *found
                                              : engines.emplace_back(build_or_load(file, device, config, options)));
  }
  return replicas;
}

Batcher::Policy policy_of(const ModelConfig& config, const Options& options, Device device, int threads) {
  const ModelConfig::DynamicBatching& batching = config.dynamic_batching();
  const std::int64_t configured = config.max_batch_size();
  std::int64_t rows = options.max_batch.value_or(device == Device::cpu() ? kRowsOnCpu : kRowsOnGpu);
  if (configured > 0) rows = std::min(configured, options.max_batch.value_or(configured));
  Batcher::Policy policy{rows, rows, options.batch_wait, options.max_queue, threads};
  if (!batching.preferred_batch_size().empty()) policy.enough_rows = std::ranges::max(batching.preferred_batch_size());
  if (const std::uint64_t delay = batching.max_queue_delay_microseconds(); delay > 0)
    policy.wait = std::chrono::microseconds(std::min<std::uint64_t>(delay, 1'000'000'000));
  if (const std::size_t most = batching.default_queue_policy().max_queue_size(); most > 0) policy.most_waiting = most;
  return policy;
}

void load_for_tensors(Model& model, const Source& source, Facilities& facilities) {
  const Options& options = facilities.options;
  if (model.config.model_transaction_policy().decoupled())
    fail("Ingot supports the setting \"decoupled\" only for language models");
  const int threads = options.threads > 0 ? options.threads : threads_in(model.config);
  const int cpu_replicas = threads > 0 ? std::max(core_count() / threads, 1) : std::min(core_count(), kReplicasOnCpu);
  const std::vector<Engine> replicas = engines_for(source.file, model.config, options, cpu_replicas);
  model.signature = Signature::of(replicas[0], model.config, source.folder);
  model.batcher.emplace(replicas, model.signature, policy_of(model.config, options, replicas[0].device(), threads),
                        model.statistics, facilities);
}

void load_for_text(Model& model, const Source& source, Facilities& facilities) {
  const Options& options = facilities.options;
  const Tokenizer::Description description = model.tokenizer.emplace(source.file).describe();
  if (description.models.contains("encoder")) fail("it has an encoder, but only decoders can be served");
  model.most_tokens = std::min(options.max_tokens, description.longest.value_or(options.max_tokens));

  ModelConfig placement = model.config;
  placement.set_max_batch_size(0);
  std::vector<ingot::LanguageModel> replicas;
  for (const Engine& decoder : engines_for(description.models.at("decoder"), placement, options, 1))
    replicas.push_back({decoder});
  if (const auto first = description.models.find("first_decoder"); first != description.models.end()) {
    for (std::size_t i = 0; const Engine& engine : engines_for(first->second, placement, options, 1))
      replicas[i++].first_decoder = engine;
  }
  const std::int64_t usual_rows = replicas[0].decoder.device() == Device::cpu() ? kRowsOnCpu : kDecodedRowsOnGpu;
  const std::int64_t rows = model.config.max_batch_size() > 0 ? model.config.max_batch_size() : usual_rows;
  model.decoders.emplace(replicas, description.stop_tokens, options.max_batch.value_or(rows), model.statistics,
                         facilities);
}

}  // namespace

Model::Model(std::string name, const Source& source, Facilities& facilities)
    : name(std::move(name)),
      version(std::to_string(source.version)),
      stamp(source.stamp),
      is_configured(source.config.has_value()),
      config(source.config.value_or(ModelConfig())) {
  config.set_name(this->name);
  if (config.platform().empty()) config.set_platform("ingot");
  if (config.backend().empty()) config.set_backend("ingot");
  (source.is_language_model ? load_for_text : load_for_tensors)(*this, source, facilities);
}

}  // namespace ingot_tools::serve
