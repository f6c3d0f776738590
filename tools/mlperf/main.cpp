// ingot-mlperf: runs an engine under MLCommons' LoadGen, with the flags and data layout of NVIDIA's harness.

#include <algorithm>

#include "batch_sizes.h"
#include "benchmark.h"
#include "common/console.h"
#include "common/files.h"
#include "common/plugins.h"
#include "sample_map.h"
#include "settings.h"

namespace ingot_tools::harness {
namespace {

/// LoadGen would write over anything, and if it cannot, return without a word about why and leave a thread running.
void check_logs(const Options& options, const SampleMap& map) {
  FileClaims claims;
  std::filesystem::create_directories(options.log.log_output.outdir);
  for (const std::string_view name : {"summary", "detail", "accuracy", "trace"}) {
    claims.write(log_file(options.log, name), fmt::format("LoadGen's {} log", name));
  }
  for (const std::string& engine : options.engines) claims.read(engine, "an engine");
  claims.read(options.map_path, "the map");
  for (const std::string& conf : {options.mlperf_conf_path, options.user_conf_path}) claims.read(conf, "a conf file");
  for (const std::string& path : options.tensor_paths) {
    claims.read(path, "a file of samples");
    if (options.coalesced_tensor) continue;
    for (const std::string& name : map.names) claims.read(sample_file(path, name), "a sample");
  }
}

/// How many samples to hold in memory at once.
std::size_t resident_samples(const Options& options, const mlperf::TestSettings& settings, std::size_t batch,
                             std::size_t listed) {
  const std::size_t asked = settings.performance_sample_count_override;
  if (options.performance_sample_count > listed) {
    warn("--performance_sample_count is {}, but {} lists only {} samples", asked, options.map_path, listed);
  }
  return std::min(options.performance_sample_count > 0 ? asked : std::max(asked, batch), listed);
}

bool run(const Options& options) {
  using enum mlperf::TestMode;
  if (options.engines.empty() || options.map_path.empty() || options.tensor_paths.empty()) {
    fail("--gpu_engines, --map_path and --tensor_path are all needed. ingot-mlperf-prepare makes their files");
  }
  print_library_messages(options.verbose);
  mlperf::TestSettings settings = read_settings(options);
  const SampleMap map = read_sample_map(options.map_path);
  load_plugins(options.plugins, options.verbose);
  check_logs(options, map);
  const std::vector<Engines> devices = load_engines(options);

  const std::int64_t limit = batch_limit(devices[0], options);
  settings.performance_sample_count_override = resident_samples(options, settings, limit, map.names.size());
  Library library(options, map.names, devices, settings.performance_sample_count_override);
  const bool is_scored = (settings.mode == AccuracyOnly || settings.mode == SubmissionRun) && !map.labels.empty();
  Score score(map.labels);
  System system(options, devices, library, measure_batch_sizes(devices[0], library.tables(0), settings, limit),
                is_scored ? &score : nullptr);
  info("{}, with {} of {} samples in {} memory", system.Name(), library.PerformanceSampleCount(), map.names.size(),
       options.start_from_device ? "device" : "host");

  Benchmark benchmark(options, system, library);
  bool passed = true;
  if (settings.mode == AccuracyOnly) {
    benchmark.run_accuracy(settings);
  } else {
    passed = benchmark.run_performance(settings);
  }
  if (is_scored) score.report();
  return passed;
}

}  // namespace
}  // namespace ingot_tools::harness

int main(int argc, char** argv) {
  ingot_tools::harness::Options options;
  return command_line(options).run(argc, argv, [&] { return ingot_tools::harness::run(options); });
}
