// ingot-mlperf: runs an engine under MLCommons' LoadGen, with the flags and data layout of NVIDIA's harness.

#include <algorithm>

#include "batch_sizes.h"
#include "benchmark.h"
#include "common/console.h"
#include "common/files.h"
#include "common/plugins.h"
#include "networks.h"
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
std::size_t resident_samples(const Options& options, const mlperf::TestSettings& settings, std::size_t least,
                             std::size_t listed) {
  const std::size_t asked = settings.performance_sample_count_override;
  if (options.performance_sample_count > listed) {
    warn("--performance_sample_count is {}, but {} lists only {} samples", asked, options.map_path, listed);
  }
  return std::min(options.performance_sample_count > 0 ? asked : std::max(asked, least), listed);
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

  const Network network = network_named(options.model);
  const std::unique_ptr<Score> score = settings.mode == AccuracyOnly || settings.mode == SubmissionRun
                                           ? network.score(map, options.truth_path)
                                           : nullptr;
  const std::int64_t limit = batch_limit(devices[0], options);
  // LoadGen's rule for 3d-unet is 0, which stands for all.
  const bool holds_all = network.runs_alone && settings.performance_sample_count_override == 0;
  settings.performance_sample_count_override =
      resident_samples(options, settings, holds_all ? map.names.size() : limit, map.names.size());
  const std::unique_ptr<Library> library =
      network.library({options, map.names, devices, settings.performance_sample_count_override});
  library->load_first_samples();
  System system(options, devices, *library,
                network.runs_alone ? measure_lone_sample(devices[0], *library)
                                   : measure_batch_sizes(devices[0], *library, settings, limit),
                score.get());
  info("{}, with {} of {} samples {}", system.Name(), library->PerformanceSampleCount(), map.names.size(),
       library->description());

  Benchmark benchmark(options, system, *library, map.has_stand_ins());
  bool passed = true;
  if (settings.mode == AccuracyOnly) {
    benchmark.run_accuracy(settings);
  } else {
    passed = benchmark.run_performance(settings);
  }
  if (score) info("{}", score->summary());
  return passed;
}

}  // namespace
}  // namespace ingot_tools::harness

int main(int argc, char** argv) {
  ingot_tools::harness::Options options;
  return command_line(options).run(argc, argv, [&] { return ingot_tools::harness::run(options); });
}
