#include "serve/models/config.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <set>

#include "common/values.h"
#include "serve/core/text_file.h"

namespace ingot_tools::serve {
namespace {

constexpr std::string_view kThreadsParameter = "intra_op_thread_count";

struct FirstError : google::protobuf::io::ErrorCollector {
  void RecordError(int line, int /*column*/, absl::string_view message) override {
    if (!text.empty()) return;
    constexpr std::string_view kUnknown = "has no field named ";
    const std::size_t at = message.find(kUnknown);
    text = at == std::string_view::npos ? fmt::format("line {}: {}", line + 1, message)
                                        : fmt::format("line {}: Ingot does not support the setting {}", line + 1,
                                                      message.substr(at + kUnknown.size()));
  }
  std::string text;
};

void refuse_setting(bool is_set, std::string_view name) {
  if (is_set) fail("Ingot does not support the setting \"{}\"", name);
}

void check_supported(const ModelConfig& config) {
  static const std::set<std::string_view> kPlatforms{"", "ingot", "onnxruntime_onnx", "tensorrt_plan"};
  static const std::set<std::string_view> kBackends{"", "ingot", "onnxruntime", "tensorrt"};
  if (!kPlatforms.contains(config.platform()) || !kBackends.contains(config.backend())) {
    fail("Ingot does not support the platform or backend {:?}. Export the model to ONNX",
         kPlatforms.contains(config.platform()) ? config.backend() : config.platform());
  }
  if (config.max_batch_size() < 0) fail("max_batch_size must be 0 or more");
  for (const ModelConfig::Input& input : config.input()) {
    refuse_setting(input.optional(), "optional");
    refuse_setting(input.allow_ragged_batch(), "allow_ragged_batch");
    refuse_setting(input.is_non_linear_format_io(), "is_non_linear_format_io");
    refuse_setting(input.is_shape_tensor() && config.max_batch_size() > 0, "is_shape_tensor");
  }
  for (const ModelConfig::Output& output : config.output()) {
    refuse_setting(output.is_non_linear_format_io(), "is_non_linear_format_io");
    refuse_setting(output.is_shape_tensor() && config.max_batch_size() > 0, "is_shape_tensor");
  }
  for (const ModelConfig::InstanceGroup& group : config.instance_group()) {
    refuse_setting(group.passive(), "passive");
    if (group.count() < 0 || group.count() > 1024) fail("an instance_group's count must be from 1 to 1024");
  }
}

std::vector<std::string> settings_without_effect(const ModelConfig& config) {
  const ModelConfig::DynamicBatching& batching = config.dynamic_batching();
  std::vector<std::string> names;
  if (!config.model_warmup().empty()) names.emplace_back("model_warmup");
  if (!config.metric_tags().empty()) names.emplace_back("metric_tags");
  if (config.response_cache().enable()) names.emplace_back("response_cache");
  if (batching.priority_levels() > 1) names.emplace_back("priority_levels");
  if (batching.preserve_ordering()) names.emplace_back("preserve_ordering");
  if (std::ranges::any_of(config.instance_group(), &ModelConfig::InstanceGroup::has_rate_limiter))
    names.emplace_back("rate_limiter");
  for (const auto& [name, value] : config.parameters()) {
    if (name != kThreadsParameter) names.push_back(name);
  }
  return names;
}

}  // namespace

ModelConfig read_config(const std::filesystem::path& file) {
  const std::string text = read_text(file);
  ModelConfig config;
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(16);
  try {
    if (!parser.ParseFromString(text, &config)) fail("{}", error.text);
    check_supported(config);
  } catch (const ingot::Error& fault) {
    fail("{}: {}", file.string(), fault.what());
  }
  for (const std::string& name : settings_without_effect(config)) warn("{}: {} has no effect", file.string(), name);
  return config;
}

bool asks_for_fp16(const ModelConfig& config) {
  bool is_fp16 = false;
  for (const auto& accelerator : config.optimization().execution_accelerators().gpu_execution_accelerator()) {
    is_fp16 |= accelerator.name() == "auto_mixed_precision";
    for (const auto& [name, value] : accelerator.parameters()) {
      const std::string setting = lower_case(value);
      const bool is_on = setting == "true" || setting == "1";
      if ((name == "precision_mode" && setting != "fp16" && setting != "fp32") || (name == "trt_int8_enable" && is_on))
        fail("Ingot does not support {} {}. Calibrate an engine with ingotexec, and name it model.plan", name, value);
      is_fp16 |= (name == "precision_mode" && setting == "fp16") || (name == "trt_fp16_enable" && is_on);
    }
  }
  return is_fp16;
}

int threads_in(const ModelConfig& config) {
  const auto found = config.parameters().find(kThreadsParameter);
  return found == config.parameters().end() ? 0 : parse_number(found->second.string_value(), 0, 1024);
}

std::vector<std::int64_t> versions_to_serve(const ModelConfig& config, std::vector<std::int64_t> present) {
  const ModelConfig::VersionPolicy& policy = config.version_policy();
  std::ranges::sort(present, std::greater());
  if (policy.has_specific()) {
    const auto& wanted = policy.specific().versions();
    for (const std::int64_t version : wanted) {
      if (std::ranges::count(present, version) == 0) fail("version_policy names {}, which has no folder", version);
    }
    std::erase_if(present, [&](std::int64_t version) { return std::ranges::count(wanted, version) == 0; });
  } else if (!policy.has_all()) {
    present.resize(std::min<std::size_t>(present.size(), std::max(policy.latest().num_versions(), 1U)));
  }
  return present;
}

}  // namespace ingot_tools::serve
