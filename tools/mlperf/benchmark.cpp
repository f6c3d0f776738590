#include "benchmark.h"

#include <fmt/ranges.h>
#include <loadgen.h>

#include <algorithm>

#include "common/console.h"
#include "load.h"
#include "networks.h"
#include "settings.h"

namespace ingot_tools::harness {

Benchmark::Benchmark(const Options& options, System& system, Library& library, bool has_stand_ins)
    : options_(options), system_(system), library_(library), has_stand_ins_(has_stand_ins) {
  if (std::filesystem::exists("audit.config"))
    warn("audit.config is in the working folder, and overrides every setting");
}

void Benchmark::start_test(const mlperf::TestSettings& settings, bool prints_summary) {
  mlperf::LogSettings log = options_.log;
  log.log_output.copy_summary_to_stdout = prints_summary;
  system_.take_batch_counts();
  mlperf::StartTest(&system_, &library_, settings, log);
}

Outcome Benchmark::run(const mlperf::TestSettings& settings, bool prints_summary) {
  start_test(settings, prints_summary);
  return {settings, options_.log};
}

void Benchmark::report_batches() {
  info("Finished running actual test.");
  for (const auto& [size, count] : system_.take_batch_counts()) info("{} batches of size {}", count, size);
}

void Benchmark::run_accuracy(const mlperf::TestSettings& settings) {
  mlperf::TestSettings paced = settings;
  // A Server's queries keep to their rate in this mode too, and LoadGen's default is one a second.
  if (expected_rate(settings) == expected_rate(official_settings(options_)))
    set_expected_rate(paced, warm_up(system_, settings, 0, false));
  start_test(paced, false);
  report_batches();
}

bool Benchmark::run_performance(mlperf::TestSettings settings) {
  const mlperf::TestSettings official = official_settings(options_);
  const std::vector<std::string> shortened = shortenings(settings, official);
  const double measured = warm_up(system_, settings, options_.warmup_seconds, network_named(options_.model).is_uneven);
  info("Warm-up reached {:.1f} {}/s", measured, is_stream(settings.scenario) ? "queries" : "samples");

  // MLCommons' own user.conf repeats LoadGen's placeholders, so those count as no choice.
  const bool is_chosen = expected_rate(settings) != expected_rate(official);
  if (is_chosen) {
    warn_of_doomed_rate(settings, measured);
  } else if (settings.scenario == mlperf::TestScenario::Server) {
    settings.min_query_count = std::max(settings.min_query_count, fewest_server_queries(settings));
    set_expected_rate(settings, search_server_rate(settings, measured));
  } else {
    set_expected_rate(settings, measured);
  }
  info("Starting running actual test.");
  const Outcome outcome = is_chosen ? run(settings, true) : run_until_valid(settings);
  report_batches();

  info("{}: {}, {}", name_of(settings.scenario), outcome.is_valid() ? "VALID" : "INVALID", outcome.headline());
  if (!shortened.empty()) info("This was a SHORTENED run: {}.", fmt::join(shortened, "; "));
  if (has_stand_ins_) info("The samples are seeded stand-ins, not MLPerf's data set.");
  info("It is not an official MLPerf result. Only those that MLCommons has reviewed are.");
  if (!outcome.is_valid()) print(ingot::Severity::error, outcome.explanation());
  return outcome.is_valid();
}

Outcome Benchmark::run_until_valid(mlperf::TestSettings settings) {
  constexpr int kAttempts = 4;
  constexpr double kRetreat = 0.9, kAdvance = 1.25;
  const bool is_server = settings.scenario == mlperf::TestScenario::Server;
  for (int attempt = 1;; ++attempt) {
    Outcome outcome = run(settings, true);
    const double expected = expected_rate(settings);
    const bool was_misjudged = is_server ? outcome.was_late() : outcome.ended_early() && outcome.rate() > expected;
    if (!was_misjudged || attempt == kAttempts) return outcome;
    set_expected_rate(settings, is_server ? expected * kRetreat : outcome.rate() * kAdvance);
    warn("The run was INVALID at an expected rate of {:.1f}/s. Running again at {:.1f}/s", expected,
         expected_rate(settings));
  }
}

double Benchmark::search_server_rate(mlperf::TestSettings settings, double peak) {
  constexpr int kTrials = 6;
  constexpr std::uint64_t kTrialMilliseconds = 3000;
  constexpr double kMargin = 0.98;  // A long run meets worse bursts than a trial does.
  const double limit = settings.server_target_latency_ns / 1e6, quickest = system_.sizes()[0].seconds * 1e3;
  if (quickest > limit) {
    fail(
        "No Server rate can pass: the smallest batch takes {:.3g} ms, and target_latency is {} ms. Use a faster device "
        "or an engine for smaller batches, or raise *.Server.target_latency",
        quickest, limit);
  }
  settings.mode = mlperf::TestMode::PerformanceOnly;
  settings.min_duration_ms = std::min(settings.min_duration_ms, kTrialMilliseconds);
  settings.min_query_count = fewest_server_queries(settings);
  double passing = 0, failing = peak;
  for (int trial = 0; trial < kTrials; ++trial) {
    const double rate = (passing + failing) / 2;
    set_expected_rate(settings, rate);
    const Outcome outcome = run(settings, false);
    info("A trial at target_qps = {:.1f} {}: {}", rate, outcome.was_late() ? "fails" : "passes", outcome.headline());
    (outcome.was_late() ? failing : passing) = rate;
  }
  if (passing == 0) {
    fail(
        "Even at {:.1f} samples/s, too many queries take over {} ms. Stop other work on this machine, or raise "
        "*.Server.target_latency",
        failing, limit);
  }
  return passing * kMargin;
}

}  // namespace ingot_tools::harness
