#include "references.h"

#include <cmath>

#include "console.h"
#include "elements.h"
#include "files.h"

namespace ingotexec {
namespace {

struct Comparison {
  std::size_t count = 0, misses = 0;
  std::string first_miss;
  Exact largest_difference = 0, squared_difference = 0, squared_reference = 0;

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
      result.squared_reference += want * want;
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

References::References(const Options& options, std::span<const ingot::TensorInfo> declared)
    : declared_(declared.begin(), declared.end()),
      files_(resolve(options.load_ref_outputs, declared)),
      atol_(options.atol),
      rtol_(options.rtol) {}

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
    const Comparison result = compare(output, reference, atol_, is_integer(output.dtype()) ? 0 : rtol_);
    const std::string size = fmt::format("largest difference {:.3g}, relative error {:.3g}", result.largest_difference,
                                         result.relative_error());
    if (result.misses == 0) {
      info("Output \"{}\" matches {} ({})", name, file, size);
    } else {
      failures += fmt::format("Output \"{}\" differs from {} in {} of {} elements: {} ({})\n", name, file,
                              result.misses, result.count, result.first_miss, size);
    }
  }
  if (!failures.empty()) fail("{}", failures);
}

}  // namespace ingotexec
