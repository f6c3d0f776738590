#include "options.h"

#include <algorithm>

namespace ingot_tools::harness {
namespace {

constexpr std::string_view kUsage = R"(Usage: ingot-mlperf --gpu_engines=FILE --map_path=FILE --tensor_path=DIR [flags]

Runs an engine under MLCommons' LoadGen. ingot-mlperf-prepare makes the engine and the samples.
A value follows its flag after = or a space. A LIST is separated by commas.
)";

void set_list(std::vector<std::string>& items, std::string_view value) {
  items = split(value, ',');
  std::erase(items, "");
}

void set_devices(std::vector<ingot::Device>& devices, std::string_view value) {
  devices.clear();
  for (const std::string& name : split(value, ',')) {
    if (value != "all" && !name.empty()) devices.push_back(ingot::Device::parse(name));
  }
}

}  // namespace

CommandLine command_line(Options& o) {
  using enum mlperf::TestMode;
  using enum mlperf::LoggingMode;
  const Choices<mlperf::TestMode> modes{{"PerformanceOnly", PerformanceOnly},
                                        {"AccuracyOnly", AccuracyOnly},
                                        {"SubmissionRun", SubmissionRun},
                                        {"FindPeakPerformance", FindPeakPerformance}};
  mlperf::LogOutputSettings& files = o.log.log_output;
  const std::vector<Flag> flags{
      {"gpu_engines", "LIST", "Engines of one model. Each batch size runs on the fastest of their profiles",
       call(set_list, o.engines)},
      {"plugins", "LIST", "Plugin libraries", call(set_list, o.plugins)},
      {"trustPlans", "", "Run the code in the engines as it is, even if someone else saved them", set(o.trust_plans)},
      {"devices", "LIST", "GPU numbers, cpu or all (the default: every GPU, or the CPU for a CPU's engine)",
       call(set_devices, o.devices)},
      {"map_path", "FILE", "A line for each sample: its name, then its label", text(o.map_path)},
      {"tensor_path", "LIST", "For each input, the folder that holds NAME.npy", call(set_list, o.tensor_paths)},
      {"truth_path", "DIR", "The right answers, to score bert, retinanet or 3d-unet by", text(o.truth_path)},
      {"coalesced_tensor", "", "Each tensor_path is one .npy file with every sample", set(o.coalesced_tensor)},
      {"performance_sample_count", "N", "Samples in memory at once (default: the conf files', and a batch at least)",
       number(o.performance_sample_count, std::size_t{0})},
      {"start_from_device", "", "Keep those samples on the GPU", set(o.start_from_device)},
      {"scenario", "NAME", "Offline (the default), Server, SingleStream or MultiStream",
       choice(o.scenario, scenario_names())},
      {"test_mode", "NAME", "PerformanceOnly (the default), AccuracyOnly, SubmissionRun or FindPeakPerformance",
       choice(o.mode, modes)},
      {"model", "NAME", "resnet50 (the default), bert, retinanet, 3d-unet, or another classifier in the conf files",
       [&](std::string_view value) { o.model = lower_case(value); }},
      {"mlperf_conf_path", "FILE", "Override the rules that are built into LoadGen", text(o.mlperf_conf_path)},
      {"user_conf_path", "FILE", "Override those", text(o.user_conf_path)},
      {"set", "KEY=VALUE", "Override both files, as in --set min_duration=10000. May be repeated",
       [&](std::string_view value) { o.settings.emplace_back(value); }},
      {"gpu_batch_size", "N", "The largest batch (default: the largest that an engine takes)",
       number(o.batch_size, std::int64_t{1})},
      {"gpu_copy_streams", "N", "Batches in flight on each GPU (default: 2)", number(o.copy_streams, 1, 64)},
      {"gpu_inference_streams", "N", "Batches that compute at once on each device (default: 1)",
       number(o.inference_streams, 1, 64)},
      {"run_infer_on_copy_streams", "", "Each copy stream runs its own inference", set(o.infer_on_copy_streams)},
      {"warmup_duration", "SECONDS", "How long to warm up and measure the rate (default: 5)",
       number(o.warmup_seconds, 0.0)},
      {"logfile_outdir", "DIR", "Where LoadGen's logs go (default: here)",
       [&](std::string_view value) { files.outdir = value.empty() ? "." : value; }},
      {"logfile_prefix", "TEXT", "Starts their names (default: mlperf_log_)", text(files.prefix)},
      {"logfile_suffix", "TEXT", "Ends their names", text(files.suffix)},
      {"log_mode", "NAME", "AsyncPoll (the default), EndOfTestOnly or Synchronous",
       choice(o.log.log_mode,
              {{"AsyncPoll", AsyncPoll}, {"EndOfTestOnly", EndOfTestOnly}, {"Synchronous", Synchronous}})},
      {"log_enable_trace", "", "Write LoadGen's trace", set(o.log.enable_trace)},
      {"verbose", "", "Print more", set(o.verbose)},
  };
  const std::vector<FlagGroup> groups{
      {"Flags", flags},
      ignored("Ingot chooses how to launch and wait", {"use_graphs", "use_spin_wait", "end_on_device",
                                                       "gpu_res2res3_loop_count", "complete_threads", "numa_config"}),
      ignored("no batch is ever held back", {"use_deque_limit", "deque_timeout_usec"}),
      ignored("Ingot does not use a DLA", {"max_dlas", "dla_*"})};
  return {"ingot-mlperf", kUsage, Syntax::gflags, groups};
}

const Choices<mlperf::TestScenario>& scenario_names() {
  using enum mlperf::TestScenario;
  static const Choices<mlperf::TestScenario> names{
      {"Offline", Offline}, {"Server", Server}, {"SingleStream", SingleStream}, {"MultiStream", MultiStream}};
  return names;
}

std::string_view name_of(mlperf::TestScenario scenario) {
  return std::ranges::find(scenario_names(), scenario, [](const auto& each) { return each.second; })->first;
}

}  // namespace ingot_tools::harness
