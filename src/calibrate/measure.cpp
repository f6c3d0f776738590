#include "calibrate/measure.h"

#include "base/progress.h"
#include "base/system.h"
#include "calibrate/batches.h"
#include "calibrate/equalise.h"
#include "calibrate/histogram.h"
#include "calibrate/quantised_graph.h"
#include "calibrate/scores.h"
#include "calibrate/smooth.h"
#include "compile/compile.h"
#include "passes/quantise/quantised_layers.h"

namespace ingot {
namespace {

struct Watched {
  ValueId value;
  std::vector<std::string> names;
  bool is_needed = false;  ///< The others are measured so that the cache also serves for int8 inputs and outputs.
  bool is_output = false, is_finite = true;
  Histogram histogram;
  std::vector<float> channels;  ///< The largest magnitude in each, if it can be equalised or smoothed.
  bool has_channels_last = false;
  bool awaits_long_sample = false;  ///< Queries get no range without one.

  void add(const Tensor& tensor) {
    const std::span<const float> values = tensor.values<float>();
    is_finite &= histogram.add(values);
    awaits_long_sample = awaits_long_sample && tensor.shape()[tensor.shape().size() - 2] < kFewestTokensToScore;
    if (channels.empty() || values.empty()) return;
    if (has_channels_last) {
      for (std::size_t row = 0; row < values.size(); row += channels.size()) {
        for (std::size_t i = 0; i < channels.size(); ++i)
          channels[i] = std::max(channels[i], std::abs(values[row + i]));
      }
      return;
    }
    const std::size_t plane = values.size() / tensor.shape()[0] / channels.size();
    for (std::size_t i = 0; i * plane < values.size(); ++i) {
      float& largest = channels[i % channels.size()];
      largest = std::max(largest, largest_magnitude(values.subspan(i * plane, plane)));
    }
  }
};

std::vector<Watched> tensors_to_watch(const Imported& imported, std::span<const NamedLayer> layers, bool with_scores) {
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
  const std::set<ValueId> equalisable = equalisable_tensors(graph, layers);
  const std::set<ValueId> smoothable = smoothable_tensors(graph, layers);
  for (Watched& each : all) {
    const Shape& shape = graph.type(each.value).shape;
    each.has_channels_last = smoothable.contains(each.value);
    if (each.has_channels_last) each.channels.resize(shape.back().offset());
    if (equalisable.contains(each.value)) each.channels.resize(shape[1].constant().value_or(0));
  }
  for (const auto& [node, name, operands] : with_scores ? score_products(graph) : std::vector<ScoreProduct>()) {
    const ValueId queries = graph.nodes[node].inputs[0];
    const Shape& shape = graph.type(queries).shape;
    if (shape[shape.size() - 2].range().max < kFewestTokensToScore) continue;
    watch(queries, {operands[0]}).awaits_long_sample = true;
    watch(graph.nodes[node].inputs[1], {operands[1]});
  }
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

Ranges measure_ranges(const Imported& imported, std::span<const NamedLayer> layers, Workshop& workshop) {
  const BuildOptions& options = workshop.options;
  const Quantisation& quantisation = options.quantisation.value();
  std::vector<Watched> watched = tensors_to_watch(imported, layers, quantisation.max_error.has_value());
  if (watched.empty()) return {};
  const Timer timer;
  const Run run = workshop.plain(showing(imported.graph, watched));
  const Phase phase(options, "Calibrating");
  const std::int64_t count = for_each_batch(quantisation.samples, imported.graph, {}, [&](const auto& batch) {
    phase.report(0);
    const std::vector<Tensor> values = run(batch);
    parallel_for(watched.size(), [&](std::size_t i) { watched[i].add(values[i]); });
    for (const Watched& each : watched) {
      if (each.is_needed && !each.is_finite)
        fail(ErrorCode::invalid_argument, "a sample makes '{}' infinite or NaN: check its values", each.names[0]);
    }
  });

  const std::vector<DType> types = code_types(imported.graph, quantisation.dtype);
  std::vector<double> chosen(watched.size());
  parallel_for(watched.size(), [&](std::size_t i) {
    chosen[i] = range_by(quantisation.method, watched[i], types[watched[i].value.node], quantisation.percentile);
  });
  Ranges ranges;
  for (std::size_t i = 0; i < watched.size(); ++i) {
    if (!watched[i].is_finite || watched[i].awaits_long_sample) continue;
    for (const std::string& name : watched[i].names) ranges[name] = as_cached(chosen[i]);
    if (watched[i].has_channels_last) {
      note_outliers(watched[i].names[0], watched[i].channels, ranges);
      continue;
    }
    for (std::size_t channel = 0; const float largest : watched[i].channels)
      ranges[channel_name(watched[i].names[0], channel++)] = as_cached(largest);
  }
  phase.finish();
  log(Severity::info, "Calibrated {} tensors on {} samples in {:.1f} s.", watched.size(), count,
      timer.milliseconds() / 1000);
  return ranges;
}

}  // namespace ingot
