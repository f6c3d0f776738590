#include "plan/layer_info.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "plan/memory.h"
#include "plan/sparse_layers.h"
#include "plan/text.h"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;

class Inspector {
 public:
  Inspector(const Plan& plan, Device device, const Bindings& symbols, std::span<const TensorInfo> inputs,
            std::span<const TensorInfo> outputs)
      : plan_(plan), has_tf32_(device != Device::cpu()), symbols_(symbols), inputs_(inputs), outputs_(outputs) {}

  Json document() const {
    Json layers = Json::array(), bindings = Json::array();
    const std::vector<double> live = live_bytes();
    for (const Step& step : plan_.steps) layers.push_back(layer(step, live[layers.size()]));
    for (const auto ports : {inputs_, outputs_}) {
      for (const TensorInfo& port : ports) bindings.push_back(port.name);
    }
    return {{"Layers", layers}, {"Bindings", bindings}};
  }

 private:
  // -1 where it depends on the data.
  Extents extents(const Shape& shape) const {
    Extents sizes;
    for (const Expr& extent : shape) sizes.push_back(extent.substitute(symbols_).constant().value_or(-1));
    return sizes;
  }

  std::vector<double> live_bytes() const {
    std::vector<double> changes(plan_.steps.size() + 1);
    const std::vector<Lifetime> lifetimes = lifetimes_of(plan_);
    for (std::size_t i = 0; i < lifetimes.size(); ++i) {
      const Buffer& buffer = plan_.buffers[i];
      if (buffer.kind != Buffer::Kind::scratch || lifetimes[i].last < 0) continue;
      auto bytes = static_cast<double>(size_of(buffer.type.dtype));
      for (const std::int64_t size : extents(buffer.type.shape))
        bytes *= static_cast<double>(std::max<std::int64_t>(size, 0));
      changes[lifetimes[i].first] += bytes;
      changes[lifetimes[i].last + 1] -= bytes;
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    return changes;
  }

  // Weights are left out. `operands` is empty for a host step.
  Json tensors(const std::vector<int>& buffers, std::span<const Operand> operands) const {
    Json list = Json::array();
    for (std::size_t slot = 0; slot < buffers.size(); ++slot) {
      const auto& [kind, index, type] = plan_.buffers[buffers[slot]];
      if (kind == Buffer::Kind::constant || kind == Buffer::Kind::draws) continue;
      const std::string name = kind == Buffer::Kind::scratch ? fmt::format("t{}", buffers[slot])
                               : kind == Buffer::Kind::input ? inputs_[index].name
                                                             : outputs_[index].name;
      list.push_back({{"Name", name},
                      {"Location", "Device"},
                      {"Dimensions", extents(operands.empty() ? type.shape : operands[slot].shape)},
                      {"Format/Datatype", name_of(type.dtype)}});
    }
    return list;
  }

  Json layer(const Step& step, double live) const {
    static const Routine& none = *new Routine{.tactic = {"host"}};
    const Routine& routine = step.host_op ? none : plan_.routines[step.routine];
    const Task& first = routine.task.main();
    const DType stored = step.outputs.empty() ? DType::i64 : plan_.buffers[step.outputs[0]].type.dtype;
    std::string metadata;
    for (const std::string& origin : step.origins) metadata += fmt::format("[ONNX Layer: {}]", origin);
    return {{"Name", name_of(plan_, step)},
            {"LayerType", kind_of(plan_, step)},
            {"Inputs", tensors(step.inputs, routine.task.inputs)},
            {"Outputs", tensors(step.outputs, routine.task.outputs)},
            {"ParameterType", kind_of(plan_, step)},
            {"TacticName", routine.tactic.kernel},
            {"TacticValue", text(routine.tactic)},
            {"HasSparseWeights", has_sparse_weights(routine.task) ? 1 : 0},
            {"StreamId", 0},
            {"Metadata", metadata},
            {"Origin", step.origins},
            {"Precision", first.tf32 && has_tf32_ ? "tf32" : name_of(first.anchor ? first.operand_type : stored)},
            {"LiveBytes", static_cast<std::int64_t>(std::min(live, 0x1p62))}};
  }

  const Plan& plan_;
  bool has_tf32_;
  const Bindings& symbols_;
  std::span<const TensorInfo> inputs_, outputs_;
};

Json json_of(const QuantisationInfo& info) {
  const auto measured = [](std::optional<double> error) { return error ? Json(*error) : Json(); };
  Json layers = Json::array(), codes = Json::object();
  for (const auto& [node, dtype, error] : info.layers)
    layers.push_back({{"Node", node}, {"Precision", name_of(dtype)}, {"Error", measured(error)}});
  for (const auto& [name, each] : info.codes) codes[name] = {{"Scale", each.scale}, {"ZeroPoint", each.zero_point}};
  return {{"Placeholders", info.has_placeholders},
          {"Error", measured(info.error)},
          {"Layers", layers},
          {"Bindings", codes}};
}

}  // namespace

std::string layer_info(const Plan& plan, Device device, const Bindings& symbols, std::span<const TensorInfo> inputs,
                       std::span<const TensorInfo> outputs, const QuantisationInfo& quantisation) {
  Json document = Inspector(plan, device, symbols, inputs, outputs).document();
  if (!quantisation.layers.empty() || !quantisation.codes.empty()) document["Quantisation"] = json_of(quantisation);
  return document.dump(1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ingot
