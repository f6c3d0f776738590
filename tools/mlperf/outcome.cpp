#include "outcome.h"

#include <cmath>

#include "common/console.h"
#include "options.h"
#include "text_file.h"

namespace ingot_tools::harness {

std::filesystem::path log_file(const mlperf::LogSettings& log, std::string_view name) {
  const mlperf::LogOutputSettings& output = log.log_output;
  return fmt::format("{}/{}{}{}.{}", output.outdir, output.prefix, name, output.suffix,
                     name == "accuracy" || name == "trace" ? "json" : "txt");
}

// A line is :::MLLOG {"key": "KEY", "value": VALUE, "time_ms": ...
Outcome::Outcome(const mlperf::TestSettings& settings, const mlperf::LogSettings& log) : settings_(settings) {
  for (const Line& line : read_lines(log_file(log, "detail"))) {
    const auto between = [&](std::string_view before, std::string_view after) {
      const std::size_t start = std::min(line.text.find(before) + before.size(), line.text.size());
      return std::string(trimmed(line.text.substr(start, line.text.find(after, start) - start), " \""));
    };
    values_[between("\"key\":", ", \"value\":")] = between("\"value\":", ", \"time_ms\":");
  }
}

const std::string& Outcome::text(const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) fail("LoadGen's detailed log has no {}. Check that its disk is not full", key);
  return found->second;
}

bool Outcome::was_late() const {
  return settings_.scenario == mlperf::TestScenario::Server && !is_valid() &&
         number("result_overlatency_query_count") > 0;
}

double Outcome::rate() const {
  using enum mlperf::TestScenario;
  if (settings_.scenario == Offline) return number("result_samples_per_second");
  if (settings_.scenario == Server) return number("result_completed_samples_per_sec");
  return 1e9 / number(settings_.scenario == SingleStream ? "result_mean_latency_ns" : "result_mean_query_latency_ns");
}

std::string Outcome::headline() const {
  using enum mlperf::TestScenario;
  const auto milliseconds = [this](const std::string& key) { return number(key) / 1e6; };
  if (settings_.scenario == Offline) return fmt::format("{:.1f} samples/s", rate());
  if (settings_.scenario == Server) {
    return fmt::format("{:.1f} samples/s, p99 latency {:.3f} ms", rate(),
                       milliseconds("result_99.00_percentile_latency_ns"));
  }
  const bool is_single = settings_.scenario == SingleStream;
  std::string measured =
      is_single ? fmt::format("p90 latency {:.3f} ms", milliseconds("result_90.00_percentile_latency_ns"))
                : fmt::format("p99 latency {:.3f} ms", milliseconds("result_99.00_percentile_per_query_latency_ns"));
  if (!met("early_stopping_met")) return measured;
  // MLPerf's metric is this estimate, which allows for how few queries there were.
  return fmt::format("{}, early-stopping estimate {:.3f} ms", measured,
                     milliseconds(is_single ? "early_stopping_latency_ss" : "early_stopping_latency_ms"));
}

std::string Outcome::explanation() const {
  std::string lines;
  const std::string_view scenario = name_of(settings_.scenario);
  const bool is_capped =
      settings_.max_duration_ms > 0 || settings_.max_query_count > 0 || settings_.server_max_async_queries > 0;
  if (is_capped && (ended_early() || !met("result_min_queries_met"))) {
    lines += "A cap may have stopped the run. Remove max_duration, max_query_count and max_async_queries.\n";
  }
  if (ended_early() && settings_.scenario == mlperf::TestScenario::Offline) {
    lines += fmt::format(
        "The samples ran out after {:.3g} s, before min_duration ({} s). Set *.Offline.target_qps = {:.0f}, or "
        "leave it out and it is measured.\n",
        number("result_max_latency_ns") / 1e9, settings_.min_duration_ms / 1e3, std::ceil(rate()));
  } else if (ended_early() && is_stream(settings_.scenario)) {
    lines += fmt::format(
        "The queries ran out before min_duration ({} s). Set *.{}.target_latency = {:.3g}, or leave it out and "
        "it is measured.\n",
        settings_.min_duration_ms / 1e3, scenario, 1e3 / rate());
  }
  if (was_late()) {
    lines += fmt::format(
        "{} of {} queries took over {} ms, which is too many. Lower *.Server.target_qps, or leave it out and a "
        "rate that passes is searched for.\n",
        text("result_overlatency_query_count"), text("result_query_count"), settings_.server_target_latency_ns / 1e6);
  } else if (!met("early_stopping_met")) {
    lines += fmt::format(
        "There were too few queries to trust the percentile. Raise *.{}.min_query_count. LoadGen says: {}\n", scenario,
        text("early_stopping_result"));
  }
  return lines.empty() ? text("result_invalid_reason") : lines;
}

}  // namespace ingot_tools::harness
