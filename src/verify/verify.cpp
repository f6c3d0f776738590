#include "verify/verify.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/discrepancy.h"
#include "base/memory.h"
#include "compile/compile.h"
#include "ingot/error.h"
#include "plugin/registry.h"
#include "runtime/modules.h"
#include "runtime/runner.h"
#include "tune/tuner.h"
#include "verify/culprit.h"

namespace ingot {
namespace {

// The CPU shares no kernel with a GPU, but a bundle may lack it.
Device reference_device(Device engines) {
  try {
    executor_for(Device::cpu());
    return Device::cpu();
  } catch (const Error&) {
    return engines;
  }
}

std::vector<Tensor> run_plainly(const Graph& graph, std::span<const Tensor> inputs, Device device,
                                Trace* trace = nullptr) {
  Profile shapes;
  std::vector<std::string> names;
  for (const Port& input : graph.inputs) {
    const Extents& shape = inputs[names.size()].shape();
    shapes[names.emplace_back(input.name)] = {shape, shape, shape};
  }
  const SymbolProfile profile = symbol_profile(graph, shapes);
  const BuildOptions options{.device = device, .tf32 = false, .effort = 0};
  const Backend& backend = backend_for(device.kind);
  Executor& executor = executor_for(device);
  Plan plan = make_plan(graph, profile, options, backend, executor.target());
  tune(plan, profile.typical, options, backend, executor.target(), nullptr);
  const std::unique_ptr<const Program> program = Program::load(plan, executor, names, {});
  return Runner(*program, device, 0).run(inputs, trace);
}

bool rounds_to_codes(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    const auto* map = std::get_if<op::Map>(&node.op);
    return map != nullptr && map->fn == Fn::saturate;
  });
}

/// Whether the build quantised layers that `original` has in floats.
bool is_quantised_from(const Graph& original, const Model& model) {
  const auto multiplies_codes = [&](const Node& node) {
    return is_heavy(node.op) && is_quantised(original.type(node.inputs[1]).dtype);
  };
  return std::ranges::any_of(model.quantising.info.layers, is_quantised, &QuantisationInfo::Layer::dtype) &&
         std::ranges::none_of(original.nodes, multiplies_codes);
}

// The slightest difference tips some values into the next code, and each layer then tips more.
constexpr double kSameCodesTolerance = 0.1;

double tolerance_of(const Model& model, const Graph& original, Device device) {
  if (is_quantised_from(original, model)) {
    // A budget holds over all the samples together, and some inputs are worse than others.
    return model.quantising.max_error ? 2 * *model.quantising.max_error : 0.25;
  }
  if (rounds_to_codes(original)) return kSameCodesTolerance;
  const auto uses = [&](Precision precision, DType dtype) {
    return model.options.precision == precision || std::ranges::any_of(original.nodes, [&](const Node& node) {
             return std::ranges::count(node.results, dtype, &Type::dtype) > 0;
           });
  };
  if (uses(Precision::bf16, DType::bf16)) return 1e-1;
  if (uses(Precision::fp16, DType::f16)) return 3e-2;
  return model.options.tf32 && device.kind == Device::Kind::cuda ? 1e-2 : 1e-3;
}

double error_between(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) return std::numeric_limits<double>::infinity();
  Discrepancy discrepancy;
  for (std::int64_t i = 0, count = expected.count(); i < count; ++i) {
    discrepancy.add(real_at(expected.data(), expected.dtype(), i), real_at(actual.data(), actual.dtype(), i));
  }
  return discrepancy.error();
}

// The largest error, and the output that has it.
std::pair<double, std::size_t> worst_of(std::span<const Tensor> expected, std::span<const Tensor> actual) {
  std::pair<double, std::size_t> worst{0, 0};
  for (std::size_t i = 0; i < expected.size(); ++i) worst = std::max(worst, {error_between(expected[i], actual[i]), i});
  return worst;
}

std::string describe_error(const std::string& name, const Tensor& expected, const Tensor& actual, double error) {
  if (expected.shape() != actual.shape()) {
    return fmt::format("Output '{}' has shape {}, where the model gives {}", name, extents_text(actual.shape()),
                       extents_text(expected.shape()));
  }
  if (std::isinf(error))
    return fmt::format("Output '{}' has infinities, NaNs or other values that the model's has not", name);
  return fmt::format("Output '{}' has a relative error of {:.2g}", name, error);
}

std::string blame_quantisation(const QuantisationInfo& info) {
  return fmt::format("The kernels agree with the quantised graph, so it is quantisation that loses this. {}",
                     info.has_placeholders
                         ? "Its scales are placeholders: calibrate them (ingotexec --calibData=DIR)."
                         : "Verify on real inputs (ingotexec --loadInputs), calibrate on samples like them, or set a "
                           "limit on the error (--maxError).");
}

}  // namespace

Verification verify_program(const Program& program, Device device, const Model& model, const Graph& original,
                            std::span<const Tensor> inputs) {
  const Device reference = plugin_ops(original).empty() ? reference_device(device) : device;
  const double tolerance = tolerance_of(model, original, device);
  const std::vector<Tensor> expected = run_plainly(original, inputs, reference);
  Runner runner(program, device, 0);
  runner.run(inputs);  // The second run is the one that goes through a captured graph.
  runner.seed(0);
  const std::vector<Tensor> actual = runner.run(inputs);
  runner.seed(0);

  const auto [error, output] = worst_of(expected, actual);
  Verification result{.passed = error <= tolerance, .error = error};
  if (result.passed) {
    result.report = fmt::format(
        "The engine matches the model: the largest relative error is {:.2g}, and {} is allowed.", error, tolerance);
    return result;
  }

  // The simplified graph at full precision has nearly the engine's steps, so the two can be compared step by step.
  Trace wanted(false), got(true);
  const bool is_lossy = is_quantised_from(original, model);
  const std::vector<Tensor> simplified =
      run_plainly(is_lossy ? model.graph : make_portable(original, Precision::as_model), inputs, reference, &wanted);
  Finding finding;
  if (is_lossy && worst_of(simplified, actual).first <= std::max(kSameCodesTolerance, std::min(error, 1.0) / 2)) {
    finding.reason = blame_quantisation(model.quantising.info);
  } else if (!is_lossy && worst_of(expected, simplified).first > tolerance) {
    Trace plain(false);
    run_plainly(original, inputs, reference, &plain);
    finding = blame_simplification(original, plain.steps, wanted.steps, tolerance);
  } else if (worst_of(expected, runner.run(inputs, &got)).first <= tolerance) {
    finding.reason =
        "The result is right when the steps run one at a time. This is a fault in Ingot: please report it.";
  } else {
    finding = find_culprit(original, wanted.steps, got.steps, tolerance, model.options.fp32_nodes);
  }
  result.report = fmt::format("{}; {} is allowed. {}",
                              describe_error(original.outputs[output].name, expected[output], actual[output], error),
                              tolerance, finding.reason);
  if (model.options.precision != Precision::as_model) result.fp32_nodes = std::move(finding.fp32_nodes);
  return result;
}

}  // namespace ingot
