#include "calibrate/sensitivity.h"

#include "base/progress.h"
#include "calibrate/batches.h"
#include "calibrate/layers.h"
#include "calibrate/output_error.h"
#include "compile/compile.h"
#include "passes/quantise/quantised_layers.h"

namespace ingot {

std::map<int, double> sensitivities(const Imported& imported, const Quantising& quantising, Workshop& workshop) {
  const BuildOptions& options = workshop.options;
  constexpr std::int64_t kEnoughRows = 8;  // Each is run once for every layer.
  const std::map<int, float> ranges = ranges_of_layers(imported, quantising.info);
  const Graph graph = quantise_one_layer_at_a_time(imported.graph, quantising.dtype, ranges);
  const Run run = workshop.plain(make_portable(graph, Precision::as_model, {}, quantising.dtype != DType::i4));

  const Phase phase(options, "Ranking layers");
  std::map<int, OutputError> errors;
  std::int64_t rows = 0;
  for_each_batch(options.quantisation.value().samples, imported.graph, {}, [&](std::vector<Tensor> inputs) {
    if (rows >= kEnoughRows) return;
    rows += inputs[0].shape().empty() ? 1 : inputs[0].shape()[0];
    int& chosen = inputs.emplace_back(DType::i32, Extents{}).values<int>()[0];
    chosen = -1;
    std::vector<Tensor> expected;
    for (const Tensor& output : run(inputs))
      std::memcpy(expected.emplace_back(output.dtype(), output.shape()).data(), output.data(), output.bytes());
    for (const auto& [node, range] : ranges) {
      phase.report(0);
      chosen = node;
      errors[node].add(expected, run(inputs));
    }
  });
  phase.finish();
  std::map<int, double> worst;
  for (const auto& [node, error] : errors) worst[node] = error.worst();
  return worst;
}

}  // namespace ingot
