#include <cstring>

#include "plugins.h"

namespace ingot::python {
namespace {

template <class T>
std::vector<T> list_of(const T* first, int count) {
  return {first, first + count};
}

/// Copies what a method gave for each output.
template <class T>
int give(const std::vector<T>& results, T* outputs, int count, const char* method) {
  if (std::ssize(results) != count) throw std::runtime_error(std::string(method) + " must give one for each output");
  std::ranges::copy(results, outputs);
  return 0;
}

class PythonPluginV2 final : public IPluginV2DynamicExt, public Holding {
 public:
  using Holding::Holding;

  const char* getPluginType() const override { return text("plugin_type"); }
  const char* getPluginVersion() const override { return text("plugin_version"); }
  const char* getPluginNamespace() const override { return text("plugin_namespace"); }
  void setPluginNamespace(const char* space) override {
    locked([&] { object.attr("plugin_namespace") = space; });
  }
  int getNbOutputs() const override { return attribute<int>("num_outputs"); }
  IPluginV2DynamicExt* clone() const override { return adapted<PythonPluginV2>("clone"); }
  int initialize() override { return call<std::optional<int>>("initialize").value_or(0); }
  void terminate() override { call_quietly("terminate"); }
  void destroy() override { call_quietly("destroy"), delete this; }

  std::size_t getSerializationSize() const override { return saved().size(); }
  void serialize(void* buffer) const override { saved_.copy(static_cast<char*>(buffer), saved_.size()); }

  DataType getOutputDataType(int index, const DataType* types, int count) const override {
    return call<DataType>("get_output_datatype", index, list_of(types, count));
  }
  DimsExprs getOutputDimensions(int index, const DimsExprs* inputs, int count, IExprBuilder& builder) override {
    return call<DimsExprs>("get_output_dimensions", index, list_of(inputs, count), &builder);
  }
  bool supportsFormatCombination(int position, const PluginTensorDesc* all, int inputs, int outputs) override {
    return call<bool>("supports_format_combination", position, list_of(all, inputs + outputs), inputs);
  }
  void configurePlugin(const DynamicPluginTensorDesc* in, int inputs, const DynamicPluginTensorDesc* out,
                       int outputs) override {
    inputs_ = inputs;
    call("configure_plugin", list_of(in, inputs), list_of(out, outputs));
  }
  std::size_t getWorkspaceSize(const PluginTensorDesc* in, int inputs, const PluginTensorDesc* out,
                               int outputs) const override {
    return call<std::size_t>("get_workspace_size", list_of(in, inputs), list_of(out, outputs));
  }
  int enqueue(const PluginTensorDesc* in, const PluginTensorDesc* out, const void* const* sources, void* const* targets,
              void* workspace, cudaStream_t stream) override {
    const int outputs = getNbOutputs();
    return call<std::optional<int>>("enqueue", list_of(in, inputs_), list_of(out, outputs),
                                    addresses_of(sources, inputs_), addresses_of(targets, outputs), Address(workspace),
                                    Address(stream))
        .value_or(0);
  }

 private:
  const std::string& saved() const {
    return saved_ = locked([&] { return contents_of(object.attr("serialize")()); });
  }

  int inputs_ = 0;
  mutable std::string saved_;
};

/// What a plugin's get_capability_interface() gives, which is often the plugin again.
struct CoreCapability final : IPluginV3OneCore, Holding {
  using Holding::Holding;
  const char* getPluginName() const override { return text("plugin_name"); }
  const char* getPluginVersion() const override { return text("plugin_version"); }
  const char* getPluginNamespace() const override { return text("plugin_namespace"); }
};

struct BuildCapability final : IPluginV3OneBuildV2, Holding {
  using Holding::Holding;
  using Ranged = DynamicPluginTensorDesc;

