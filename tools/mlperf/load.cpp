#include "load.h"

#include <algorithm>
#include <cmath>

#include "common/console.h"
#include "common/stopwatch.h"

namespace ingot_tools::harness {

double expected_rate(const mlperf::TestSettings& settings) {
  using enum mlperf::TestScenario;
  if (settings.scenario == Offline) return settings.offline_expected_qps;
  if (settings.scenario == Server) return settings.server_target_qps;
  return 1e9 / (settings.scenario == SingleStream ? settings.single_stream_expected_latency_ns
                                                  : settings.multi_stream_expected_latency_ns);
}

void set_expected_rate(mlperf::TestSettings& settings, double rate) {
  // Each scenario reads only its own.
  settings.offline_expected_qps = settings.server_target_qps = rate;
  settings.single_stream_expected_latency_ns = settings.multi_stream_expected_latency_ns = 1e9 / rate;
}

double warm_up(System& system, const mlperf::TestSettings& settings, double seconds, bool is_uneven) {
  std::size_t count =
      settings.scenario == mlperf::TestScenario::MultiStream ? settings.multi_stream_samples_per_query : 1;
  if (!is_stream(settings.scenario)) {
    // Long enough that filling and draining the lanes count for little.
    constexpr double kQueries = 8;
    const BatchSize& batch = system.sizes().back();
    count = batch.size * std::max<std::size_t>(seconds / kQueries / batch.seconds, 2 * system.lane_count());
    if (is_uneven && seconds > 0 && settings.scenario == mlperf::TestScenario::Offline)
      count = std::max(count, std::min(system.loaded_count(), settings.min_query_count));
  }
  const Stopwatch stopwatch;
  double shortest = system.time_query(count);
  while (stopwatch.seconds() < seconds) shortest = std::min(shortest, system.time_query(count));
  return (is_stream(settings.scenario) ? 1 : count) / shortest;
}

std::uint64_t fewest_server_queries(const mlperf::TestSettings& settings) {
  constexpr double kConfidence = 0.99;
  return std::ceil(std::log(1 - kConfidence) / std::log(settings.server_target_latency_percentile));
}

void warn_of_doomed_rate(const mlperf::TestSettings& settings, double measured) {
  const double expected = expected_rate(settings), duration = settings.min_duration_ms / 1e3;
  const auto queries = [&](double surplus) {
    return std::max<double>(surplus * expected * duration, settings.min_query_count);
  };
  if (settings.scenario == mlperf::TestScenario::Server) {
    if (expected > measured) {
      warn(
          "This run will be INVALID: target_qps is {}, but the system peaks at {:.0f} samples/s. Lower it, or leave it "
          "out and a rate that passes is searched for",
          expected, measured);
    } else if (queries(1) < fewest_server_queries(settings)) {
      warn("This run will be INVALID: it has about {:.0f} queries, and needs {}. Raise target_qps or min_query_count",
           queries(1), fewest_server_queries(settings));
    }
    return;
  }
  // LoadGen prepares this many times the work that it is told to expect.
  const bool is_offline = settings.scenario == mlperf::TestScenario::Offline;
  const double seconds = queries(is_offline ? 1.1 : 2) / measured;
  if (seconds >= duration) return;
  warn(
      "This run will be INVALID: its work will run out after about {:.3g} s, before min_duration ({} s). Set *.{}.{}, "
      "or "
      "leave it out and it is measured",
      seconds, duration, name_of(settings.scenario),
      is_offline ? fmt::format("target_qps = {:.0f}", std::ceil(measured))
                 : fmt::format("target_latency = {:.3g}", 1e3 / measured));
}

}  // namespace ingot_tools::harness
