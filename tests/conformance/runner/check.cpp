#include "conformance/runner/check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>

#include "base/number.h"
#include "ingot/ingot.h"
#include "onnx/import.h"
#include "reference/evaluate.h"

namespace ingot::conformance {
namespace {

namespace fs = std::filesystem;
using Model = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

Model on_reference(const fs::path& file) {
  Graph graph = import_onnx(file);
  verify(graph);
  return [graph = std::move(graph)](const std::vector<Tensor>& inputs) { return reference::evaluate(graph, inputs); };
}

Model on_device(const fs::path& file, const Settings& settings) {
  const Device device = settings.device.empty() ? Device::best() : Device::parse(settings.device);
  const BuildOptions options{.device = device, .precision = settings.precision, .tf32 = false, .effort = settings.effort};
  const Engine engine = Engine::load(Engine::build(file, options).serialize(), {.device = device});
  const auto context = std::make_shared<Context>(engine.context({.threads = settings.threads}));
  return [engine, context](const std::vector<Tensor>& inputs) {
    Tensors named;
    for (std::size_t i = 0; i < std::min(inputs.size(), engine.inputs().size()); ++i) {
      named[engine.inputs()[i].name] = inputs[i];
    }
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

/// ONNX's tests round every step to a 16-bit type, where Ingot rounds only what it stores.
double rounding_allowance(DType dtype) { return dtype == DType::bf16 ? 0x1p-6 : dtype == DType::f16 ? 0x1p-9 : 0; }

Result compare_floats(const Tensor& actual, const Tensor& expected, const Settings& settings) {
  const double rtol = std::max(settings.rtol, rounding_allowance(expected.dtype()));
  double error = 0, size = 0;
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    const double a = load_number(actual.data(), actual.dtype(), i).real;
    const double e = load_number(expected.data(), expected.dtype(), i).real;
    if (std::isfinite(e)) size += e * e;
    if (a == e || (std::isnan(a) && std::isnan(e))) continue;
    if (!std::isfinite(a - e) || (!settings.norm && std::abs(a - e) > settings.atol + rtol * std::abs(e))) {
      return {Outcome::wrong, fmt::format("element {} is {}, not {}", i, a, e)};
    }
    error += (a - e) * (a - e);
  }
  if (!settings.norm || error == 0) return {Outcome::passed};
  const double relative = std::sqrt(error / size);
  return {relative <= *settings.norm ? Outcome::passed : Outcome::wrong, fmt::format("error {:.1e}", relative)};
}

Result compare(const Tensor& actual, const Tensor& expected, const Settings& settings) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return {Outcome::wrong, fmt::format("is {}{}, not {}{}", name_of(actual.dtype()), actual.shape(),
                                        name_of(expected.dtype()), expected.shape())};
  }
  if (is_float(expected.dtype())) return compare_floats(actual, expected, settings);
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    const std::int64_t a = load_number(actual.data(), actual.dtype(), i).integer;
    const std::int64_t e = load_number(expected.data(), expected.dtype(), i).integer;
    if (a != e) return {Outcome::wrong, fmt::format("element {} is {}, not {}", i, a, e)};
  }
  return {Outcome::passed};
}

Result check_data_sets(const Model& model, const fs::path& folder, const Settings& settings) {
  Result result{Outcome::failed, "there is no test_data_set_0"};
  for (int set = 0; fs::exists(folder / fmt::format("test_data_set_{}", set)); ++set) {
    const fs::path data_set = folder / fmt::format("test_data_set_{}", set);
    const std::vector<Tensor> actual = model(load_all(data_set, "input")), expected = load_all(data_set, "output");
    if (actual.size() != expected.size()) {
      return {Outcome::wrong, fmt::format("there are {} outputs, not {}", actual.size(), expected.size())};
    }
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const Result one = compare(actual[i], expected[i], settings);
      if (one.outcome != Outcome::passed) return {one.outcome, fmt::format("set {}, output {}: {}", set, i, one.detail)};
      if (i == 0) result = one;
    }
  }
  return result;
}

}  // namespace

Result check(const fs::path& folder, const Settings& settings) {
  try {
    const fs::path file = folder / "model.onnx";
    return check_data_sets(settings.reference ? on_reference(file) : on_device(file, settings), folder, settings);
  } catch (const Error& error) {
    return {error.code() == ErrorCode::unsupported ? Outcome::refused : Outcome::failed, error.what()};
  }
}

}  // namespace ingot::conformance
