#include "plugin/adapter.h"

namespace ingot::nv {
namespace {

std::size_t bytes_of(const PluginField& field) {
  // By PluginFieldType.
  constexpr std::array<std::size_t, 14> kBits{16, 32, 64, 8, 16, 32, 8, 8 * sizeof(Dims), 8, 16, 64, 8, 4, 4};
  return field.data == nullptr ? 0 : (kBits.at(static_cast<std::size_t>(field.type)) * field.length + 7) / 8;
}

class Version3 final : public Adapter {
 public:
  /// A plugin may keep pointers into `saved`, from which it was made.
  explicit Version3(IPluginV3* owned, std::shared_ptr<const nlohmann::json> saved = nullptr)
      : saved_(std::move(saved)), plugin_(owned) {
    if (owned == nullptr) fail("the plugin could not be made");
  }

  IPluginV3& plugin() const { return *plugin_; }
  std::string name() const override { return text_of(core().getPluginName()); }
  std::string version() const override { return text_of(core().getPluginVersion()); }
  std::string space() const override {
    return core().getPluginNamespace() != nullptr ? core().getPluginNamespace() : "";
  }
  int output_count() const override { return build().getNbOutputs(); }
  std::unique_ptr<Adapter> clone() const override { return std::make_unique<Version3>(plugin_->clone(), saved_); }

  void describe(ingot_node& node) override {
    inputs_ = node.input_count;
    outputs_ = node.output_count;
    refuse_aliases();
    compute_shapes(node, [&](const DimsExprs* inputs, DimsExprs* outputs, IExprBuilder& builder) {
      check_status(build().getOutputShapes(inputs, inputs_, nullptr, 0, outputs, outputs_, builder), "getOutputShapes");
    });
    agree_on_types(node, [&] { return accepts(node); });
  }

  nlohmann::json configure(const Bounds& bounds) override {
    const std::vector<DynamicPluginTensorDesc> ranges = with_ranges(tensors_, bounds);
    check_status(build().configurePlugin(ranges.data(), inputs_, &ranges[inputs_], outputs_), "configurePlugin");
    std::vector<int> tactics(std::max(build().getNbTactics(), 0));
    if (!tactics.empty())
      check_status(build().getValidTactics(tactics.data(), static_cast<int>(tactics.size())), "getValidTactics");

    nlohmann::json saved{{"tactic", tactics.empty() ? 0 : tactics[0]}, {"fields", nlohmann::json::array()}};
    if (is_bounded(bounds))
      saved["workspace"] = build().getWorkspaceSize(ranges.data(), inputs_, &ranges[inputs_], outputs_);
    const PluginFieldCollection* fields = runtime().getFieldsToSerialize();
    for (int i = 0; fields != nullptr && i < fields->nbFields; ++i) {
      const PluginField& field = fields->fields[i];
      const auto* bytes = static_cast<const std::uint8_t*>(field.data);
      saved["fields"].push_back({text_of(field.name), field.type, field.length,
                                 nlohmann::json::binary(std::vector(bytes, bytes + bytes_of(field)))});
    }
    return saved;
  }

  void attach(IPluginResourceContext& resources, const Bounds& /*bounds*/, const nlohmann::json& saved) override {
    IPluginV3* attached = runtime().attachToContext(&resources);
    if (attached == nullptr) fail("attachToContext returned null");
    if (attached != plugin_.get()) unattached_ = std::exchange(plugin_, std::unique_ptr<IPluginV3>(attached));
    check_status(runtime().setTactic(saved.at("tactic")), "setTactic");
    if (saved.contains("workspace")) workspace_ = saved.at("workspace").get<std::size_t>();
  }

  std::size_t prepare(const ingot_operands& operands) override {
    inputs_ = operands.input_count;
    outputs_ = operands.output_count;
    tensors_ = descriptors(operands);
    check_status(runtime().onShapeChange(tensors_.data(), inputs_, &tensors_[inputs_], outputs_), "onShapeChange");
    return workspace_ ? *workspace_ : workspace_for_these_shapes();
  }

