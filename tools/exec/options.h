// The command line.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/command_line.h"
#include "grammar.h"
#include "ingot/options.h"

namespace ingot_tools::exec {

struct RangeFlags {
  NamedValues min{"minShapes"}, opt{"optShapes"}, max{"maxShapes"};
};

/// Inputs, and the outputs that they should give.
struct RefPair {
  NamedValues inputs{"loadInputs"}, outputs{"loadRefOutputs"};
};

struct IoFormats {
  std::string flag;
  std::vector<std::optional<ingot::DType>> types;  ///< Empty where only a layout was given.
};

enum class Verify { no, report, fix };

enum class Loss { l0, l1, l2, l_inf, cosine };

inline Choices<Loss> loss_names() {
  return {{"l0", Loss::l0}, {"l1", Loss::l1}, {"l2", Loss::l2}, {"lInf", Loss::l_inf}, {"cos", Loss::cosine}};
}

/// One member for each flag; flags.cpp describes them.
struct Options {
  using Path = std::filesystem::path;

  Path onnx, save_engine, load_engine;
  std::optional<ingot::Device> device;
  int dla_core = -1;
  bool gpu_fallback = false;
  bool require_matching_plan = false, ignore_plans = false, trust_plans = false, refit = false;
  std::vector<std::string> plugins;

  bool fp16 = false, bf16 = false, no_tf32 = false, strongly_typed = false;
  bool int8 = false, fp8 = false, int4 = false, placeholder_scales = false;
  Path calibration_data, calibration_cache;
  std::optional<ingot::Calibration> calibration;
  std::optional<double> calibration_percentile, max_error;
  IoFormats input_formats{"inputIOFormats"}, output_formats{"outputIOFormats"};
  std::vector<std::string> fp32_nodes, float_nodes;  ///< Patterns, as BuildOptions takes them.
  std::map<int, RangeFlags> profiles;
  int current_profile = 0;  ///< The profile that shape flags add to, while parsing.
  ingot::Sparsity sparsity = ingot::Sparsity::disable;
  int effort = 3;
  Path timing_cache;
  std::optional<std::size_t> workspace_limit;
  std::vector<std::string_view> build_arguments;  ///< Those that mean nothing to an engine that is loaded.
  bool cublas = true, cudnn = true, strip_weights = false, skip_inference = false;

  NamedValues shapes{"shapes"};
  int use_profile = 0, iterations = 10, streams = 1, cpu_threads = 0;
  double duration_seconds = 3, warm_up_ms = 200;
  bool no_data_transfers = false;
  int generated_tokens = 0, prompt_tokens = 128, prompts = 1;

  std::map<int, RefPair> pairs;  ///< Never empty once settled. The first is the one that is timed.
  int current_pair = 0;
  Loss loss = Loss::l0;
  double atol = 1e-5, rtol = 1e-5, most_loss = 0;
  Verify verify = Verify::no;
  int identical_runs = 0;

  int avg_runs = 10;
  std::vector<double> percentiles{90, 95, 99};
  bool dump_output = false, dump_raw_bindings = false, dump_profile = false, dump_layer_info = false;
  bool dump_profiles = false, layer_details = true;
  Path export_output, export_profile, export_times, export_layer_info, export_report;
  bool verbose = false, doctor = false, self_test = false;

  const RefPair& first_pair() const { return pairs.begin()->second; }
  /// Whether the outputs of a run are printed, written or compared with references.
  bool uses_outputs() const;
};

/// The flags, which store their values in `options`.
CommandLine command_line(Options& options);
FlagGroup build_flags(Options& options);

/// For after parsing. Fails on flags that contradict each other, and warns of those that have no effect.
void settle(Options& options);

}  // namespace ingot_tools::exec