  int getNbOutputs() const override { return attribute<int>("num_outputs"); }
  int getOutputDataTypes(DataType* outputs, int count, const DataType* inputs, int input_count) const override {
    constexpr const char* kMethod = "get_output_data_types";
    return give(call<std::vector<DataType>>(kMethod, list_of(inputs, input_count)), outputs, count, kMethod);
  }
  int getOutputShapes(const DimsExprs* inputs, int input_count, const DimsExprs* shapes, int shape_count,
                      DimsExprs* outputs, int count, IExprBuilder& builder) override {
    constexpr const char* kMethod = "get_output_shapes";
    return give(
        call<std::vector<DimsExprs>>(kMethod, list_of(inputs, input_count), list_of(shapes, shape_count), &builder),
        outputs, count, kMethod);
  }
  bool supportsFormatCombination(int position, const Ranged* all, int inputs, int outputs) override {
    return call<bool>("supports_format_combination", position, list_of(all, inputs + outputs), inputs);
  }
  int configurePlugin(const Ranged* in, int inputs, const Ranged* out, int outputs) override {
    return call("configure_plugin", list_of(in, inputs), list_of(out, outputs)), 0;
  }
  std::size_t getWorkspaceSize(const Ranged* in, int inputs, const Ranged* out, int outputs) const override {
    return call<std::size_t>("get_workspace_size", list_of(in, inputs), list_of(out, outputs));
  }
  int getNbTactics() override { return static_cast<int>(call<std::vector<int>>("get_valid_tactics").size()); }
  int getValidTactics(int* tactics, int count) override {
    return give(call<std::vector<int>>("get_valid_tactics"), tactics, count, "get_valid_tactics");
  }
  int getAliasedInput(int output) override { return call<int>("get_aliased_input", output); }
};

class RuntimeCapability final : public IPluginV3OneRuntime, Holding {
 public:
  explicit RuntimeCapability(nb::handle given) : Holding(given) {}

  int setTactic(int tactic) override { return call("set_tactic", tactic), 0; }
  int onShapeChange(const PluginTensorDesc* in, int inputs, const PluginTensorDesc* out, int outputs) override {
    inputs_ = inputs;
    outputs_ = outputs;
    return call("on_shape_change", list_of(in, inputs), list_of(out, outputs)), 0;
  }
  int enqueue(const PluginTensorDesc* in, const PluginTensorDesc* out, const void* const* sources, void* const* targets,
              void* workspace, cudaStream_t stream) override {
    call("enqueue", list_of(in, inputs_), list_of(out, outputs_), addresses_of(sources, inputs_),
         addresses_of(targets, outputs_), Address(workspace), Address(stream));
    return 0;
  }
  IPluginV3* attachToContext(IPluginResourceContext* context) override;
  const PluginFieldCollection* getFieldsToSerialize() override {
    return locked([&] { return fields_.assign(object.attr("get_fields_to_serialize")()); });
  }

 private:
  int inputs_ = 0, outputs_ = 0;
  Fields fields_;
};

class PythonPluginV3 final : public IPluginV3, public Holding {
 public:
  using Holding::Holding;

  IPluginV3* clone() override { return adapted<PythonPluginV3>("clone"); }
  IPluginCapability* getCapabilityInterface(PluginCapabilityType type) override {
    std::unique_ptr<IPluginCapability>& known = capabilities_.at(static_cast<int>(type));
    if (!known) known.reset(locked([&] { return capability(type); }));
    return known.get();
  }

 private:
  IPluginCapability* capability(PluginCapabilityType type) const {
    const nb::object given = object.attr("get_capability_interface")(type);
    if (given.is_none()) return nullptr;
    if (type == PluginCapabilityType::kCORE) return new CoreCapability(given);
    if (type == PluginCapabilityType::kBUILD) return new BuildCapability(given);
    return new RuntimeCapability(given);
  }

  std::array<std::unique_ptr<IPluginCapability>, 3> capabilities_;
};

IPluginV3* RuntimeCapability::attachToContext(IPluginResourceContext* context) {
  return adapted<PythonPluginV3>("attach_to_context", context);
}

template <class Interface>
class PythonCreator : public Interface, public Holding {
 public:
  using Holding::Holding;