  void run(void* const* inputs, void* const* outputs, void* workspace, cudaStream_t stream) override {
    check_status(runtime().enqueue(tensors_.data(), &tensors_[inputs_], inputs, outputs, workspace, stream), "enqueue");
  }

 private:
  template <class Capability>
  Capability& capability(PluginCapabilityType type, const char* name) const {
    IPluginCapability* found = plugin_->getCapabilityInterface(type);
    if (found == nullptr) fail("getCapabilityInterface gave nothing for {}", name);
    return static_cast<Capability&>(*found);
  }
  IPluginV3OneCore& core() const { return capability<IPluginV3OneCore>(PluginCapabilityType::kCORE, "kCORE"); }
  IPluginV3OneBuild& build() const { return capability<IPluginV3OneBuild>(PluginCapabilityType::kBUILD, "kBUILD"); }
  IPluginV3OneRuntime& runtime() const {
    return capability<IPluginV3OneRuntime>(PluginCapabilityType::kRUNTIME, "kRUNTIME");
  }

  void refuse_aliases() const {
    for (int i = 0; i < outputs_ && build().getInterfaceInfo().major >= 2; ++i) {
      if (static_cast<IPluginV3OneBuildV2&>(build()).getAliasedInput(i) >= 0)
        fail("an output cannot share an input's memory");
    }
  }

  bool accepts(ingot_node& node) {
    std::vector<DataType> types(outputs_);
    if (build().getOutputDataTypes(types.data(), outputs_, input_types(node).data(), inputs_) != 0) return false;
    for (int i = 0; i < outputs_; ++i) node.outputs[i].dtype = static_cast<int>(dtype_of(types[i]));
    tensors_ = descriptors(operands_of(node));
    const std::vector<DynamicPluginTensorDesc> ranges = with_ranges(tensors_, bounds_of(node));
    for (int position = 0; position < inputs_ + outputs_; ++position) {
      if (!build().supportsFormatCombination(position, ranges.data(), inputs_, outputs_)) return false;
    }
    return true;
  }

  std::size_t workspace_for_these_shapes() const {
    if (plugin_->getCapabilityInterface(PluginCapabilityType::kBUILD) == nullptr)
      fail("its workspace is not known. Build the engine with a profile for every dynamic input");
    const std::vector<DynamicPluginTensorDesc> ranges = with_ranges(tensors_, {});
    return build().getWorkspaceSize(ranges.data(), inputs_, &ranges[inputs_], outputs_);
  }

  std::shared_ptr<const nlohmann::json> saved_;
  std::unique_ptr<IPluginV3> unattached_, plugin_;
  int inputs_ = 0, outputs_ = 0;
  std::vector<PluginTensorDesc> tensors_;
  std::optional<std::size_t> workspace_;  // For the largest shapes, if the build knew them.
};

}  // namespace

std::unique_ptr<Adapter> adapt(IPluginV3* plugin) { return std::make_unique<Version3>(plugin); }

std::unique_ptr<Adapter> restore(IPluginCreatorV3One& creator, const nlohmann::json& saved) {
  const auto kept = std::make_shared<const nlohmann::json>(saved);
  std::vector<PluginField> fields;
  for (const nlohmann::json& field : kept->at("fields")) {
    fields.emplace_back(field.at(0).get_ref<const std::string&>().c_str(), field.at(3).get_binary().data(), field.at(1),
                        field.at(2));
  }
  const PluginFieldCollection collection{static_cast<int>(fields.size()), fields.data()};
  return std::make_unique<Version3>(creator.createPlugin(creator.getPluginName(), &collection, TensorRTPhase::kRUNTIME),
                                    kept);
}

IPluginV3& plugin_v3(Adapter& adapter) { return static_cast<Version3&>(adapter).plugin(); }

}  // namespace ingot::nv
