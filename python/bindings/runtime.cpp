// The runtime, engines, their contexts, and refitting.
#include "callbacks.h"

namespace ingot::python {
namespace {

using Engine = ICudaEngine;
using Context = IExecutionContext;
using Names = std::vector<std::string>;

void define_host_memory(nb::module_& module) {
  static constexpr auto kShare = +[](PyObject* self, Py_buffer* view, int flags) {
    const IHostMemory& memory = *nb::inst_ptr<IHostMemory>(self);
    return PyBuffer_FillInfo(view, self, memory.data(), static_cast<Py_ssize_t>(memory.size()), 0, flags);
  };
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(kShare)}, {0, nullptr}};
  Class<IHostMemory>(module, "IHostMemory", nb::type_slots(slots))
      .usable_in_with()
      .property("dtype", &IHostMemory::type)
      .property("nbytes", &IHostMemory::size);
}

std::vector<Dims> profile_shapes(Engine& engine, const char* name, int profile) {
  std::vector<Dims> shapes;
  for (int selector = 0; selector < EnumMax<OptProfileSelector>(); ++selector)
    shapes.push_back(engine.getProfileShape(name, profile, static_cast<OptProfileSelector>(selector)));
  return shapes;
}

std::vector<std::vector<std::int64_t>> profile_values(Engine& engine, int profile, const char* name) {
  const Dims shape = engine.getTensorShape(name);
  std::vector<std::vector<std::int64_t>> all;
  for (int selector = 0; selector < EnumMax<OptProfileSelector>(); ++selector) {
    if (const auto* values = engine.getProfileTensorValuesV2(name, profile, static_cast<OptProfileSelector>(selector)))
      all.emplace_back(values, values + (shape.nbDims == 1 ? std::max<std::int64_t>(shape.d[0], 0) : 1));
  }
  return all;
}

void add_tensor_facts(Class<Engine>& engine) {
  const auto name_at = [](Engine& self, int index) {
    return self.getIOTensorName(checked_index(index, self.getNbIOTensors()));
  };
  const auto values_by_name = [](Engine& self, const char* name, int profile) {
    return profile_values(self, profile, name);
  };
  engine.property("num_io_tensors", INGOT_GET(NbIOTensors))
      .method("__getitem__", name_at)
      .method("get_tensor_profile_shape", profile_shapes, "name"_a, "profile_index"_a)
      .method("get_tensor_profile_values", values_by_name, "name"_a, "profile_index"_a)
      .method("get_tensor_profile_values", profile_values)  // TensorRT takes them in this order too.
      .method("get_tensor_name", &Engine::getIOTensorName, "index"_a)
      .method("get_tensor_mode", &Engine::getTensorIOMode, "name"_a)
      .method("get_tensor_shape", &Engine::getTensorShape, "name"_a)
      .method("get_tensor_dtype", &Engine::getTensorDataType, "name"_a)
      .method("get_tensor_location", &Engine::getTensorLocation, "name"_a)
      .method("get_tensor_format", &Engine::getTensorFormat, "name"_a, "profile_index"_a = 0)
      .method("get_tensor_format_desc", &Engine::getTensorFormatDesc, "name"_a, "profile_index"_a = 0)
      .method("get_tensor_vectorized_dim", &Engine::getTensorVectorizedDim, "name"_a, "profile_index"_a = 0)
      .method("get_tensor_bytes_per_component", &Engine::getTensorBytesPerComponent, "name"_a, "profile_index"_a = 0)
      .method("get_tensor_components_per_element", &Engine::getTensorComponentsPerElement, "name"_a,
              "profile_index"_a = 0)
      .method("get_aliased_input_tensor", &Engine::getAliasedInputTensor, "name"_a)
      .method("is_shape_inference_io", &Engine::isShapeInferenceIO, "name"_a)
      .method("is_debug_tensor", &Engine::isDebugTensor, "name"_a);
}