  const char* getPluginName() const override { return text("name"); }
  const char* getPluginVersion() const override { return text("plugin_version"); }
  const char* getPluginNamespace() const override { return text("plugin_namespace"); }
  const PluginFieldCollection* getFieldNames() override {
    return locked(
        [&] { return declared_ != nullptr ? declared_ : declared_ = fields_.assign(object.attr("field_names")); });
  }

 protected:
  template <class Plugin>
  Plugin* create(const char* name, const PluginFieldCollection* fields, auto... phase) {
    return locked([&] { return new Plugin(object.attr("create_plugin")(name, Fields::to_python(fields), phase...)); });
  }

 private:
  Fields fields_;
  const PluginFieldCollection* declared_ = nullptr;
};

struct PythonCreatorV2 final : PythonCreator<IPluginCreator> {
  using PythonCreator::PythonCreator;
  IPluginV2* createPlugin(const char* name, const PluginFieldCollection* fields) override {
    return create<PythonPluginV2>(name, fields);
  }
  IPluginV2* deserializePlugin(const char* name, const void* data, std::size_t size) override {
    return adapted<PythonPluginV2>("deserialize_plugin", name, Bytes(static_cast<const char*>(data), size));
  }
  void setPluginNamespace(const char* space) override {
    locked([&] { object.attr("plugin_namespace") = space; });
  }
};

struct PythonCreatorV3 final : PythonCreator<IPluginCreatorV3One> {
  using PythonCreator::PythonCreator;
  IPluginV3* createPlugin(const char* name, const PluginFieldCollection* fields, TensorRTPhase phase) override {
    return create<PythonPluginV3>(name, fields, phase);
  }
};

template <class Interface, class Adapter>
std::shared_ptr<Interface> native_or_adapted(nb::handle plugin) {
  if (nb::isinstance<Interface>(plugin)) return {std::shared_ptr<void>(), nb::cast<Interface*>(plugin)};
  return std::make_shared<Adapter>(plugin);
}

}  // namespace

const PluginFieldCollection* Fields::assign(nb::handle given) {
  fields_.clear();
  texts_.clear();
  for (const nb::handle field : given.is_none() ? nb::list() : nb::list(given)) {
    const char* name = texts_.emplace_back(nb::cast<std::string>(field.attr("name"))).c_str();
    const std::string& data = texts_.emplace_back(contents_of(field.attr("to_bytes")()));
    fields_.emplace_back(name, data.empty() ? nullptr : data.data(), nb::cast<PluginFieldType>(field.attr("type")),
                         nb::cast<int>(field.attr("size")));
  }
  return &(collection_ = {static_cast<int>(fields_.size()), fields_.data()});
}

nb::object Fields::to_python(const PluginFieldCollection* fields) {
  const nb::module_ classes = nb::module_::import_("ingot.tensorrt._plugins");
  nb::list all;
  for (int i = 0; fields != nullptr && i < fields->nbFields; ++i) {
    const auto& [name, data, type, length] = fields->fields[i];
    all.append(classes.attr("field_at")(name, Address(data), type, length));
  }
  return classes.attr("PluginFieldCollection")(all);
}

std::shared_ptr<IPluginV2> plugin_v2_of(nb::handle plugin) {
  return native_or_adapted<IPluginV2, PythonPluginV2>(plugin);
}
std::shared_ptr<IPluginV3> plugin_v3_of(nb::handle plugin) {
  return native_or_adapted<IPluginV3, PythonPluginV3>(plugin);
}

IPluginCreatorInterface& creator_of(nb::handle creator) {
  static auto& adapters = *new std::map<PyObject*, IPluginCreatorInterface*>;
  if (nb::isinstance<IPluginCreatorInterface>(creator)) return nb::cast<IPluginCreatorInterface&>(creator);
  IPluginCreatorInterface*& adapter = adapters[creator.ptr()];
  if (adapter == nullptr && nb::hasattr(creator, "deserialize_plugin")) adapter = new PythonCreatorV2(creator);
  if (adapter == nullptr) adapter = new PythonCreatorV3(creator);
  return *adapter;
}

}  // namespace ingot::python
