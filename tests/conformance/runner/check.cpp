#include "conformance/runner/check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <memory>

#include "base/number.h"
#include "compile/compile.h"
#include "ingot/ingot.h"
#include "ir/companions.h"
#include "onnx/import.h"
#include "plan/profile.h"
#include "reference/evaluate.h"
#include "runtime/modules.h"
#include "support/cuda_targets.h"
#include "tune/tuner.h"

namespace ingot::conformance {
namespace {

namespace fs = std::filesystem;
using Model = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

Model on_reference(const fs::path& file, const std::vector<Profile>& profiles) {
  Graph graph = import_onnx(file, {.profiles = profiles}).graph;
  verify(graph);
  return [graph = std::move(graph)](const std::vector<Tensor>& inputs) {
    const std::vector<Tensor> results = reference::evaluate(graph, inputs);
    std::vector<Tensor> outputs;
    while (outputs.size() < seen_outputs(graph).size())
      outputs.push_back(as_seen(graph, outputs.size(), [&](std::size_t i) { return results[i]; }));
    return outputs;
  };
}

BuildOptions build_options(Device device, const Settings& settings) {
  return {.device = device, .precision = settings.precision, .tf32 = false, .effort = settings.effort};
}

void compile_for_h100(const fs::path& file, const Settings& settings) {
  const BuildOptions options = build_options(Device::cuda(), settings);
  const Backend& backend = backend_for(Device::Kind::cuda);
  const Graph graph = make_portable(import_onnx(file).graph, options.precision);
  const SymbolProfile profile = symbol_profile(graph, {});
  Plan plan = make_plan(graph, profile, options, backend, test::h100());
  tune(plan, profile.typical, options, backend, test::h100(), nullptr);
}

Model on_device(const fs::path& file, const Settings& settings, const std::vector<Profile>& profiles) {
  const Device device = settings.device.empty() ? Device::best() : Device::parse(settings.device);
  BuildOptions options = build_options(device, settings);
  options.profiles = profiles;
  const Engine engine = Engine::load(Engine::build(file, options).serialize(), {.device = device});
  const auto context = std::make_shared<Context>(engine.context({.threads = settings.threads}));
  return [engine, context](const std::vector<Tensor>& inputs) {
    Tensors named;
    for (const TensorInfo& input : engine.inputs()) named.emplace(input.name, inputs.at(named.size()));
    const Tensors results = context->run(named);
    std::vector<Tensor> outputs;
    for (const TensorInfo& output : engine.outputs()) outputs.push_back(results.at(output.name));
    return outputs;
  };
}

std::vector<Tensor> load_all(const fs::path& data_set, std::string_view prefix) {
  std::vector<Tensor> tensors;
  const auto next = [&] { return data_set / fmt::format("{}_{}.pb", prefix, tensors.size()); };
  while (fs::exists(next())) tensors.push_back(Tensor::load(next()));
  return tensors;
}

/// For a model that declares no rank for an input, the shape that the first data set has.
std::vector<Profile> missing_ranks(const fs::path& folder) {
  const std::vector<TensorInfo> inputs = model_inputs(folder / "model.onnx");
  Profile profile;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool lacks_item_rank = inputs[i].name.ends_with(kShapesSuffix) && inputs[i].shape[1] < 0;
    if (inputs[i].has_rank() && !lacks_item_rank) continue;
    const Extents shape = load_all(folder / "test_data_set_0", "input").at(i).shape();
    profile[inputs[i].name] = {shape, shape, shape};
  }
  return profile.empty() ? std::vector<Profile>{} : std::vector{profile};
}

/// ONNX's tests round every step to a 16-bit type, where Ingot rounds only what it stores.
double rounding_allowance(DType dtype) { return dtype == DType::bf16 ? 0x1p-6 : dtype == DType::f16 ? 0x1p-9 : 0; }

struct Difference {
  std::string fault;    ///< Empty if the tensors agree.
  double relative = 0;  ///< The norm of the difference over the norm of what was expected.
};

Difference compare_floats(const Tensor& actual, const Tensor& expected, const Settings& settings) {
  const double rtol = std::max(settings.rtol, rounding_allowance(expected.dtype()));
  double error = 0, size = 0;
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    const double a = load_number(actual.data(), actual.dtype(), i).real;
    const double e = load_number(expected.data(), expected.dtype(), i).real;
    if (std::isfinite(e)) size += e * e;
    if (a == e || (std::isnan(a) && std::isnan(e))) continue;
    if (!std::isfinite(a - e) || (!settings.norm && std::abs(a - e) > settings.atol + rtol * std::abs(e))) {
      return {fmt::format("element {} is {}, not {}", i, a, e)};
    }
    error += (a - e) * (a - e);
  }
  const double relative = error == 0 ? 0 : std::sqrt(error / size);
  return {settings.norm && relative > *settings.norm ? fmt::format("error {:.1e}", relative) : "", relative};
}

Difference compare(const Tensor& actual, const Tensor& expected, const Settings& settings) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return {fmt::format("is {}{}, not {}{}", name_of(actual.dtype()), actual.shape(), name_of(expected.dtype()),
                        expected.shape())};
  }
  if (is_float(expected.dtype())) return compare_floats(actual, expected, settings);
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    const std::int64_t a = load_number(actual.data(), actual.dtype(), i).integer;
    const std::int64_t e = load_number(expected.data(), expected.dtype(), i).integer;
    if (a != e) return {fmt::format("element {} is {}, not {}", i, a, e)};
  }
  return {};
}

Result check_data_sets(const Model& model, const fs::path& folder, const Settings& settings) {
  const auto data_set = [&](int set) { return folder / fmt::format("test_data_set_{}", set); };
  if (!fs::exists(data_set(0))) return {Outcome::failed, "there is no test_data_set_0"};
  double worst = 0;
  for (int set = 0; fs::exists(data_set(set)); ++set) {
    const std::vector<Tensor> actual = model(load_all(data_set(set), "input"));
    const std::vector<Tensor> expected = load_all(data_set(set), "output");
    if (actual.size() != expected.size()) {
      return {Outcome::wrong, fmt::format("there are {} outputs, not {}", actual.size(), expected.size())};
    }
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const auto [fault, relative] = compare(actual[i], expected[i], settings);
      if (!fault.empty()) return {Outcome::wrong, fmt::format("set {}, output {}: {}", set, i, fault)};
      worst = std::max(worst, relative);
    }
  }
  return {Outcome::passed, fmt::format("error {:.1e}", worst)};
}

}  // namespace

Result check(const fs::path& folder, const Settings& settings) {
  const fs::path file = folder / "model.onnx";
  const auto start = std::chrono::steady_clock::now();
  const auto build_time = [&] {
    return fmt::format("built in {:.1f} s",
                       std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  };
  try {
    if (settings.mode == Mode::compile) {
      compile_for_h100(file, settings);
      return {Outcome::passed, build_time()};
    }
    const std::vector<Profile> profiles = missing_ranks(folder);
    const Model model =
        settings.mode == Mode::reference ? on_reference(file, profiles) : on_device(file, settings, profiles);
    const std::string built = build_time();
    const Result result = check_data_sets(model, folder, settings);
    return {result.outcome, result.detail + ", " + built};
  } catch (const Error& error) {
    return {error.code() == ErrorCode::unsupported ? Outcome::refused : Outcome::failed, error.what()};
  } catch (const std::exception& error) {
    return {Outcome::failed, fmt::format("an exception that is not ingot::Error: {}", error.what())};
  }
}

}  // namespace ingot::conformance
