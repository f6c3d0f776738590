#include "timing_report.h"

#include "base/platform/platform.h"
#include "common/console.h"
#include "files.h"
#include "statistics.h"

namespace ingot_tools::exec {
namespace {

/// A fast model makes millions of runs, and nobody reads that many lines.
constexpr std::size_t kMostAverageLines = 1000;

struct Summary {
  Statistics latency, enqueue, h2d, compute, d2h;
};

Summary summarise(std::span<const RunTimes> runs) {
  const auto of = [&](auto measurement) {
    std::vector<double> values;
    for (const RunTimes& run : runs) values.push_back(measurement(run));
    return Statistics(std::move(values));
  };
  const auto length_of = [&](Interval RunTimes::* part) {
    return of([=](const RunTimes& run) { return (run.*part).length; });
  };
  return {of([](const RunTimes& run) { return run.latency(); }), length_of(&RunTimes::enqueue),
          length_of(&RunTimes::h2d), length_of(&RunTimes::compute), length_of(&RunTimes::d2h)};
}

void print_averages(std::span<const RunTimes> runs, std::size_t group) {
  info("=== Trace details ===");
  info("Trace averages of {} runs:", group);
  const std::size_t lines = runs.size() / group;
  for (std::size_t line = 0; line < std::min(lines, kMostAverageLines); ++line) {
    const Summary summary = summarise(runs.subspan(line * group, group));
    info("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)", group,
         summary.compute.mean(), summary.latency.mean(), summary.enqueue.mean());
  }
  if (lines > kMostAverageLines) info("... and {} more; raise --avgRuns to cover them", lines - kMostAverageLines);
}

void print_statistics(std::string_view label, const Statistics& times, std::span<const double> percentiles) {
  std::string line = fmt::format("{}: min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms", label,
                                 times.min(), times.max(), times.mean(), times.median());
  for (const double percent : percentiles) {
    line += fmt::format(", percentile({:g}%) = {:g} ms", percent, times.percentile(percent));
  }
  info("{}", line);
}

void warn_about_gpu_bottlenecks(const Summary& summary) {
  const double compute = summary.compute.median();
  if (summary.enqueue.median() > 0.8 * compute) {
    warn("* Throughput may be bound by Enqueue Time rather than GPU Compute; a larger batch would use the GPU better.");
  }
  if (std::max(summary.h2d.median(), summary.d2h.median()) >= compute) {
    warn("* Throughput may be bound by copies to or from the GPU; --noDataTransfers leaves them out.");
  }
  if (summary.compute.variation() > 2.5) {
    warn("* GPU compute time is unstable, with coefficient of variance = {:.3g}%.", summary.compute.variation());
  }
}

std::string to_json(std::span<const RunTimes> runs) {
  const auto bounds = [](std::string_view part, Interval interval) {
    return fmt::format(R"("start{0}Ms": {1}, "end{0}Ms": {2})", part, interval.start, interval.end());
  };
  std::vector<std::string> objects;
  for (const RunTimes& run : runs) {
    objects.push_back(fmt::format(R"({{{}, {}, {}, {}, "h2dMs": {}, "computeMs": {}, "d2hMs": {}, "latencyMs": {}}})",
                                  bounds("Enq", run.enqueue), bounds("H2d", run.h2d), bounds("Compute", run.compute),
                                  bounds("D2h", run.d2h), run.h2d.length, run.compute.length, run.d2h.length,
                                  run.latency()));
  }
  return json_array(objects);
}

}  // namespace

void report_timing(const Trace& trace, ingot::Device device, const Options& options) {
  const std::vector<RunTimes>& runs = trace.runs;
  const double end_ms = std::ranges::max(runs, {}, [](const RunTimes& run) { return run.d2h.end(); }).d2h.end();
  const double seconds = (end_ms - runs.front().h2d.start) / 1000;
  info("Warmup completed {} queries over {:g} ms", trace.warm_up_runs, options.warm_up_ms);
  info("Timing trace has {} queries over {:g} s", runs.size(), seconds);
  print_averages(runs, options.avg_runs);

  const Summary summary = summarise(runs);
  info("=== Performance summary ===");
  info("Throughput: {:g} qps", static_cast<double>(runs.size()) / seconds);
  print_statistics("Latency", summary.latency, options.percentiles);
  print_statistics("Enqueue Time", summary.enqueue, options.percentiles);
  print_statistics("H2D Latency", summary.h2d, options.percentiles);
  print_statistics("GPU Compute Time", summary.compute, options.percentiles);
  print_statistics("D2H Latency", summary.d2h, options.percentiles);
  info("Total Host Walltime: {:g} s", seconds);
  info("Total GPU Compute Time: {:g} s", summary.compute.sum() / 1000);
  if (device != ingot::Device::cpu()) warn_about_gpu_bottlenecks(summary);
  if (!options.export_times.empty()) write_file(options.export_times, to_json(runs));
}

void report_memory(const Runner& runner) {
  info("Activations and workspace: {:g} MiB", mebibytes(runner.memory_bytes()));
  if (const auto bytes = ingot::platform::peak_memory_bytes()) info("Peak host memory: {:g} MiB", mebibytes(*bytes));
}

}  // namespace ingot_tools::exec
