// The registry, what plugins are given, and the plugins and creators of libraries.
#include "plugins.h"

namespace ingot::python {
namespace {

using Creator = IPluginCreatorInterface;

void define_descriptions(nb::module_& module) {
  nb::class_<PluginTensorDesc>(module, "PluginTensorDesc")
      .def(nb::init())
      .def_rw("dims", &PluginTensorDesc::dims)
      .def_rw("type", &PluginTensorDesc::type)
      .def_rw("format", &PluginTensorDesc::format)
      .def_rw("scale", &PluginTensorDesc::scale);
  nb::class_<DynamicPluginTensorDesc>(module, "DynamicPluginTensorDesc")
      .def(nb::init())
      .def_rw("desc", &DynamicPluginTensorDesc::desc)
      .def_rw("min", &DynamicPluginTensorDesc::min)
      .def_rw("opt", &DynamicPluginTensorDesc::opt)
      .def_rw("max", &DynamicPluginTensorDesc::max);
  Class<IDimensionExpr>(module, "IDimensionExpr")
      .method("is_constant", &IDimensionExpr::isConstant)
      .method("get_constant_value", &IDimensionExpr::getConstantValue)
      .method("is_size_tensor", &IDimensionExpr::isSizeTensor);
  Class<IExprBuilder>(module, "IExprBuilder")
      .method("constant", &IExprBuilder::constant, "value"_a)
      .method("operation", &IExprBuilder::operation, "op"_a, "first"_a, "second"_a)
      .method("declare_size_tensor", &IExprBuilder::declareSizeTensor, "output_index"_a, "opt"_a, "upper"_a);
  const auto allocate = [](IGpuAllocator& self, std::uint64_t size, std::uint64_t alignment, AllocatorFlags flags) {
    return Address(self.allocate(size, alignment, flags));
  };
  Class<IGpuAllocator>(module, "LentAllocator")
      .method("allocate", allocate, "size"_a, "alignment"_a, "flags"_a = 0)
      .method("deallocate", [](IGpuAllocator& self, Address memory) { return self.deallocate(memory); }, "memory"_a);
  Class<IPluginResourceContext>(module, "IPluginResourceContext")
      .property("gpu_allocator", INGOT_GET(GpuAllocator))
      .def_prop_ro("error_recorder", [](IPluginResourceContext& /*self*/) { return latest_recorder(); });
}

nb::object owned_v2(IPluginV2* plugin) {
  if (plugin == nullptr) return nb::none();
  return nb::cast(std::shared_ptr<IPluginV2>(plugin, [](IPluginV2* done) { without_gil([&] { done->destroy(); }); }));
}

nb::object create_plugin(Creator& creator, const char* name, nb::handle given, TensorRTPhase phase) {
  Fields copy;
  const PluginFieldCollection* fields = copy.assign(given);
  if (creator.makesVersion3())
    return nb::cast(owned(
        without_gil([&] { return static_cast<IPluginCreatorV3One&>(creator).createPlugin(name, fields, phase); })));
  return owned_v2(without_gil([&] { return static_cast<IPluginCreator&>(creator).createPlugin(name, fields); }));
}

nb::object deserialize_plugin(Creator& creator, const char* name, Bytes saved) {
  if (creator.makesVersion3()) throw nb::type_error("an IPluginV3 is made again by create_plugin, from its fields");
  return owned_v2(without_gil(
      [&] { return static_cast<IPluginCreator&>(creator).deserializePlugin(name, saved.data(), saved.size()); }));
}

void define_native_plugins(nb::module_& module) {
  const auto serialize = [](IPluginV2& self) {
    std::string bytes(self.getSerializationSize(), '\0');
    self.serialize(bytes.data());
    return nb::bytes(bytes.data(), bytes.size());
  };
  Class<IPluginV2>(module, "IPluginV2")
      .property("plugin_type", INGOT_GET(PluginType))
      .property("plugin_version", INGOT_GET(PluginVersion))
      .property("plugin_namespace", INGOT_BOTH(PluginNamespace))
      .property("num_outputs", INGOT_GET(NbOutputs))
      .property("tensorrt_version", INGOT_GET(TensorRTVersion))
      .property("serialization_size", INGOT_GET(SerializationSize))

      .with_gil("serialize", serialize)
      .with_gil("clone", [](IPluginV2& self) { return owned_v2(self.clone()); });
  module.attr("IPluginV2Ext") = module.attr("IPluginV2");
  Class<IPluginV3>(module, "NativePluginV3").method("clone", [](IPluginV3& self) { return owned(self.clone()); });
  Class<Creator>(module, "NativePluginCreator")
      .property("name", INGOT_GET(PluginName))
      .property("plugin_version", INGOT_GET(PluginVersion))
      .property("plugin_namespace", INGOT_GET(PluginNamespace))

      .with_gil("create_plugin", create_plugin, "name"_a, "field_collection"_a, "phase"_a = TensorRTPhase::kBUILD)
      .with_gil("deserialize_plugin", deserialize_plugin, "name"_a, "serialized_plugin"_a)
      .def_prop_ro("field_names", [](Creator& self) { return Fields::to_python(self.getFieldNames()); });
}

struct PythonResource final : IPluginResource, Holding {
  using Holding::Holding;
  int release() override { return call("release"), 0; }
  IPluginResource* clone() override { return adapted<PythonResource>("clone"); }
};

nb::list creators(IPluginRegistry& registry, bool only_version_2) {
  const std::vector<Creator*> all = without_gil([&] {
    int count = 0;
    Creator* const* first = registry.getAllCreators(&count);
    return std::vector(first, first + count);
  });
  nb::list objects;
  for (Creator* creator : all) {
    if (!only_version_2 || !creator->makesVersion3()) objects.append(object_of(creator));
  }
  return objects;
}

void define_registry(nb::module_& module) {
  using Registry = IPluginRegistry;
  const auto find = [](Registry& self, const char* name, const char* version, const char* space) {
    return object_of(without_gil([&] { return self.getCreator(name, version, space); }));
  };
  const auto add = [](Registry& self, nb::handle creator, const char* space) {
    return without_gil([&self, space, &native = creator_of(creator)] { return self.registerCreator(native, space); });
  };
  const auto remove = [](Registry& self, nb::handle creator) {
    return without_gil([&self, &native = creator_of(creator)] { return self.deregisterCreator(native); });
  };
  const auto acquire = [](Registry& self, const char* key, nb::handle given) {
    PythonResource resource(given);
    return object_of(without_gil([&] { return self.acquirePluginResource(key, &resource); }));
  };
  Class<Registry> registry(module, "IPluginRegistry");
  registry.def_prop_ro("plugin_creator_list", [](Registry& self) { return creators(self, true); });
  for (const char* name : {"all_creators", "all_creators_recursive"})
    registry.def_prop_ro(name, [](Registry& self) { return creators(self, false); });
  for (const char* name : {"get_creator", "get_plugin_creator"})
    registry.with_gil(name, find, "type"_a, "version"_a, "plugin_namespace"_a = "");
  registry.with_gil("register_creator", add, "creator"_a, "plugin_namespace"_a = "")
      .with_gil("deregister_creator", remove, "creator"_a)
      .with_gil("acquire_plugin_resource", acquire, "key"_a, "resource"_a)
      .method("release_plugin_resource", &Registry::releasePluginResource, "key"_a)
      .method(
          "load_library", [](Registry& self, const char* path) { return Address(self.loadLibrary(path)); },
          "plugin_path"_a)
      .method(
          "deregister_library", [](Registry& self, Address library) { self.deregisterLibrary(library); }, "handle"_a)
      .property(
          "parent_search_enabled", [](Registry& self) { return self.isParentSearchEnabled(); },
          [](Registry& self, bool is_on) { self.setParentSearchEnabled(is_on); });
}

}  // namespace

void define_plugins(nb::module_& module) {
  define_descriptions(module);
  define_native_plugins(module);
  define_registry(module);
  const auto initialise = [](nb::handle logger, const char* space) {
    return without_gil([&, native = logger.is_none() ? nullptr : &logger_for(logger)] {
      return initLibNvInferPlugins(native, space);
    });
  };
  module.def("get_plugin_registry", getPluginRegistry, Unlocked(), nb::rv_policy::reference)
      .def("get_builder_plugin_registry", getBuilderPluginRegistry, Unlocked(), nb::rv_policy::reference)
      .def("init_libnvinfer_plugins", initialise, "logger"_a.none(), "namespace"_a);
}

}  // namespace ingot::python