void define_engine(nb::module_& module) {
  Class<ISerializationConfig>(module, "ISerializationConfig")
      .usable_in_with()
      .property("flags", INGOT_BOTH(Flags))
      .method("set_flag", &ISerializationConfig::setFlag, "flag"_a)
      .method("clear_flag", &ISerializationConfig::clearFlag, "flag"_a)
      .method("get_flag", &ISerializationConfig::getFlag, "flag"_a);
  Class<IRuntimeConfig>(module, "IRuntimeConfig")
      .method("set_execution_context_allocation_strategy", &IRuntimeConfig::setExecutionContextAllocationStrategy,
              "strategy"_a = ExecutionContextAllocationStrategy::kSTATIC)
      .method("get_execution_context_allocation_strategy", &IRuntimeConfig::getExecutionContextAllocationStrategy);
  reporting(Class<IEngineInspector>(module, "EngineInspector"))
      .property("execution_context", INGOT_BOTH(ExecutionContext))
      .method("get_layer_information", &IEngineInspector::getLayerInformation, "layer_index"_a, "format"_a)
      .method("get_engine_information", &IEngineInspector::getEngineInformation, "format"_a);

  const auto context = [](Engine& self, ExecutionContextAllocationStrategy strategy) {
    return owned(self.createExecutionContext(strategy));
  };
  const auto configured = [](Engine& self, IRuntimeConfig* config) {
    return owned(self.createExecutionContext(config));
  };
  const auto serialize = [](Engine& self, ISerializationConfig& config) {
    return owned(self.serializeWithConfig(config));
  };
  Class<Engine> engine = reporting(Class<Engine>(module, "ICudaEngine"));
  add_tensor_facts(engine);
  engine.property("name", INGOT_GET(Name))
      .property("num_layers", INGOT_GET(NbLayers))
      .property("num_optimization_profiles", INGOT_GET(NbOptimizationProfiles))
      .property("num_aux_streams", INGOT_GET(NbAuxStreams))
      .property("device_memory_size", INGOT_GET(DeviceMemorySize))
      .property("device_memory_size_v2", INGOT_GET(DeviceMemorySizeV2))
      .property("engine_capability", INGOT_GET(EngineCapability))
      .property("tactic_sources", INGOT_GET(TacticSources))
      .property("profiling_verbosity", INGOT_GET(ProfilingVerbosity))
      .property("hardware_compatibility_level", INGOT_GET(HardwareCompatibilityLevel))
      .property("weight_streaming_budget", INGOT_BOTH(WeightStreamingBudget))
      .property("weight_streaming_budget_v2", INGOT_BOTH(WeightStreamingBudgetV2))
      .property("minimum_weight_streaming_budget", INGOT_GET(MinimumWeightStreamingBudget))
      .property("streamable_weights_size", INGOT_GET(StreamableWeightsSize))
      .property("weight_streaming_scratch_memory_size", INGOT_GET(WeightStreamingScratchMemorySize))

      .property("refittable", &Engine::isRefittable)
      .property("has_implicit_batch_dimension", &Engine::hasImplicitBatchDimension)
      .method("create_execution_context", context, "strategy"_a = ExecutionContextAllocationStrategy::kSTATIC)
      .method("create_execution_context", configured, "runtime_config"_a, nb::keep_alive<0, 2>())
      .method("create_execution_context_without_device_memory", [=](Engine& self) { return context(self, {}); })
      .method("create_runtime_config", [](Engine& self) { return owned(self.createRuntimeConfig()); })
      .method("create_engine_inspector", [](Engine& self) { return owned(self.createEngineInspector()); })
      .method("create_serialization_config", [](Engine& self) { return owned(self.createSerializationConfig()); })
      .method("serialize", [](Engine& self) { return owned(self.serialize()); })
      .method("serialize_with_config", serialize, "config"_a)
      .method("get_device_memory_size_for_profile", &Engine::getDeviceMemorySizeForProfile, "profile_index"_a)
      .method("get_device_memory_size_for_profile_v2", &Engine::getDeviceMemorySizeForProfileV2, "profile_index"_a)
      .method("get_weight_streaming_automatic_budget", &Engine::getWeightStreamingAutomaticBudget)
      .method("get_engine_stat", &Engine::getEngineStat, "stat"_a);
}

Names missing_shapes(Context& context) {
  std::vector<const char*> names(context.getEngine().getNbIOTensors());
  const int count = context.inferShapes(static_cast<int>(names.size()), names.data());
  if (count < 0) throw std::runtime_error("the inputs' shapes do not fit together. The logger has the reason");
  return {names.begin(), names.begin() + count};
}

bool execute(Context& context, const std::vector<Address>& given) {
  const Engine& engine = context.getEngine();
  std::vector<void*> bindings(std::max<std::size_t>(engine.getNbBindings(), given.size()));
  std::ranges::transform(given, bindings.begin(), &Address::pointer);
  return context.executeV2(bindings.data());
}

