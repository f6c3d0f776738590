// The command line.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar.h"
#include "ingot/options.h"

namespace ingotexec {

struct RangeFlags {
  NamedValues min{"minShapes"}, opt{"optShapes"}, max{"maxShapes"};
};

enum class Verify { no, report, fix };

/// One member for each flag; flags.cpp describes them.
struct Options {
  using Path = std::filesystem::path;

  Path onnx, save_engine, load_engine;
  std::optional<ingot::Device> device;
  bool require_matching_plan = false, ignore_plans = false;

  bool fp16 = false, bf16 = false, no_tf32 = false;
  std::vector<std::string> fp32_nodes;
  std::map<int, RangeFlags> profiles;
  int current_profile = 0;  ///< The profile that shape flags add to, while parsing.
  int effort = 3;
  Path timing_cache;
  bool skip_inference = false;

  NamedValues shapes{"shapes"}, load_inputs{"loadInputs"};
  int use_profile = 0, iterations = 10, streams = 1, cpu_threads = 0;
  double duration_seconds = 3, warm_up_ms = 200;
  bool no_data_transfers = false;

  NamedValues load_ref_outputs{"loadRefOutputs"};
  double atol = 1e-5, rtol = 1e-5;
  Verify verify = Verify::no;
  int identical_runs = 0;

  int avg_runs = 10;
  std::vector<double> percentiles{90, 95, 99};
  bool dump_output = false, dump_raw_bindings = false, dump_profile = false, dump_layer_info = false;
  Path export_output, export_profile, export_times;
  bool verbose = false, help = false, doctor = false;
};

/// Fails on an unknown flag, a bad value, or flags that contradict each other.
Options parse_options(std::span<const std::string_view> arguments);

std::string help_text();

}  // namespace ingotexec
