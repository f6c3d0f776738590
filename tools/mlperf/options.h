// The command line: the flags of NVIDIA's harness_default, in gflags' syntax.
#pragma once

#include <test_settings.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "exec/grammar.h"
#include "ingot/device.h"

namespace ingot_mlperf {

/// --help describes each field.
struct Options {
  bool help = false, verbose = false, trust_plans = false;
  std::vector<std::string> engines, plugins;
  std::vector<ingot::Device> devices;  ///< Empty for all.

  std::string map_path;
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

Options parse_options(std::span<const std::string_view> arguments);
std::string help_text();

const ingotexec::Choices<mlperf::TestScenario>& scenario_names();
std::string_view name_of(mlperf::TestScenario scenario);

/// True for the scenarios that wait for each query before they issue the next.
inline bool is_stream(mlperf::TestScenario scenario) {
  return scenario == mlperf::TestScenario::SingleStream || scenario == mlperf::TestScenario::MultiStream;
}

}  // namespace ingot_mlperf
