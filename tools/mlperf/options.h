// The command line: the flags of NVIDIA's harness_default, in gflags' syntax.
#pragma once

#include <test_settings.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/command_line.h"
#include "ingot/device.h"

namespace ingot_tools::harness {

/// --help describes each field.
struct Options {
  bool verbose = false, trust_plans = false;
  std::vector<std::string> engines, plugins;
  std::vector<ingot::Device> devices;  ///< Empty for all.

  std::string map_path, truth_path;
  std::vector<std::string> tensor_paths;
  bool coalesced_tensor = false, start_from_device = false;
  std::size_t performance_sample_count = 0;

  mlperf::TestScenario scenario = mlperf::TestScenario::Offline;
  std::optional<mlperf::TestMode> mode;
  std::string model = "resnet50", mlperf_conf_path, user_conf_path;
  std::vector<std::string> settings;
  mlperf::LogSettings log{.enable_trace = false};

  std::optional<std::int64_t> batch_size;
  int copy_streams = 2, inference_streams = 1;
  bool infer_on_copy_streams = false;
  double warmup_seconds = 5;
};

/// The flags, which store their values in `options`.
CommandLine command_line(Options& options);

const Choices<mlperf::TestScenario>& scenario_names();
std::string_view name_of(mlperf::TestScenario scenario);

/// True for the scenarios that wait for each query before they issue the next.
inline bool is_stream(mlperf::TestScenario scenario) {
  return scenario == mlperf::TestScenario::SingleStream || scenario == mlperf::TestScenario::MultiStream;
}

}  // namespace ingot_tools::harness
