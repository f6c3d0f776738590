#include <chrono>
#include <cstring>

#include "common/caller.h"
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

  void describe(ingot_node& node, const ShapeInputs& shape_inputs) override {
    inputs_ = node.input_count;
    outputs_ = node.output_count;
    compute_shapes(node, shape_inputs, [&](const DimsExprs* inputs, DimsExprs* outputs, IExprBuilder& builder) {
      const auto count = static_cast<int>(shape_inputs.size());
      check_status(build().getOutputShapes(inputs, inputs_, inputs + inputs_, count, outputs, outputs_, builder),
                   "getOutputShapes");
    });
    const Bounds bounds = bounds_of(node);
    const auto supports = [&](int position) {
      return build().supportsFormatCombination(position, with_ranges(tensors_, bounds).data(), inputs_, outputs_);
    };
    negotiate(node, [&] { return retype(node); }, supports);
  }

  nlohmann::json configure(const Bounds& bounds) override {
    const std::vector<DynamicPluginTensorDesc> ranges = with_ranges(tensors_, bounds);
    check_status(build().configurePlugin(ranges.data(), inputs_, &ranges[inputs_], outputs_), "configurePlugin");
    nlohmann::json saved{{"tactic", best_tactic(ranges)}, {"aliases", aliases()}, {"fields", nlohmann::json::array()}};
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

  void attach(Resources& resources, const Bounds& /*bounds*/, const nlohmann::json& saved) override {
    IPluginV3* attached = runtime().attachToContext(&resources);
    if (attached == nullptr) fail("attachToContext returned null");
    if (attached != plugin_.get()) unattached_ = std::exchange(plugin_, std::unique_ptr<IPluginV3>(attached));
    check_status(runtime().setTactic(saved.at("tactic")), "setTactic");
    device_ = resources.device;
    aliases_ = saved.value("aliases", Aliases());
    if (saved.contains("workspace")) workspace_ = saved.at("workspace").get<std::size_t>();
  }

  std::size_t prepare(const ingot_operands& operands) override {
    inputs_ = operands.input_count;
    outputs_ = operands.output_count;
    tensors_ = running_descriptors(operands);
    output_bytes_.clear();
    for (const ingot_tensor& output : std::span(operands.outputs, outputs_)) {
      const auto size = static_cast<std::int64_t>(size_of(static_cast<DType>(output.dtype)));
      output_bytes_.push_back(count_of({output.shape, output.shape + output.rank}) * size);
    }
    check_status(runtime().onShapeChange(tensors_.data(), inputs_, &tensors_[inputs_], outputs_), "onShapeChange");
    return workspace_ ? *workspace_ : workspace_for_these_shapes();
  }

  void run(void* const* inputs, void* const* outputs, void* workspace, cudaStream_t stream) override {
    sources_.assign(inputs, inputs + inputs_);
    // Others may read the input later, so the plugin changes a copy of it, in the output.
    for (const auto& [output, input] : aliases_) {
      const auto memory = [&](void* at) { return Tensor::borrow(at, DType::u8, {output_bytes_.at(output)}, device_); };
      memory(outputs[output]).copy_from(memory(sources_.at(input)), Stream::borrow(device_, stream));
      sources_[input] = outputs[output];
    }
    check_status(runtime().enqueue(tensors_.data(), &tensors_[inputs_], sources_.data(), outputs, workspace, stream),
                 "enqueue");
  }

 private:
  using Aliases = std::map<int, int>;  // The input of each output that has one.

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

  std::span<PluginTensorDesc> retype(ingot_node& node) {
    std::vector<DataType> types(outputs_);
    if (build().getOutputDataTypes(types.data(), outputs_, input_types(node).data(), inputs_) != 0) return {};
    for (int i = 0; i < outputs_; ++i) node.outputs[i].dtype = static_cast<int>(dtype_of(types[i]));
    return tensors_ = descriptors(operands_of(node));
  }

  Aliases aliases() const {
    Aliases found;
    for (int output = 0; output < outputs_ && build().getInterfaceInfo().major >= 2; ++output) {
      const int input = static_cast<IPluginV3OneBuildV2&>(build()).getAliasedInput(output);
      if (input < 0) continue;
      const PluginTensorDesc &result = tensors_[inputs_ + output], &source = tensors_[std::min(input, inputs_)];
      if (input >= inputs_ || source.type != result.type || extents_of(source.dims) != extents_of(result.dims))
        fail("output {} can share the memory only of an input of its own type and shape", output);
      found[output] = input;
    }
    return found;
  }

  int best_tactic(const std::vector<DynamicPluginTensorDesc>& ranges) const {
    std::vector<int> tactics(std::max(build().getNbTactics(), 0));
    if (tactics.empty()) return 0;
    check_status(build().getValidTactics(tactics.data(), static_cast<int>(tactics.size())), "getValidTactics");
    if (tactics.size() == 1) return tactics[0];
    std::multimap<double, int> by_time;
    for (const int tactic : tactics) {
      if (const auto time = time_of(tactic, ranges)) by_time.emplace(*time, tactic);
    }
    if (by_time.empty()) fail("every one of its tactics failed");
    return by_time.begin()->second;
  }

  /// At the opt shapes, on zeros. None if it fails.
  std::optional<double> time_of(int tactic, const std::vector<DynamicPluginTensorDesc>& ranges) const try {
    constexpr int kRuns = 5;
    Resources resources(callers_device());
    std::vector<ingot_tensor> tensors;
    std::vector<Tensor> memory;
    std::vector<void*> addresses;
    for (const DynamicPluginTensorDesc& range : ranges) {
      const Format format = formats.empty() ? Format() : formats[tensors.size()];
      const Tensor zeros(dtype_of(range.desc.type), format.stored(extents_of(range.opt)));
      std::memset(zeros.data(), 0, zeros.bytes());
      addresses.push_back(memory.emplace_back(zeros.to(resources.device)).data());
      tensors.push_back({static_cast<int>(zeros.dtype()), static_cast<int>(zeros.shape().size())});
      std::ranges::copy(zeros.shape(), tensors.back().shape);
    }
    Version3 trial(plugin_->clone(), saved_);
    trial.formats = formats;
    const std::size_t bytes = build().getWorkspaceSize(ranges.data(), inputs_, &ranges[inputs_], outputs_);
    trial.attach(resources, {}, {{"tactic", tactic}, {"aliases", aliases()}, {"workspace", bytes}});
    trial.prepare({inputs_, outputs_, tensors.data(), &tensors[inputs_]});
    const Tensor workspace(DType::u8, {static_cast<std::int64_t>(bytes)}, resources.device);
    const Stream stream(resources.device);
    std::chrono::duration<double> best = std::chrono::hours(1);
    for (int i = 0; i < kRuns; ++i) {
      const auto start = std::chrono::steady_clock::now();
      trial.run(addresses.data(), &addresses[inputs_], workspace.data(), static_cast<cudaStream_t>(stream.handle()));
      stream.synchronize();
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    return best.count();
  } catch (const std::exception& error) {
    report(Level::kVERBOSE, fmt::format("Tactic {} of {} is left out: {}", tactic, name(), error.what()));
    return std::nullopt;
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
  Device device_;
  Aliases aliases_;
  std::vector<std::int64_t> output_bytes_;
  std::vector<void*> sources_;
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
