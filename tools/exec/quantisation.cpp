#include "quantisation.h"

#include "common/console.h"

namespace ingot_tools::exec {
namespace {

void set_best(Options& options, std::string_view) { options.int8 = options.fp16 = true; }

void set_method(Options& options, std::string_view value) {
  using enum ingot::Calibration;
  const std::size_t colon = value.find(':');
  options.calibration = parse_choice<ingot::Calibration>(value.substr(0, colon), {{"entropy", entropy},
                                                                                  {"minmax", min_max},
                                                                                  {"min_max", min_max},
                                                                                  {"min-max", min_max},
                                                                                  {"percentile", percentile}});
  if (colon == std::string_view::npos) return;
  if (options.calibration != percentile) fail("only percentile takes a number, as in percentile:99.99");
  options.calibration_percentile = parse_number(value.substr(colon + 1), 0.0, 100.0);
}

}  // namespace

FlagGroup quantisation_flags(Options& o) {
  return {
      "Quantising",
      {
          {"int8", "", "Run products and convolutions in INT8", set(o.int8)},
          {"fp8", "", "Run them in FP8, even if --int8 is also given", set(o.fp8)},
          {"int4", "", "Round the weights of dense layers to 4 bits, unless --int8 or --fp8 is given", set(o.int4)},
          {"best", "", "The same as --int8 --fp16", call(set_best, o)},
          {"calibData", "DIR", "Calibrate on the .npy samples in this folder", text(o.calibration_data)},
          {"calib", "FILE", "Read this calibration cache; with --calibData, write it", text(o.calibration_cache)},
          {"calibMethod", "METHOD", "minmax (the default), entropy, percentile or percentile:P", call(set_method, o)},
          {"maxError", "X", "Return layers to floats until the relative error on --calibData is at most X",
           number(o.max_error, 0.0)},
          {"placeholderScales", "", "With no calibration, make scales up; the outputs are then wrong",
           set(o.placeholder_scales)},
      },
      &o.build_arguments};
}

std::optional<ingot::Quantisation> quantisation_of(const Options& options, std::span<const ingot::TensorInfo> inputs) {
  const bool has_samples = !options.calibration_data.empty();
  if (options.max_error && !has_samples) fail("--maxError is measured on samples: give --calibData=DIR");
  if (options.calibration && !has_samples) warn("--calibMethod has no effect without --calibData");
  if (!options.int8 && !options.fp8 && !options.int4) {
    if (has_samples) fail("--calibData needs --int8, --fp8 or --best");
    if (!options.calibration_cache.empty()) warn("--calib has no effect without --int8, --fp8 or --best");
    if (options.placeholder_scales) warn("--placeholderScales has no effect without --int8, --fp8 or --best");
    if (options.fp32_nodes.empty() && !options.float_nodes.empty()) {
      warn("16 bits for \"{}\" has no effect: --fp16 or --bf16 already applies wherever it is safe",
           options.float_nodes[0]);
    }
    return std::nullopt;
  }
  if (options.strongly_typed) return std::nullopt;
  const bool only_times = options.save_engine.empty() && !options.uses_outputs() && options.verify == Verify::no;
  ingot::Quantisation quantisation{.dtype = options.fp8    ? ingot::DType::f8e4m3
                                            : options.int8 ? ingot::DType::i8
                                                           : ingot::DType::i4,
                                   .cache = options.calibration_cache,
                                   .max_error = options.max_error,
                                   .float_nodes = options.float_nodes,
                                   .placeholder_scales = options.placeholder_scales || only_times};
  if (has_samples) quantisation.samples = ingot::npy_samples(options.calibration_data, inputs);
  if (options.calibration) quantisation.method = *options.calibration;
  if (options.calibration_percentile) quantisation.percentile = *options.calibration_percentile;
  return quantisation;
}

void print_scales(const ingot::Engine& engine) {
  for (const auto& [name, codes] : engine.quantisation().codes) {
    info("\"{}\" holds int8 codes with scale {:.9g} and zero point {}", name, codes.scale, codes.zero_point);
  }
}

}  // namespace ingot_tools::exec
