#include <algorithm>

#include "plugin/adapter.h"

namespace ingot::nv {
namespace {

class Version2 final : public Adapter {
 public:
  explicit Version2(IPluginV2* owned) : plugin(*owned), generation_(plugin.generation()) {}
  Version2(const Version2&) = delete;
  Version2& operator=(const Version2&) = delete;
  ~Version2() override {
    if (is_attached_ && generation_ != PluginVersion::kV2) as<IPluginV2Ext>().detachFromContext();
    if (is_attached_) plugin.terminate();
    plugin.destroy();
  }

  std::string name() const override { return text_of(plugin.getPluginType()); }
  std::string version() const override { return text_of(plugin.getPluginVersion()); }
  std::string space() const override {
    return plugin.getPluginNamespace() != nullptr ? plugin.getPluginNamespace() : "";
  }
  int output_count() const override { return plugin.getNbOutputs(); }
  std::unique_ptr<Adapter> clone() const override { return adapt(plugin.clone()); }

  void describe(ingot_node& node, const ShapeInputs& shape_inputs) override {
    if (!shape_inputs.empty()) fail("only an IPluginV3 can have shape inputs");
    inputs_ = node.input_count;
    outputs_ = node.output_count;
    is_dynamic() ? shape_by_expressions(node) : shape_by_numbers(node);
    negotiate(node, [&] { return retype(node); }, [&](int position) { return supports(position); });
  }

  nlohmann::json configure(const Bounds& bounds) override {
    bounds_ = bounds;
    configure_plugin();
    std::vector<std::uint8_t> bytes(plugin.getSerializationSize());
    plugin.serialize(bytes.data());
    return nlohmann::json::binary(std::move(bytes));
  }

  void attach(Resources& resources, const Bounds& bounds, const nlohmann::json& /*saved*/) override {
    bounds_ = bounds;
    check_status(plugin.initialize(), "initialize");
    if (generation_ != PluginVersion::kV2)
      as<IPluginV2Ext>().attachToContext(nullptr, nullptr, resources.getGpuAllocator());
    is_attached_ = true;
  }

  std::size_t prepare(const ingot_operands& operands) override {
    inputs_ = operands.input_count;
    outputs_ = operands.output_count;
    if (!is_dynamic()) {
      batch_ = static_cast<int>(operands.outputs[0].shape[0]);
      return plugin.getWorkspaceSize(bounds_.empty() || !is_bounded(bounds_) ? batch_ : max_batch());
    }
    tensors_ = running_descriptors(operands);
    configure_plugin();
    return as<IPluginV2DynamicExt>().getWorkspaceSize(tensors_.data(), inputs_, &tensors_[inputs_], outputs_);
  }

  void run(void* const* inputs, void* const* outputs, void* workspace, cudaStream_t stream) override {
    check_status(is_dynamic() ? as<IPluginV2DynamicExt>().enqueue(tensors_.data(), &tensors_[inputs_], inputs, outputs,
                                                                  workspace, stream)
                              : plugin.enqueue(batch_, inputs, outputs, workspace, stream),
                 "enqueue");
  }

  IPluginV2& plugin;

 private:
  template <class Generation>
  Generation& as() const {
    return static_cast<Generation&>(plugin);
  }
  bool is_dynamic() const { return generation_ == PluginVersion::kV2_DYNAMICEXT; }
  int max_batch() const { return static_cast<int>(std::max<std::int64_t>(bounds_.at(0).at(0)[2], 1)); }

  void shape_by_expressions(ingot_node& node) const {
    compute_shapes(node, {}, [&](const DimsExprs* inputs, DimsExprs* outputs, IExprBuilder& builder) {
      for (int i = 0; i < outputs_; ++i)
        outputs[i] = as<IPluginV2DynamicExt>().getOutputDimensions(i, inputs, inputs_, builder);
    });
  }