void add_callbacks(Class<Context>& context) {
  using Type = Class<Context>;
  const auto set_allocator = [](Context& self, const std::string& name, nb::handle given) {
    return without_gil([&, allocator = Type::keep<OutputAllocator>(self, "allocator " + name, given)] {
      return self.setOutputAllocator(name.c_str(), allocator);
    });
  };
  const auto set_listener = [](Context& self, nb::handle given) {
    return self.setDebugListener(Type::keep<DebugListener>(self, "debug_listener", given));
  };
  context.callback<Profiler>("profiler", &Context::setProfiler)
      .with_gil("set_output_allocator", set_allocator, "name"_a, "output_allocator"_a.none())
      .with_gil(
          "get_output_allocator",
          [](Context& self, const std::string& name) { return Type::kept(self, "allocator " + name); }, "name"_a)
      .with_gil("set_debug_listener", set_listener, "listener"_a.none())
      .with_gil("get_debug_listener", [](Context& self) { return Type::kept(self, "debug_listener"); });
}

void define_context(nb::module_& module) {
  const auto set_address = [](Context& self, const char* name, Address memory) {
    return self.setTensorAddress(name, memory);
  };
  const auto get_address = [](Context& self, const char* name) { return Address(self.getTensorAddress(name)); };
  const auto set_memory = [](Context& self, Address memory, std::int64_t size) {
    self.setDeviceMemoryV2(memory, size);
  };
  const auto set_profile = [](Context& self, int index, Address stream) {
    return self.setOptimizationProfileAsync(index, stream);
  };
  Class<Context> context = reporting(Class<Context>(module, "IExecutionContext", nb::dynamic_attr()));
  add_callbacks(context);
  context.property("name", INGOT_BOTH(Name))
      .property("debug_sync", INGOT_BOTH(DebugSync))
      .property("enqueue_emits_profile", INGOT_BOTH(EnqueueEmitsProfile))
      .property("persistent_cache_limit", INGOT_BOTH(PersistentCacheLimit))
      .property("nvtx_verbosity", INGOT_BOTH(NvtxVerbosity))
      .property("unfused_tensors_debug_state", INGOT_BOTH(UnfusedTensorsDebugState))
      .property("engine", INGOT_GET(Engine))
      .property("active_optimization_profile", INGOT_GET(OptimizationProfile))

      .property("all_binding_shapes_specified", &Context::allInputDimensionsSpecified)
      .property("all_shape_inputs_specified", &Context::allInputShapesSpecified)
      .property(
          "device_memory", [](Context& /*self*/) { return Address(); },
          [](Context& self, Address memory) { self.setDeviceMemory(memory); })
      .method(
          "execute_async_v3", [](Context& self, Address stream) { return self.enqueueV3(stream); }, "stream_handle"_a)
      .method("execute_v2", execute, "bindings"_a)
      .method("infer_shapes", missing_shapes)
      .method("set_tensor_address", set_address, "name"_a, "memory"_a)
      .method("get_tensor_address", get_address, "name"_a)
      .method("set_device_memory", set_memory, "memory"_a, "size"_a)
      .method("set_optimization_profile_async", set_profile, "profile_index"_a, "stream_handle"_a)
      .method(
          "set_input_consumed_event", [](Context& self, Address event) { return self.setInputConsumedEvent(event); },
          "event"_a)
      .method("get_input_consumed_event", [](Context& self) { return Address(self.getInputConsumedEvent()); })
      .method(
          "set_aux_streams", [](Context& /*self*/, const std::vector<Address>& /*unused*/) {}, "aux_streams"_a)
      .method("set_input_shape", &Context::setInputShape, "name"_a, "shape"_a)
      .method("get_tensor_shape", &Context::getTensorShape, "name"_a)
      .method("get_tensor_strides", &Context::getTensorStrides, "name"_a)
      .method("get_max_output_size", &Context::getMaxOutputSize, "name"_a)
      .method("update_device_memory_size_for_shapes", &Context::updateDeviceMemorySizeForShapes)
      .method("report_to_profiler", &Context::reportToProfiler)
      .method("set_tensor_debug_state", &Context::setTensorDebugState, "name"_a, "flag"_a)
      .method("set_all_tensors_debug_state", &Context::setAllTensorsDebugState, "flag"_a)
      .method("get_debug_state", &Context::getDebugState, "name"_a)
      .method("get_runtime_config", &Context::getRuntimeConfig);
}

template <auto kList>
Names weights_names(IRefitter& refitter) {
  std::vector<const char*> names((refitter.*kList)(0, nullptr));
  (refitter.*kList)(static_cast<int>(names.size()), names.data());
  return {names.begin(), names.end()};
}

template <auto kList>
std::pair<Names, std::vector<WeightsRole>> layers_and_roles(IRefitter& refitter) {
  std::vector<const char*> layers((refitter.*kList)(0, nullptr, nullptr));
  std::vector<WeightsRole> roles(layers.size());
  (refitter.*kList)(static_cast<int>(layers.size()), layers.data(), roles.data());
  return {{layers.begin(), layers.end()}, roles};
}

