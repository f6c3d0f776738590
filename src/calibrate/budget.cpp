#include "calibrate/budget.h"

#include <ranges>

#include "base/progress.h"
#include "calibrate/batches.h"
#include "calibrate/equalise.h"
#include "calibrate/output_error.h"
#include "calibrate/quantised_graph.h"
#include "calibrate/scores.h"
#include "calibrate/sensitivity.h"
#include "calibrate/smooth.h"
#include "compile/compile.h"
#include "ir/node_names.h"
#include "ir/origins.h"

namespace ingot {
namespace {

/// Applies `change` to each element of a copy.
Tensor mapped(const Tensor& tensor, DType dtype, const auto& change) {
  const Tensor from = tensor.to(DType::f32), to(DType::f32, tensor.shape());
  std::ranges::transform(from.values<float>(), to.values<float>().begin(),
                         [&](float value) { return static_cast<float>(change(value)); });
  return to.to(dtype);
}

class Budget {
 public:
  Budget(const Imported& imported, Model model, Workshop& workshop)
      : imported_(imported),
        model_(std::move(model)),
        workshop_(workshop),
        layers_(named_layers(imported)),
        reference_(workshop.plain(make_portable(imported.graph, Precision::as_model))) {
    const Imported even = smoothed(equalised(imported, model_.quantising.info.ranges), model_.quantising.info);
    const std::map<int, double> errors = sensitivities(even, model_.quantising, workshop);
    const std::vector<NamedLayer> twins = named_layers(even);
    std::vector<QuantisationInfo::Layer>& reported = model_.quantising.info.layers;
    for (std::size_t i = 0; i < twins.size(); ++i) {
      if (!errors.contains(twins[i].node)) continue;
      reported[i].error = errors.at(twins[i].node);
      ranking_.push_back(i);
    }
    std::ranges::stable_sort(ranking_, std::greater(), [&](std::size_t i) { return reported[i].error; });

    const std::vector<std::string> float_nodes =
        matching_nodes(imported.graph, options_.quantisation.value().float_nodes);
    const auto has_range = [&](const std::string& name) { return model_.quantising.info.ranges.contains(name); };
    for (const auto& [id, name, operands] : score_products(imported.graph)) {
      const Node& node = imported.graph.nodes[id];
      if (std::ranges::all_of(operands, has_range) && !stands_for_any(node, float_nodes) &&
          !stands_for_any(node, model_.options.fp32_nodes))
        scores_.push_back({name, model_.quantising.dtype});
    }
  }

  std::size_t candidates() const { return ranking_.size(); }
  bool has_scores() const { return !scores_.empty(); }

  /// The error of an engine with so many of the most sensitive layers in floats, and perhaps attention in 8 bits.
  double try_with(std::size_t returned, int effort, bool rounds_scores = false) {
    Model model = model_;
    for (const std::size_t i : std::span(ranking_).first(returned)) {
      for (QuantisationInfo::Layer& layer : model.quantising.info.layers) {
        if (layer.node == layers_[i].name)
          layer.dtype = float_type(imported_.graph, layers_[i], model.options.precision);
      }
    }
    settle_types(imported_, model.quantising.dtype, model.quantising.info);
    if (rounds_scores) std::ranges::copy(scores_, std::back_inserter(model.quantising.info.layers));
    in_phase(options_, "Simplifying", [&] { model.graph = portable_graph(imported_, model); });
    const double error = error_of(workshop_.candidate(std::move(model), effort));
    log(Severity::info, "With {} of {} layers returned to floats{}, the error is {:.3g}.", returned, candidates(),
        rounds_scores ? " and attention's scores in 8 bits" : "", error);
    return error;
  }

 private:
  double error_of(const Run& engine) {
    const CodesByName& codes = model_.quantising.info.codes;
    const Phase phase(options_, "Measuring the error");
    OutputError error;
    const Profile profile = model_.options.profiles.empty() ? Profile{} : model_.options.profiles[0];
    for_each_batch(options_.quantisation.value().samples, imported_.graph, profile, [&](std::vector<Tensor> inputs) {
      phase.report(0);
      const std::vector<Tensor> expected = reference_(inputs);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!codes.contains(imported_.graph.inputs[i].name)) continue;
        const auto [scale, zero] = codes.at(imported_.graph.inputs[i].name);
        inputs[i] = mapped(inputs[i], DType::i8,
                           [&](double x) { return std::clamp(std::rint(x / scale) + zero, -128., 127.); });
      }
      std::vector<Tensor> actual = engine(inputs);
      for (std::size_t i = 0; i < actual.size(); ++i) {
        if (!codes.contains(imported_.graph.outputs[i].name)) continue;
        const auto [scale, zero] = codes.at(imported_.graph.outputs[i].name);
        actual[i] = mapped(actual[i], DType::f32, [&](double code) { return (code - zero) * scale; });
      }
      error.add(expected, actual);
    });
    phase.finish();
    return error.worst();
  }

  const Imported& imported_;
  Model model_;
  Workshop& workshop_;
  const BuildOptions& options_ = workshop_.options;
  std::vector<NamedLayer> layers_;  ///< In the order of QuantisationInfo::layers.
  std::vector<std::size_t> ranking_;
  std::vector<QuantisationInfo::Layer> scores_;
  Run reference_;
};

}  // namespace

double build_within_budget(const Imported& imported, Model model, Workshop& workshop) {
  const double limit = model.quantising.max_error.value();
  Budget budget(imported, std::move(model), workshop);

  // The search uses untuned engines. Tuned kernels round a little differently, so the last word is theirs.
  const auto is_too_few = [&](std::size_t returned) { return budget.try_with(returned, 0) > limit; };
  std::size_t returned = 0;
  if (budget.candidates() > 0 && is_too_few(0)) {
    const auto counts = std::views::iota(std::size_t{1}, budget.candidates());
    returned = 1 + (std::ranges::partition_point(counts, is_too_few) - counts.begin());
  }
  // Attention gains less than a layer does, so it takes only what is left of the budget.
  if (budget.has_scores() && budget.try_with(returned, 0, true) <= limit) {
    if (const double error = budget.try_with(returned, workshop.options.effort, true); error <= limit) return error;
  }
  for (;; ++returned) {
    const double error = budget.try_with(returned, workshop.options.effort);
    if (error <= limit) return error;
    if (returned < budget.candidates()) continue;
    fail(ErrorCode::invalid_argument,
         "even with no layer quantised the error is {:.3g}, which is over the limit of {}. Raise the limit, or use "
         "wider floats and no int8 inputs or outputs",
         error, limit);
  }
}

}  // namespace ingot
