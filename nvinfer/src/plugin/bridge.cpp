#include "plugin/bridge.h"

#include <deque>
#include <map>
#include <mutex>

#include "common/facts.h"
#include "plugin/registry.h"
#include "plugin/resources.h"
#include "plugin/stock.h"

namespace ingot::nv {
namespace {

struct Objects {
  std::mutex mutex;
  std::vector<std::weak_ptr<Adapter>> by_ticket;
  /// Plugins that no creator could make again, by name and saved state. Engines of this process can still run them.
  std::map<std::string, std::map<std::vector<std::uint8_t>, std::unique_ptr<Adapter>>> unregistered;
};

Objects& objects() {
  static Objects& instance = *new Objects;
  return instance;
}

thread_local bool wants_only_shapes = false;
thread_local std::uint64_t nodes_described = 0;

struct Instance {
  std::unique_ptr<Resources> resources;
  std::unique_ptr<Adapter> plugin;
  std::vector<void*> addresses;
};

template <class Work>
const char* failure_of(Work work) noexcept {
  thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

const ingot_attribute* find_attribute(const ingot_node& node, std::string_view name) {
  const std::span all(node.attributes, node.attribute_count);
  const auto found = std::ranges::find(all, name, &ingot_attribute::name);
  return found == all.end() ? nullptr : &*found;
}

std::string text_attribute(const ingot_node& node, std::string_view name, const char* otherwise) {
  const ingot_attribute* found = find_attribute(node, name);
  return found != nullptr && found->dtype == INGOT_TEXT ? static_cast<const char*>(found->data) : otherwise;
}

// `narrowed` keeps integers that became INT32.
PluginField field_of(const ingot_attribute& attribute, PluginFieldType declared,
                     std::deque<std::vector<int>>& narrowed) {
  using enum PluginFieldType;
  const auto field = [&](const void* data, PluginFieldType type) {
    return PluginField(attribute.name, data, type, static_cast<int>(attribute.count));
  };
  if (attribute.dtype == INGOT_TEXT) return field(attribute.data, kCHAR);
  const auto dtype = static_cast<DType>(attribute.dtype);
  if (dtype == DType::i64 && declared != kINT64) {
    const auto* wide = static_cast<const std::int64_t*>(attribute.data);
    return field(narrowed.emplace_back(wide, wide + attribute.count).data(), kINT32);
  }
  static const std::map<DType, PluginFieldType> types{
      {DType::f16, kFLOAT16}, {DType::f32, kFLOAT32}, {DType::f64, kFLOAT64}, {DType::i8, kINT8},
      {DType::i16, kINT16},   {DType::i32, kINT32},   {DType::i64, kINT64},   {DType::bf16, kBF16}};
  if (!types.contains(dtype))
    fail("attribute '{}' is {}, which no plugin field can be", attribute.name, name_of(dtype));
  return field(attribute.data, types.at(dtype));
}

IPluginCreatorInterface& creator_for(const std::string& name, const std::string& version, const std::string& space) {
  IPluginCreatorInterface* creator = Registry::get().find(name, version, space);
  if (creator == nullptr) fail("no creator of version '{}' of '{}' is registered", version, name);
  return *creator;
}

std::unique_ptr<Adapter> create_plugin(const ingot_node& node, const std::string& space) {
  if (const ingot_attribute* ticket = find_attribute(node, kTicketAttribute)) {
    const bool is_number = ticket->dtype == static_cast<int>(DType::i64) && ticket->count == 1;
    const std::size_t index = is_number ? *static_cast<const std::int64_t*>(ticket->data) : SIZE_MAX;
    const std::lock_guard lock(objects().mutex);
    const auto plugin = index < objects().by_ticket.size() ? objects().by_ticket[index].lock() : nullptr;
    if (plugin) return plugin->clone();
    fail("it was added to a network that no longer exists");
  }
  IPluginCreatorInterface& creator = creator_for(node.op, text_attribute(node, "plugin_version", "1"), space);
  std::vector<PluginField> fields;
  std::deque<std::vector<int>> narrowed;
  const PluginFieldCollection* declared = creator.getFieldNames();
  for (int i = 0; declared != nullptr && i < declared->nbFields; ++i) {
    const ingot_attribute* attribute = find_attribute(node, text_of(declared->fields[i].name));
    if (attribute != nullptr) fields.push_back(field_of(*attribute, declared->fields[i].type, narrowed));
  }
  const PluginFieldCollection given{static_cast<int>(fields.size()), fields.data()};
  return creator.makesVersion3()
             ? adapt(static_cast<IPluginCreatorV3One&>(creator).createPlugin(node.op, &given, TensorRTPhase::kBUILD))
             : adapt(static_cast<IPluginCreator&>(creator).createPlugin(node.op, &given));
}

ShapeInputs take_shape_inputs(ingot_node& node) {
  const ingot_attribute* list = find_attribute(node, kShapeInputsAttribute);
  if (list == nullptr || list->dtype != static_cast<int>(DType::i64)) return {};
  const auto* first = static_cast<const std::int64_t*>(list->data);
  ShapeInputs all;
  for (const std::int64_t position : std::set(first, first + list->count)) {
    Extents values(Dims::MAX_DIMS);
    const auto input = static_cast<int>(position - std::ssize(all));
    const int count = ingot_take_values(&node, input, values.data(), Dims::MAX_DIMS);
    if (count < 0) fail("shape input {} must have at most {} integers", position, int{Dims::MAX_DIMS});
    all.emplace_back(values.begin(), values.begin() + count);
  }
  return all;
}

int implements(void* /*user*/, const char* op) {
  const auto is_it = [&](const std::weak_ptr<Adapter>& ticket) {
    const auto plugin = ticket.lock();
    return plugin && plugin->name() == op;
  };
  const std::lock_guard lock(objects().mutex);
  const auto* creator = Registry::get().find(op, "", "");
  if (creator == &efficient_nms_creator()) return 0;  // It only carries fields to the importer's own rule.
  return creator != nullptr || objects().unregistered.contains(op) || std::ranges::any_of(objects().by_ticket, is_it);
}

const char* describe_node(void* /*user*/, ingot_node* node) {
  return failure_of([&] {
    std::string space = text_attribute(*node, "plugin_namespace", "");
    std::unique_ptr<Adapter> plugin = create_plugin(*node, space);
    if (plugin->output_count() != node->output_count) {
      fail("it has {} outputs, but the node has {}", plugin->output_count(), node->output_count);
    }
    plugin->describe(*node, take_shape_inputs(*node));
    if (wants_only_shapes) {
      // Nodes with equal state and operands may be taken for one.
      ingot_save_state(node, &++nodes_described, sizeof nodes_described);
      return;
    }
    if (find_attribute(*node, kTicketAttribute) != nullptr) space = plugin->space();
    const Bounds bounds = bounds_of(*node);
    const nlohmann::json saved{{"version", plugin->version()},
                               {"namespace", space},
                               {"bounds", bounds},
                               {"formats", plugin->formats},
                               {"plugin", plugin->configure(bounds)}};
    const std::vector<std::uint8_t> state = nlohmann::json::to_cbor(saved);
    ingot_save_state(node, state.data(), state.size());
    if (Registry::get().find(node->op, plugin->version(), space) != nullptr) return;
    const std::lock_guard lock(objects().mutex);
    objects().unregistered[node->op].try_emplace(state, std::move(plugin));
  });
}

std::unique_ptr<Adapter> restore_plugin(const std::string& op, const std::vector<std::uint8_t>& state,
                                        const nlohmann::json& saved) {
  if (const std::lock_guard lock(objects().mutex);
      objects().unregistered.contains(op) && objects().unregistered[op].contains(state)) {
    return objects().unregistered[op][state]->clone();
  }
  IPluginCreatorInterface& creator = creator_for(op, saved.at("version"), saved.at("namespace"));
  if (creator.makesVersion3() == saved.at("plugin").is_binary())
    fail("the engine was built with another generation of this plugin");
  return creator.makesVersion3() ? restore(static_cast<IPluginCreatorV3One&>(creator), saved.at("plugin"))
                                 : restore(static_cast<IPluginCreator&>(creator), saved.at("plugin"));
}

const char* open_instance(void* /*user*/, const char* op, const void* state, std::size_t size, int device,
                          void** instance) {
  return failure_of([&] {
    const auto* bytes = static_cast<const std::uint8_t*>(state);
    const nlohmann::json saved = nlohmann::json::from_cbor(bytes, bytes + size);
    Instance opened{std::make_unique<Resources>(device == INGOT_CPU ? Device::cpu() : Device::cuda(device)),
                    restore_plugin(op, {bytes, bytes + size}, saved)};
    opened.plugin->formats = saved.value("formats", std::vector<Format>());
    opened.plugin->attach(*opened.resources, saved.value("bounds", Bounds()), saved.at("plugin"));
    *instance = new Instance(std::move(opened));
  });
}

const char* prepare_instance(void* instance, const ingot_operands* operands, std::size_t* workspace_bytes) {
  return failure_of([&] { *workspace_bytes = static_cast<Instance*>(instance)->plugin->prepare(*operands); });
}

const char* run_instance(void* instance, const ingot_operands* operands, void* workspace, void* stream) {
  return failure_of([&] {
    auto& [resources, plugin, addresses] = *static_cast<Instance*>(instance);
    addresses.clear();
    for (int i = 0; i < operands->input_count; ++i) addresses.push_back(operands->inputs[i].data);
    for (int i = 0; i < operands->output_count; ++i) addresses.push_back(operands->outputs[i].data);
    plugin->run(addresses.data(), &addresses[operands->input_count], workspace, static_cast<cudaStream_t>(stream));
  });
}

void close_instance(void* instance) { delete static_cast<Instance*>(instance); }

}  // namespace

void connect_plugins() {
  const ingot_plugin table{sizeof table,  nullptr,          implements,   describe_node,
                           open_instance, prepare_instance, run_instance, close_instance};
  ingot_register_plugin(&table);
}

ModelInfo describe_model(const Onnx& onnx) {
  const bool before = std::exchange(wants_only_shapes, true);
  const std::shared_ptr<void> restoring(nullptr, [&](void*) { wants_only_shapes = before; });
  return model_info(onnx);
}

std::int64_t ticket_for(const std::shared_ptr<Adapter>& plugin) {
  const std::lock_guard lock(objects().mutex);
  objects().by_ticket.emplace_back(plugin);
  return std::ssize(objects().by_ticket) - 1;
}

}  // namespace ingot::nv
