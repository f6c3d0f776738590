#include "calibrate/measure.h"

#include "base/system.h"
#include "calibrate/batches.h"
#include "calibrate/histogram.h"
#include "calibrate/probe.h"
#include "calibrate/quantised_graph.h"
#include "compile/progress.h"
#include "passes/quantised_layers.h"

namespace ingot {
namespace {

struct Watched {
  ValueId value;
  std::vector<std::string> names;
  bool is_needed = false;  ///< The others are measured so that the cache also serves for int8 inputs and outputs.
  bool is_output = false, is_finite = true;
  Histogram histogram;
};

std::vector<Watched> tensors_to_watch(const Imported& imported, std::span<const NamedLayer> layers) {
  std::vector<Watched> all;
  std::map<std::string, std::size_t> positions;
  const auto watch = [&](ValueId value, const std::vector<std::string>& names) -> Watched& {
    if (!positions.contains(names[0])) {
      for (const std::string& name : names) positions[name] = all.size();
      all.push_back({value, names});
    }
    return all[positions[names[0]]];
  };
  for (const NamedLayer& layer : layers) watch(layer.input, layer.tensors).is_needed = true;
  const Graph& graph = imported.graph;
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const auto& [name, value] : *ports) {
      if (!is_float(graph.type(value).dtype)) continue;
      Watched& port = watch(value, {name});
      port.is_needed |= imported.coded_ports.contains(name);
      port.is_output |= ports == &graph.outputs;
    }
  }
  return all;
}

Graph showing(Graph graph, std::span<const Watched> watched) {
  graph.outputs.clear();
  for (const Watched& each : watched) {
    graph.outputs.push_back({each.names[0], {static_cast<int>(graph.nodes.size())}});
    graph.nodes.push_back({op::Map{Fn::cast}, {each.value}, {{DType::f32, graph.type(each.value).shape}}});
  }
  return make_portable(graph, Precision::as_model);
}

double range_by(Calibration method, const Watched& watched, DType codes, double percentile) {
  // An output's largest values, such as the best class's score, are what its reader wants.
  if (method == Calibration::min_max || watched.is_output) return watched.histogram.largest();
  if (method == Calibration::percentile) return watched.histogram.percentile(percentile);
  return watched.histogram.least_divergent(codes == DType::u8 ? 256 : 128);
}

}  // namespace

Ranges measure_ranges(const Imported& imported, std::span<const NamedLayer> layers, Calibration method,
                      const BuildOptions& options) {
  const Quantisation& quantisation = options.quantisation.value();
  std::vector<Watched> watched = tensors_to_watch(imported, layers);
  if (watched.empty()) return {};
  const Timer timer;
  Probe probe(showing(imported.graph, watched), options);
  const Phase phase(options, "Calibrating");
  const std::int64_t count = for_each_batch(quantisation.samples, imported.graph, {}, [&](const auto& batch) {
    phase.report(0);
    const std::vector<Tensor> values = probe.run(batch);
    parallel_for(watched.size(),
                 [&](std::size_t i) { watched[i].is_finite &= watched[i].histogram.add(values[i].values<float>()); });
    for (const Watched& each : watched) {
      if (each.is_needed && !each.is_finite)
        fail(ErrorCode::invalid_argument, "a sample makes '{}' infinite or NaN: check its values", each.names[0]);
    }
  });

  const std::vector<DType> types = code_types(imported.graph, quantisation.dtype);
  std::vector<float> scales(watched.size());  // As a cache holds them, so that it gives the very same engine.
  parallel_for(watched.size(), [&](std::size_t i) {
    const double range = range_by(method, watched[i], types[watched[i].value.node], quantisation.percentile);
    scales[i] = static_cast<float>(range / kStepsInRange);
  });
  Ranges ranges;
  for (std::size_t i = 0; i < watched.size(); ++i) {
    if (!watched[i].is_finite) continue;
    for (const std::string& name : watched[i].names) ranges[name] = scales[i] * kStepsInRange;
  }
  phase.finish();
  log(Severity::info, "Calibrated {} tensors on {} samples in {:.1f} s.", watched.size(), count,
      timer.milliseconds() / 1000);
  return ranges;
}

}  // namespace ingot