  void shape_by_numbers(ingot_node& node) {
    if (inputs_ == 0 || node.inputs[0].rank == 0) fail("its first input must have a batch dimension");
    std::vector<Dims> inputs;
    for (const PluginTensorDesc& input : descriptors({inputs_, 0, node.inputs}, true)) {
      if (std::ranges::count(input.dims.d, -1) > 0)
        fail("only its batch can be dynamic. Derive it from IPluginV2DynamicExt");
      inputs.push_back(input.dims);
    }
    for (int i = 0; i < outputs_; ++i) {
      const Extents shape = extents_of(plugin.getOutputDimensions(i, inputs.data(), inputs_));
      node.outputs[i] = {0, static_cast<int>(shape.size() + 1), {node.inputs[0].shape[0]}};
      std::ranges::copy(shape, node.outputs[i].shape + 1);
    }
  }

  std::span<PluginTensorDesc> retype(ingot_node& node) {
    const std::vector<DataType> types = input_types(node);
    for (int i = 0; i < outputs_; ++i) {
      const bool chooses = generation_ != PluginVersion::kV2;
      node.outputs[i].dtype = static_cast<int>(
          dtype_of(chooses ? as<IPluginV2Ext>().getOutputDataType(i, types.data(), inputs_) : types[0]));
    }
    tensors_ = descriptors(operands_of(node), !is_dynamic());
    return tensors_;
  }

  bool supports(int position) const {
    const PluginTensorDesc* all = tensors_.data();
    if (generation_ < PluginVersion::kV2_IOEXT)  // These have one format for all their operands.
      return all[position].format == all->format && plugin.supportsFormat(all->type, all->format);
    return is_dynamic() ? as<IPluginV2DynamicExt>().supportsFormatCombination(position, all, inputs_, outputs_)
                        : as<IPluginV2IOExt>().supportsFormatCombination(position, all, inputs_, outputs_);
  }

  void configure_plugin() {
    if (is_dynamic()) {
      const std::vector<DynamicPluginTensorDesc> ranges = with_ranges(tensors_, bounds_);
      return as<IPluginV2DynamicExt>().configurePlugin(ranges.data(), inputs_, &ranges[inputs_], outputs_);
    }
    if (generation_ == PluginVersion::kV2_IOEXT) {
      return as<IPluginV2IOExt>().configurePlugin(tensors_.data(), inputs_, &tensors_[inputs_], outputs_);
    }
    std::vector<Dims> dims;
    std::vector<DataType> types;
    for (const PluginTensorDesc& tensor : tensors_) {
      dims.push_back(tensor.dims);
      types.push_back(tensor.type);
    }
    if (generation_ == PluginVersion::kV2) {
      return plugin.configureWithFormat(dims.data(), inputs_, &dims[inputs_], outputs_, types[0], tensors_[0].format,
                                        max_batch());
    }
    const auto no_broadcasts = std::make_unique<bool[]>(dims.size());
    as<IPluginV2Ext>().configurePlugin(dims.data(), inputs_, &dims[inputs_], outputs_, types.data(), &types[inputs_],
                                       no_broadcasts.get(), no_broadcasts.get(), tensors_[0].format, max_batch());
  }

  PluginVersion generation_;
  int inputs_ = 0, outputs_ = 0, batch_ = 1;
  std::vector<PluginTensorDesc> tensors_;
  Bounds bounds_;
  bool is_attached_ = false;
};

}  // namespace

std::unique_ptr<Adapter> adapt(IPluginV2* plugin) {
  if (plugin == nullptr) fail("the plugin could not be made");
  return std::make_unique<Version2>(plugin);
}

std::unique_ptr<Adapter> restore(IPluginCreator& creator, const nlohmann::json& saved) {
  const std::vector<std::uint8_t>& bytes = saved.get_binary();
  return adapt(creator.deserializePlugin(creator.getPluginName(), bytes.data(), bytes.size()));
}

IPluginV2& plugin_v2(Adapter& adapter) { return static_cast<Version2&>(adapter).plugin; }

}  // namespace ingot::nv
