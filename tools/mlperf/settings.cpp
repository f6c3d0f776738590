#include "settings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <memory>

#include "common/console.h"
#include "text_file.h"

namespace ingot_tools::harness {
namespace {

// The last argument of TestSettings::FromConfig(). It takes only one "user" file, but any number of overrides.
constexpr int kBuiltInRules = 0, kOverrides = 2;

constexpr auto kFractionalKeys =
    std::to_array<std::string_view>({"target_qps", "target_latency", "target_latency_percentile"});
constexpr auto kWholeKeys = std::to_array<std::string_view>(
    {"mode", "min_duration", "max_duration", "target_duration", "min_query_count", "max_query_count",
     "samples_per_query", "coalesce_queries", "max_async_queries", "performance_sample_count_override",
     "accuracy_sample_count_override", "performance_issue_unique", "performance_issue_same",
     "performance_issue_same_index", "sample_concatenate_permutation", "print_timestamps", "accuracy_log_rng_seed",
     "accuracy_log_sampling_target"});

/// One "model.scenario.key = value".
struct Setting {
  std::string model, scenario, key, value;
};

Setting split_setting(std::string_view text) {
  text = text.substr(0, text.find('#'));
  const std::size_t equals = text.find('=');
  const std::string name = lower_case(trimmed(text.substr(0, equals)));
  // A model's name may hold dots of its own.
  const std::size_t last = name.rfind('.'), first = name.substr(0, last).rfind('.');
  if (equals == std::string_view::npos || first == std::string::npos) {
    fail("\"{}\" is not of the form model.scenario.key = number, as in *.Offline.target_qps = 1000", text);
  }
  std::string scenario = name.substr(first + 1, last - first - 1);
  if (scenario != "*") scenario = name_of(parse_choice(scenario, scenario_names()));
  return {name.substr(0, first), scenario, name.substr(last + 1),
          std::string(trimmed(text.substr(equals + 1), " \t\""))};
}

/// The value in plain digits. LoadGen would read 6e5 as 6, 010 as 8, and a Server's latency of 0.5 as 0.
std::string plain_value(const Setting& setting, mlperf::TestScenario scenario) {
  const bool takes_fractions = std::ranges::count(kFractionalKeys, setting.key) > 0;
  if (setting.key.ends_with("seed")) return std::to_string(parse_number<std::uint64_t>(setting.value, 0));
  const double value = parse_number(setting.value, 0.0);
  if (takes_fractions && value == 0) fail("{} must be above 0", setting.key);
  if (setting.key == "target_latency_percentile" && value >= 100) fail("{} must be below 100", setting.key);
  if (setting.key == "samples_per_query" && value == 0) fail("{} must be above 0", setting.key);
  if (takes_fractions && (setting.key != "target_latency" || is_stream(scenario))) return fmt::format("{}", value);
  if (value != std::floor(value)) fail("{} must be a whole number, not {}", setting.key, setting.value);
  return fmt::format("{:.0f}", value);
}

/// The lines that bear on this run, in the one spelling that LoadGen reads.
std::string canonical_text(const std::vector<Line>& lines, const Options& options) {
  std::string text;
  for (const Line& line : lines) {
    try {
      const Setting setting = split_setting(line.text);
      if (setting.model != "*" && setting.model != options.model) continue;
      if (setting.scenario != "*" && setting.scenario != name_of(options.scenario)) continue;
      if (std::ranges::count(kFractionalKeys, setting.key) + std::ranges::count(kWholeKeys, setting.key) > 0) {
        text += fmt::format("{}.{}.{} = {}\n", setting.model, setting.scenario, setting.key,
                            plain_value(setting, options.scenario));
      } else if (!setting.key.ends_with("rng_seed")) {  // Every mlperf.conf has seeds, but LoadGen uses its own.
        warn("{}: \"{}\" has no effect: it is not a key that can be set", line.place, setting.key);
      }
    } catch (const ingot::Error& error) {
      fail("{}: {}", line.place, error.what());
    }
  }
  return text;
}

void override_with(const std::vector<Line>& lines, const Options& options, mlperf::TestSettings& settings) {
  const std::string text = canonical_text(lines, options), scenario(name_of(options.scenario));
  if (text.empty() && !lines.empty()) {
    warn("{} and the lines after it set nothing for {}.{}", lines.front().place, options.model, scenario);
  }
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  if (!file || std::fputs(text.c_str(), file.get()) == EOF || std::fflush(file.get()) != 0 ||
      settings.FromConfig(fmt::format("/proc/self/fd/{}", fileno(file.get())), options.model, scenario, kOverrides) !=
          0) {
    fail("Cannot pass the settings to LoadGen through a temporary file. Check that /tmp can be written");
  }
}

}  // namespace

mlperf::TestSettings official_settings(const Options& options) {
  mlperf::TestSettings settings{.scenario = options.scenario, .server_coalesce_queries = true};
  settings.FromConfig("", options.model, std::string(name_of(options.scenario)), kBuiltInRules);
  return settings;
}

mlperf::TestSettings read_settings(const Options& options) {
  mlperf::TestSettings settings = official_settings(options);
  for (const std::string& path : {options.mlperf_conf_path, options.user_conf_path}) {
    if (!path.empty()) override_with(read_lines(path), options, settings);
  }
  std::vector<Line> flags;
  for (const std::string& text : options.settings) {
    if (text.find('=') == std::string::npos) fail("--set: \"{}\" is not KEY=VALUE", text);
    const bool is_bare = text.find('.') > text.find('=');
    flags.push_back({"--set " + text, (is_bare ? "*.*." : "") + text});
  }
  override_with(flags, options, settings);
  settings.mode = options.mode.value_or(settings.mode);
  if (options.performance_sample_count > 0)
    settings.performance_sample_count_override = options.performance_sample_count;
  return settings;
}

std::vector<std::string> shortenings(const mlperf::TestSettings& settings, const mlperf::TestSettings& official) {
  std::vector<std::string> found;
  const auto compare = [&](std::string_view key, std::uint64_t given, std::uint64_t rule, bool is_easier) {
    if (is_easier) found.push_back(fmt::format("{} is {}, not {}", key, given, rule));
  };
  const auto at_least = [&](std::string_view key, std::uint64_t mlperf::TestSettings::* field) {
    compare(key, settings.*field, official.*field, settings.*field < official.*field);
  };
  at_least("min_duration", &mlperf::TestSettings::min_duration_ms);
  at_least("min_query_count", &mlperf::TestSettings::min_query_count);
  at_least("samples_per_query", &mlperf::TestSettings::multi_stream_samples_per_query);
  at_least("performance_sample_count", &mlperf::TestSettings::performance_sample_count_override);
  const std::uint64_t latency = settings.server_target_latency_ns, limit = official.server_target_latency_ns;
  compare("target_latency", latency / 1'000'000, limit / 1'000'000,
          settings.scenario == mlperf::TestScenario::Server && latency > limit);
  return found;
}

}  // namespace ingot_tools::harness
