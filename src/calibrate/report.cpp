#include "calibrate/report.h"

#include "base/logging.h"
#include "calibrate/layers.h"

namespace ingot {

void report_quantisation(const Quantising& quantising) {
  const auto& [dtype, info, max_error] = quantising;
  for (const auto& [node, precision, error] : info.layers) {
    log(max_error ? Severity::info : Severity::verbose, "Layer '{}' runs in {}{}", node, name_of(precision),
        error ? fmt::format("; quantising it alone gives an error of {:.2g}", *error) : "");
  }
  if (!info.layers.empty()) {
    log(Severity::info, "{} of {} layers run in {}.",
        std::ranges::count_if(info.layers, is_coded, &QuantisationInfo::Layer::dtype), info.layers.size(),
        dtype == DType::i8   ? "INT8"
        : dtype == DType::i4 ? "INT4"
                             : "FP8");
  }
  if (info.error && max_error)
    log(Severity::info, "The relative error on the samples is {:.3g}, and {} is allowed.", *info.error, *max_error);
  warn_of_placeholders(info);
}

void warn_of_placeholders(const QuantisationInfo& info) {
  if (!info.has_placeholders) return;
  log(Severity::warning,
      "THIS ENGINE IS FOR TIMING ONLY: it was quantised with placeholder scales, so its outputs are wrong. For real "
      "ones, build it with calibration samples or a cache (ingotexec --calibData=DIR or --calib=FILE).");
}

}  // namespace ingot
