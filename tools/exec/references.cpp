#include "references.h"

#include <cmath>
#include <ranges>

#include "common/console.h"
#include "elements.h"
#include "files.h"
#include "inputs.h"
#include "runner.h"

namespace ingot_tools::exec {
namespace {

struct Comparison {
  std::size_t count = 0, misses = 0;
  std::string first_miss;
  bool non_finite_miss = false;
  Exact largest_difference = 0, total_difference = 0, squared_difference = 0;
  Exact squared_reference = 0, squared_output = 0, product = 0;

  Exact loss(Loss kind) const {
    const auto elements = static_cast<Exact>(std::max<std::size_t>(count, 1));
    if (kind == Loss::l0) return static_cast<Exact>(misses) / elements;
    if (non_finite_miss) return INFINITY;
    if (kind == Loss::l1) return total_difference / elements;
    if (kind == Loss::l2) return squared_difference / elements;
    if (kind == Loss::l_inf || largest_difference == 0) return largest_difference;
    return product == 0 ? 1 : 1 - (product / std::sqrt(squared_output * squared_reference));
  }

  /// The norm of the difference over the norm of the reference, leaving out NaNs and infinities.
  Exact relative_error() const {
    return squared_difference == 0 ? 0 : std::sqrt(squared_difference / squared_reference);
  }
};

Comparison compare(const ingot::Tensor& output, const ingot::Tensor& reference, double atol, double rtol) {
  const std::vector<Exact> expected = exact_values(reference);
  Comparison result;
  for_each_element(output, [&](auto value) {
    const Exact got = value, want = expected[result.count];
    bool close = got == want || (std::isnan(got) && std::isnan(want));
    if (std::isfinite(got) && std::isfinite(want)) {
      const Exact difference = std::abs(got - want);
      close = difference <= atol + (rtol * std::abs(want));
      result.largest_difference = std::max(result.largest_difference, difference);
      result.squared_difference += difference * difference;
      result.total_difference += difference;
      result.squared_reference += want * want;
      result.squared_output += got * got;
      result.product += got * want;
    } else if (!close) {
      result.non_finite_miss = true;
    }
    if (!close && result.misses++ == 0) {
      const int digits = std::is_integral_v<decltype(value)> ? 20 : 9;
      result.first_miss =
          fmt::format("element {0} is {1:.{3}g} and should be {2:.{3}g}", result.count, got, want, digits);
    }
    ++result.count;
  });
  return result;
}

}  // namespace

References::References(const Options& options, const RefPair& pair, std::span<const ingot::TensorInfo> declared)
    : declared_(declared.begin(), declared.end()), files_(resolve(pair.outputs, declared)), options_(options) {}

void References::check(std::span<const ingot::Tensor> outputs) const {
  std::string failures;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = declared_[i].name;
    if (!files_.contains(name)) continue;
    const std::string& file = files_.at(name);
    const ingot::Tensor& output = outputs[i];
    const ingot::Tensor reference =
        is_tensor_file(file) ? ingot::Tensor::load(file) : read_raw_tensor(file, name, output.dtype(), output.shape());
    if (reference.shape() != output.shape()) {
      failures += fmt::format("Output \"{}\" has the shape {}, but {} has {}\n", name, shape_text(output.shape()), file,
                              shape_text(reference.shape()));
      continue;
    }
    const Comparison result = compare(output, reference, options_.atol, is_integer(output.dtype()) ? 0 : options_.rtol);
    const Exact loss = result.loss(options_.loss);
    const std::string size = fmt::format("{} loss {:.3g}, largest difference {:.3g}, relative error {:.3g}",
                                         loss_names()[static_cast<int>(options_.loss)].first, loss,
                                         result.largest_difference, result.relative_error());
    if (loss <= options_.most_loss) {
      info("Output \"{}\" matches {} ({})", name, file, size);
    } else if (options_.loss == Loss::l0) {
      failures += fmt::format("Output \"{}\" differs from {} in {} of {} elements: {} ({})\n", name, file,
                              result.misses, result.count, result.first_miss, size);
    } else {
      failures += fmt::format("Output \"{}\" differs from {} by more than --accuracyThreshold={} ({})\n", name, file,
                              options_.most_loss, size);
    }
  }
  if (!failures.empty()) fail("{}", failures);
}

void check_further_pairs(const ingot::Engine& engine, const Options& options) {
  for (const RefPair& pair : options.pairs | std::views::values | std::views::drop(1)) {
    Inputs inputs(options, pair, engine.inputs());
    inputs.complete(engine.profiles().empty() ? ingot::Profile{} : engine.profiles()[options.use_profile]);
    ingot::Context context = make_context(engine, options);
    const ingot::Tensors results = inputs.offer_to([&](const ingot::Tensors& given) { return context.run(given); });
    std::vector<ingot::Tensor> outputs;
    for (const ingot::TensorInfo& output : engine.outputs()) outputs.push_back(results.at(output.name));
    References(options, pair, engine.outputs()).check(outputs);
  }
}

}  // namespace ingot_tools::exec
