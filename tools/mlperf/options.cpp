#include "options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "messages.h"

namespace ingot_mlperf {
namespace {

using ingotexec::parse_choice;
using ingotexec::parse_number;
using Text = std::string_view;

constexpr Text kUsage = R"(Usage: ingot-mlperf --gpu_engines=FILE --map_path=FILE --tensor_path=DIR [flags]

Runs an engine under MLCommons' LoadGen. ingot-mlperf-prepare makes the engine and the samples.
A value follows its flag after = or a space. A LIST is separated by commas.

)";

struct Flag {
  Text name;
  Text value;  ///< What the help calls its value. Empty for a switch.
  Text help;
  void (*apply)(Options&, Text);
};

bool parse_switch(Text text) {
  return parse_choice<bool>(
      text, {{"true", true}, {"false", false}, {"yes", true}, {"no", false}, {"1", true}, {"0", false}});
}

std::vector<std::string> parse_list(Text text) {
  std::vector<std::string> items = ingotexec::split(text, ',');
  std::erase(items, "");
  return items;
}

void set_devices(Options& options, Text text) {
  options.devices.clear();
  if (text == "all") return;
  for (const std::string& name : parse_list(text)) options.devices.push_back(ingot::Device::parse(name));
}

void set_mode(Options& options, Text text) {
  using enum mlperf::TestMode;
  options.mode = parse_choice<mlperf::TestMode>(text, {{"PerformanceOnly", PerformanceOnly},
                                                       {"AccuracyOnly", AccuracyOnly},
                                                       {"SubmissionRun", SubmissionRun},
                                                       {"FindPeakPerformance", FindPeakPerformance}});
}

void set_log_mode(Options& options, Text text) {
  using enum mlperf::LoggingMode;
  options.log.log_mode = parse_choice<mlperf::LoggingMode>(
      text, {{"AsyncPoll", AsyncPoll}, {"EndOfTestOnly", EndOfTestOnly}, {"Synchronous", Synchronous}});
}

constexpr auto kFlags = std::to_array<Flag>({
    {"gpu_engines", "LIST", "Engines of one model. Each batch size runs on the fastest of their profiles",
     [](Options& o, Text v) { o.engines = parse_list(v); }},
    {"plugins", "LIST", "Plugin libraries", [](Options& o, Text v) { o.plugins = parse_list(v); }},
    {"trustPlans", "", "Runs the code in the engines as it is, even if someone else saved them",
     [](Options& o, Text v) { o.trust_plans = parse_switch(v); }},
    {"devices", "LIST", "GPU numbers, cpu or all (the default: every GPU, or the CPU for a CPU's engine)", set_devices},
    {"map_path", "FILE", "A line for each sample: its name, then its label",
     [](Options& o, Text v) { o.map_path = v; }},
    {"tensor_path", "LIST", "For each input, the folder that holds NAME.npy",
     [](Options& o, Text v) { o.tensor_paths = parse_list(v); }},
    {"coalesced_tensor", "", "Each tensor_path is one .npy file with every sample",
     [](Options& o, Text v) { o.coalesced_tensor = parse_switch(v); }},
    {"performance_sample_count", "N", "Samples in memory at once (default: the conf files', and a batch at least)",
     [](Options& o, Text v) { o.performance_sample_count = parse_number<std::size_t>(v, 0); }},
    {"start_from_device", "", "Keeps those samples on the GPU",
     [](Options& o, Text v) { o.start_from_device = parse_switch(v); }},
    {"scenario", "NAME", "Offline (the default), Server, SingleStream or MultiStream",
     [](Options& o, Text v) { o.scenario = parse_choice(v, scenario_names()); }},
    {"test_mode", "NAME", "PerformanceOnly (the default), AccuracyOnly, SubmissionRun or FindPeakPerformance",
     set_mode},
    {"model", "NAME", "Whose lines of the conf files apply (default: resnet50)",
     [](Options& o, Text v) { o.model = ingotexec::lower_case(v); }},
    {"mlperf_conf_path", "FILE", "Overrides the rules that are built into LoadGen",
     [](Options& o, Text v) { o.mlperf_conf_path = v; }},
    {"user_conf_path", "FILE", "Overrides those", [](Options& o, Text v) { o.user_conf_path = v; }},
    {"set", "KEY=VALUE", "Overrides both files, as in --set min_duration=10000. May be repeated",
     [](Options& o, Text v) { o.settings.emplace_back(v); }},
    {"gpu_batch_size", "N", "The largest batch (default: the largest that an engine takes)",
     [](Options& o, Text v) { o.batch_size = parse_number<std::int64_t>(v, 1); }},
    {"gpu_copy_streams", "N", "Batches in flight on each GPU (default: 2)",
     [](Options& o, Text v) { o.copy_streams = parse_number(v, 1, 64); }},
    {"gpu_inference_streams", "N", "Batches that compute at once on each device (default: 1)",
     [](Options& o, Text v) { o.inference_streams = parse_number(v, 1, 64); }},
    {"run_infer_on_copy_streams", "", "Each copy stream runs its own inference",
     [](Options& o, Text v) { o.infer_on_copy_streams = parse_switch(v); }},
    {"warmup_duration", "SECONDS", "How long to warm up and measure the rate (default: 5)",
     [](Options& o, Text v) { o.warmup_seconds = parse_number(v, 0.0); }},
    {"logfile_outdir", "DIR", "Where LoadGen's logs go (default: here)",
     [](Options& o, Text v) { o.log.log_output.outdir = v.empty() ? "." : v; }},
    {"logfile_prefix", "TEXT", "Starts their names (default: mlperf_log_)",
     [](Options& o, Text v) { o.log.log_output.prefix = v; }},
    {"logfile_suffix", "TEXT", "Ends their names", [](Options& o, Text v) { o.log.log_output.suffix = v; }},
    {"log_mode", "NAME", "AsyncPoll (the default), EndOfTestOnly or Synchronous", set_log_mode},
    {"log_enable_trace", "", "Writes LoadGen's trace",
     [](Options& o, Text v) { o.log.enable_trace = parse_switch(v); }},
    {"verbose", "", "Prints more", [](Options& o, Text v) { o.verbose = parse_switch(v); }},
    {"help", "", "Prints this", [](Options& o, Text v) { o.help = parse_switch(v); }},
});

// These tune what Ingot does not have or settles itself: it always uses graphs, and never holds a batch back.
constexpr auto kIdleSwitches = std::to_array<Text>({"use_graphs", "use_spin_wait", "use_deque_limit", "end_on_device"});
constexpr auto kIdleFlags = std::to_array<Text>(
    {"gpu_res2res3_loop_count", "deque_timeout_usec", "complete_threads", "numa_config", "max_dlas"});

const Flag* find_flag(Text name) {
  const auto found = std::ranges::find(kFlags, name, &Flag::name);
  return found == kFlags.end() ? nullptr : &*found;
}

bool is_switch(Text name) {
  const Flag* flag = find_flag(name);
  return flag != nullptr ? flag->value.empty() : std::ranges::count(kIdleSwitches, name) > 0;
}

bool is_idle(Text name) {
  return std::ranges::count(kIdleSwitches, name) + std::ranges::count(kIdleFlags, name) > 0 || name.starts_with("dla_");
}

/// Removes one flag and its value from the front of `arguments`.
std::pair<Text, Text> take_flag(std::span<const Text>& arguments) {
  const auto take = [&] { return std::exchange(arguments, arguments.subspan(1)).front(); };
  const Text argument = take();
  const std::size_t equals = argument.find('=');
  Text name = argument.substr(0, equals);
  name.remove_prefix(std::min(name.find_first_not_of('-'), name.size()));
  if (name == "h") name = "help";
  const bool is_negated = name.starts_with("no") && is_switch(name.substr(2));
  if (!argument.starts_with('-') || (find_flag(name) == nullptr && !is_idle(name) && !is_negated)) {
    fail("Unknown option: {} (see --help)", argument);
  }
  if (is_negated) return {name.substr(2), "false"};
  if (equals != Text::npos) return {name, argument.substr(equals + 1)};
  if (!arguments.empty() && !arguments.front().starts_with('-')) return {name, take()};
  if (!is_switch(name)) fail("--{} needs a value", name);
  return {name, "true"};
}

}  // namespace