void define_refitter(nb::module_& module) {
  using Type = Class<IRefitter>;
  const auto make = [](Engine& engine, nb::handle logger) {
    return constructed([&engine, &native = logger_for(logger)] { return createInferRefitter(engine, native); });
  };
  // Weights are read at each refit, so the latest of each name are kept.
  const auto keep = [](IRefitter& self, const nb::tuple& key, nb::handle given) {
    const nb::object weights = python_value("weights_of")(given);
    Type::store_of(self)[nb::str("_weights {}").format(key)] = weights;
    return nb::cast<Weights>(weights);
  };
  const auto set_named = [=](IRefitter& self, const char* name, nb::handle given, TensorLocation location) {
    return without_gil([&, weights = keep(self, nb::make_tuple(name), given)] {
      return self.setNamedWeights(name, weights, location);
    });
  };
  const auto set_by_role = [=](IRefitter& self, const char* layer, WeightsRole role, nb::handle given) {
    return without_gil([&, weights = keep(self, nb::make_tuple(layer, role), given)] {
      return self.setWeights(layer, role, weights);
    });
  };
  const auto described = [](auto get) {
    return [get](IRefitter& self, const char* name) {
      const Weights weights = without_gil([&] { return (self.*get)(name); });
      return python_value("Weights")(weights.type, Address(weights.values), weights.count);
    };
  };
  Type refitter = reporting(Type(module, "Refitter", nb::dynamic_attr()));
  refitter.def(nb::new_(make), "engine"_a, "logger"_a);
  refitter.property("weights_validation", INGOT_BOTH(WeightsValidation))
      .with_gil("set_named_weights", set_named, "name"_a, "weights"_a, "location"_a = TensorLocation::kHOST)
      .with_gil("set_weights", set_by_role, "layer_name"_a, "role"_a, "weights"_a)
      .with_gil("get_named_weights", described(&IRefitter::getNamedWeights), "weights_name"_a)
      .with_gil("get_weights_prototype", described(&IRefitter::getWeightsPrototype), "weights_name"_a)
      .method("get_all", layers_and_roles<&IRefitter::getAll>)
      .method("get_missing", layers_and_roles<&IRefitter::getMissing>)
      .method("get_all_weights", weights_names<&IRefitter::getAllWeights>)
      .method("get_missing_weights", weights_names<&IRefitter::getMissingWeights>)
      .method(
          "refit_cuda_engine_async", [](IRefitter& self, Address stream) { return self.refitCudaEngineAsync(stream); },
          "stream_handle"_a)
      .method("refit_cuda_engine", &IRefitter::refitCudaEngine)
      .method("get_weights_location", &IRefitter::getWeightsLocation, "weights_name"_a)
      .method("unset_named_weights", &IRefitter::unsetNamedWeights, "weights_name"_a);
}

}  // namespace

void define_runtime(nb::module_& module) {
  define_host_memory(module);
  define_engine(module);
  define_context(module);
  define_refitter(module);
  const auto make = [](nb::handle logger) {
    return constructed([&native = logger_for(logger)] { return createInferRuntime(native); });
  };
  const auto from_bytes = [](IRuntime& self, Bytes plan) {
    return owned(self.deserializeCudaEngine(plan.data(), plan.size()));
  };
  const auto from_reader = [](IRuntime& self, nb::handle given) {
    if (!nb::hasattr(given, "read")) throw nb::type_error("expected the bytes of an engine, or an IStreamReader");
    StreamReader reader(given);
    return owned(without_gil([&] { return self.deserializeCudaEngine(reader); }));
  };
  Class<IRuntime> runtime = reporting(Class<IRuntime>(module, "Runtime", nb::dynamic_attr()));
  runtime.def(nb::new_(make), "logger"_a);
  add_gpu_allocator(runtime);
  runtime.property("DLA_core", INGOT_BOTH(DLACore))
      .property("num_DLA_cores", INGOT_GET(NbDLACores))
      .property("engine_host_code_allowed", INGOT_BOTH(EngineHostCodeAllowed))
      .property("temporary_directory", INGOT_BOTH(TemporaryDirectory))
      .property("tempfile_control_flags", INGOT_BOTH(TempfileControlFlags))

      .method("deserialize_cuda_engine", from_bytes, "serialized_engine"_a)
      .with_gil("deserialize_cuda_engine", from_reader, "stream_reader"_a)
      .method(
          "load_runtime", [](IRuntime& self, const char* path) { return owned(self.loadRuntime(path)); }, "path"_a)
      .method("get_plugin_registry", &IRuntime::getPluginRegistry);
}

}  // namespace ingot::python
