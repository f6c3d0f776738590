#include "calibrate/quantised_graph.h"

#include "base/fail.h"
#include "calibrate/equalise.h"
#include "calibrate/graph_copy.h"
#include "calibrate/scores.h"
#include "calibrate/smooth.h"
#include "compile/compile.h"
#include "passes/quantise/codes.h"
#include "passes/quantise/quantised_layers.h"

namespace ingot {

CodesByName codes_of_ports(const Imported& imported, const QuantisationInfo& info) {
  constexpr float kFinestScale = 1e-12F;  // The samples may have left it all zeros.
  CodesByName codes;
  for (const auto& [name, own] : imported.coded_ports) {
    if (!own && !info.ranges.contains(name)) {
      fail(ErrorCode::invalid_argument,
           "'{}' holds floats, so as int8 it needs a scale. Give it a range, by calibration (ingotexec --int8 "
           "--calibData=DIR) or in the cache, or quantise it in the model with one scale. An engine that is only timed "
           "can do with --int8 --placeholderScales",
           name);
    }
    codes[name] =
        own ? *own
            : QuantisationInfo::Codes{std::max(static_cast<float>(info.ranges.at(name) / kStepsInRange), kFinestScale)};
  }
  return codes;
}

Graph with_coded_ports(const Graph& graph, const CodesByName& codes) {
  if (codes.empty()) return graph;
  Graph result;
  Builder builder(result);
  const auto input_for = [&](const std::string& name, const Type& type) {
    if (!codes.contains(name)) return builder.input(name, type);
    const auto [scale, zero] = codes.at(name);
    const Value steps = builder.cast(builder.input(name, {DType::i8, type.shape}), DType::f32);
    return builder.cast((zero == 0 ? steps : steps - zero) * scale, type.dtype);
  };

  const auto copies = copy_nodes(graph, builder, [&](int id, const std::vector<Value>& inputs) {
    const Node& node = graph.nodes[id];
    const auto* input = std::get_if<op::Input>(&node.op);
    return input != nullptr ? std::vector{input_for(graph.inputs[input->index].name, node.results[0])}
                            : builder.add(node.op, inputs, node.results);
  });
  for (const auto& [name, id] : graph.outputs) {
    Value value = copies[id.node][id.result];
    if (codes.contains(name)) {
      const passes::Quantised way{value, DType::i8, codes.at(name).scale,
                                  static_cast<double>(codes.at(name).zero_point)};
      value = way.applied_to(builder.cast(value, DType::f32));
    }
    builder.output(name, value);
  }
  return result;
}

Graph portable_graph(const Imported& imported, const Model& model) {
  const auto& [dtype, info, max_error] = model.quantising;
  if (info.layers.empty() && info.codes.empty())
    return make_portable(imported.graph, model.options.precision, model.options.fp32_nodes, false, {},
                         model.options.sparsity);
  const Imported even = with_rounded_scores(smoothed(equalised(imported, info.ranges), info), info);
  const std::map<int, float> ranges = ranges_of_layers(even, info);
  std::vector<std::string> float_layers;
  for (const QuantisationInfo::Layer& layer : info.layers) {
    if (!is_quantised(layer.dtype)) float_layers.push_back(layer.node);
  }
  std::ranges::sort(float_layers);
  return make_portable(with_coded_ports(quantise_activations(even.graph, dtype, ranges), info.codes),
                       model.options.precision, model.options.fp32_nodes, !ranges.empty() && dtype != DType::i4,
                       float_layers, model.options.sparsity);
}

}  // namespace ingot