Options parse_options(std::span<const std::string_view> arguments) {
  Options options{.help = arguments.empty()};
  std::vector<Text> idle;
  while (!arguments.empty()) {
    const auto [name, value] = take_flag(arguments);
    try {
      if (is_idle(name)) {
        idle.push_back(name);
      } else {
        find_flag(name)->apply(options, value);
      }
    } catch (const ingot::Error& error) {
      fail("--{}: {}", name, error.what());
    }
  }
  if (options.help) return options;
  if (options.engines.empty() || options.map_path.empty() || options.tensor_paths.empty()) {
    fail("--gpu_engines, --map_path and --tensor_path are all needed. ingot-mlperf-prepare makes their files");
  }
  if (!idle.empty()) info("These flags have no effect on Ingot: --{}", fmt::join(idle, ", --"));
  return options;
}

std::string help_text() {
  std::string text(kUsage);
  for (const Flag& flag : kFlags) {
    const std::string usage = fmt::format("--{}{}{}", flag.name, flag.value.empty() ? "" : "=", flag.value);
    text += fmt::format("  {:<31}{}\n", usage, flag.help);
  }
  return text + fmt::format("\nAccepted, with no effect: --{}, --{}, --dla_*\n", fmt::join(kIdleSwitches, ", --"),
                            fmt::join(kIdleFlags, ", --"));
}

const ingotexec::Choices<mlperf::TestScenario>& scenario_names() {
  using enum mlperf::TestScenario;
  static const ingotexec::Choices<mlperf::TestScenario> names{
      {"Offline", Offline}, {"Server", Server}, {"SingleStream", SingleStream}, {"MultiStream", MultiStream}};
  return names;
}

std::string_view name_of(mlperf::TestScenario scenario) {
  return std::ranges::find(scenario_names(), scenario, [](const auto& each) { return each.second; })->first;
}

}  // namespace ingot_mlperf
