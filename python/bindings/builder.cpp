// The builder and what configures it.
#include "callbacks.h"

namespace ingot::python {
namespace {

using Config = IBuilderConfig;
using Values = std::vector<std::int64_t>;
constexpr std::array kSelectors{OptProfileSelector::kMIN, OptProfileSelector::kOPT, OptProfileSelector::kMAX};

void define_profile(nb::module_& module) {
  using Profile = IOptimizationProfile;
  const auto set_shape = [](Profile& self, const char* input, const Dims& min, const Dims& opt, const Dims& max) {
    for (int i = 0; const Dims& shape : {min, opt, max}) self.setDimensions(input, kSelectors[i++], shape);
  };
  const auto get_shape = [](Profile& self, const char* input) {
    std::vector<Dims> shapes;
    for (const auto selector : kSelectors) shapes.push_back(self.getDimensions(input, selector));
    return shapes[0].nbDims < 0 ? std::vector<Dims>() : shapes;
  };
  const auto set_values = [](Profile& self, const char* input, const Values& min, const Values& opt,
                             const Values& max) {
    for (int i = 0; const Values& values : {min, opt, max})
      self.setShapeValuesV2(input, kSelectors[i++], values.data(), static_cast<int>(values.size()));
  };
  const auto get_values = [](Profile& self, const char* input) {
    std::vector<Values> all;
    for (const auto selector : kSelectors) {
      if (const std::int64_t* values = self.getShapeValuesV2(input, selector))
        all.emplace_back(values, values + self.getNbShapeValues(input));
    }
    return all;
  };
  Class<Profile>(module, "IOptimizationProfile")
      .property("extra_memory_target", INGOT_BOTH(ExtraMemoryTarget))
      .method("__bool__", &Profile::isValid)
      .method("set_shape", set_shape, "input"_a, "min"_a, "opt"_a, "max"_a)
      .method("get_shape", get_shape, "input"_a)
      .method("set_shape_input", set_values, "input"_a, "min"_a, "opt"_a, "max"_a)
      .method("get_shape_input", get_values, "input"_a);
}

std::vector<std::string> plugin_libraries(Config& config) {
  std::vector<std::string> paths;
  for (int i = 0; i < config.getNbPluginsToSerialize(); ++i) paths.emplace_back(config.getPluginToSerialize(i));
  return paths;
}

void set_plugin_libraries(Config& config, const std::vector<std::string>& paths) {
  std::vector<const char*> texts;
  for (const std::string& path : paths) texts.push_back(path.c_str());
  config.setPluginsToSerialize(texts.data(), static_cast<int>(texts.size()));
}

void define_config(nb::module_& module) {
  Class<ITimingCache>(module, "ITimingCache")
      .usable_in_with()
      .method("serialize", [](ITimingCache& self) { return owned(self.serialize()); })
      .method("combine", &ITimingCache::combine, "input_cache"_a, "ignore_mismatch"_a)
      .method("reset", &ITimingCache::reset);
  const auto create_cache = [](Config& self, Bytes saved) {
    return owned(self.createTimingCache(saved.data(), saved.size()));
  };
  Class<Config>(module, "IBuilderConfig", nb::dynamic_attr())
      .usable_in_with()
      .callback<Calibrator>("int8_calibrator", &Config::setInt8Calibrator)
      .callback<ProgressMonitor>("progress_monitor", &Config::setProgressMonitor)
      .property("flags", INGOT_BOTH(Flags))
      .property("builder_optimization_level", INGOT_BOTH(BuilderOptimizationLevel))
      .property("default_device_type", INGOT_BOTH(DefaultDeviceType))
      .property("DLA_core", INGOT_BOTH(DLACore))
      .property("avg_timing_iterations", INGOT_BOTH(AvgTimingIterations))
      .property("engine_capability", INGOT_BOTH(EngineCapability))
      .property("quantization_flags", INGOT_BOTH(QuantizationFlags))
      .property("profiling_verbosity", INGOT_BOTH(ProfilingVerbosity))
      .property("max_num_tactics", INGOT_BOTH(MaxNbTactics))
      .property("hardware_compatibility_level", INGOT_BOTH(HardwareCompatibilityLevel))
      .property("runtime_platform", INGOT_BOTH(RuntimePlatform))
      .property("max_aux_streams", INGOT_BOTH(MaxAuxStreams))
      .property("tiling_optimization_level", INGOT_BOTH(TilingOptimizationLevel))
      .property("l2_limit_for_tiling", INGOT_BOTH(L2LimitForTiling))
      .property("num_optimization_profiles", INGOT_GET(NbOptimizationProfiles))

      .property("plugins_to_serialize", plugin_libraries, set_plugin_libraries)
      .property(
          "profile_stream", [](Config& self) { return Address(self.getProfileStream()); },
          [](Config& self, Address stream) { self.setProfileStream(stream); })
      .method("create_timing_cache", create_cache, "serialized_timing_cache"_a)
      .method("reset", &Config::reset)
      .method("set_flag", &Config::setFlag, "flag"_a)
      .method("clear_flag", &Config::clearFlag, "flag"_a)
      .method("get_flag", &Config::getFlag, "flag"_a)
      .method("set_memory_pool_limit", &Config::setMemoryPoolLimit, "pool"_a, "pool_size"_a)
      .method("get_memory_pool_limit", &Config::getMemoryPoolLimit, "pool"_a)
      .method("add_optimization_profile", &Config::addOptimizationProfile, "profile"_a)
      .method("set_calibration_profile", &Config::setCalibrationProfile, "profile"_a)
      .method("get_calibration_profile", &Config::getCalibrationProfile)
      .method("set_quantization_flag", &Config::setQuantizationFlag, "flag"_a)
      .method("clear_quantization_flag", &Config::clearQuantizationFlag, "flag"_a)
      .method("get_quantization_flag", &Config::getQuantizationFlag, "flag"_a)
      .method("set_device_type", &Config::setDeviceType, "layer"_a, "device_type"_a)
      .method("get_device_type", &Config::getDeviceType, "layer"_a)
      .method("is_device_type_set", &Config::isDeviceTypeSet, "layer"_a)
      .method("reset_device_type", &Config::resetDeviceType, "layer"_a)
      .method("can_run_on_DLA", &Config::canRunOnDLA, "layer"_a)
      .method("set_tactic_sources", &Config::setTacticSources, "tactic_sources"_a)
      .method("get_tactic_sources", &Config::getTacticSources)
      .method("set_timing_cache", &Config::setTimingCache, "cache"_a, "ignore_mismatch"_a)
      .method("get_timing_cache", &Config::getTimingCache)
      .method("set_preview_feature", &Config::setPreviewFeature, "feature"_a, "enable"_a)
      .method("get_preview_feature", &Config::getPreviewFeature, "feature"_a);
}

/// Python sees Ctrl-C only while it runs, so a build that has no monitor is lent one that does nothing.
auto interruptibly(Config& config, auto build) {
  const nb::object idle = nb::module_::import_("ingot.tensorrt").attr("IProgressMonitor")();
  ProgressMonitor lent(idle);
  IProgressMonitor* own = config.getProgressMonitor();
  config.setProgressMonitor(own != nullptr ? own : &lent);
  auto result = without_gil(build);
  config.setProgressMonitor(own);
  return result;
}

}  // namespace

void define_builder(nb::module_& module) {
  define_profile(module);
  define_config(module);
  const auto make = [](nb::handle logger) {
    return constructed([&native = logger_for(logger)] { return createInferBuilder(native); });
  };
  const auto network = [](IBuilder& self, std::uint32_t flags) { return owned(self.createNetworkV2(flags)); };
  const auto plan = [](IBuilder& self, INetworkDefinition& source, Config& config) {
    return owned(interruptibly(config, [&] { return self.buildSerializedNetwork(source, config); }));
  };
  const auto engine = [](IBuilder& self, INetworkDefinition& source, Config& config) {
    return owned(interruptibly(config, [&] { return self.buildEngineWithConfig(source, config); }));
  };
  const auto stream = [](IBuilder& self, INetworkDefinition& source, Config& config, nb::handle given) {
    StreamWriter writer(given);
    return interruptibly(config, [&] { return self.buildSerializedNetworkToStream(source, config, writer); });
  };
  Class<IBuilder> builder = reporting(Class<IBuilder>(module, "Builder", nb::dynamic_attr()));
  builder.def(nb::new_(make), "logger"_a);
  add_gpu_allocator(builder);
  builder.property("platform_has_tf32", &IBuilder::platformHasTf32)
      .property("platform_has_fast_fp16", &IBuilder::platformHasFastFp16)
      .property("platform_has_fast_int8", &IBuilder::platformHasFastInt8)
      .property("num_DLA_cores", INGOT_GET(NbDLACores))
      .property("max_DLA_batch_size", INGOT_GET(MaxDLABatchSize))

      .method("create_network", network, "flags"_a = 0, nb::keep_alive<0, 1>())
      .method("create_builder_config", [](IBuilder& self) { return owned(self.createBuilderConfig()); })
      .with_gil("build_serialized_network", plan, "network"_a, "config"_a)
      .with_gil("build_engine_with_config", engine, "network"_a, "config"_a)
      .with_gil("build_serialized_network_to_stream", stream, "network"_a, "config"_a, "writer"_a)
      .method("create_optimization_profile", &IBuilder::createOptimizationProfile)
      .method("is_network_supported", &IBuilder::isNetworkSupported, "network"_a, "config"_a)
      .method("get_plugin_registry", &IBuilder::getPluginRegistry)
      .method("reset", &IBuilder::reset);
}

}  // namespace ingot::python
