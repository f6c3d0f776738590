#include "profile_report.h"

#include <fmt/ranges.h>

#include "common/console.h"
#include "files.h"
#include "interrupt.h"
#include "statistics.h"

namespace ingot_tools::exec {
namespace {

struct Row {
  std::string name, kernel;
  double total_ms = 0, mean_ms = 0, median_ms = 0, flops = 0, bytes = 0, floor_ms = 0;

  double per_second(double amount) const { return median_ms > 0 ? 1000 * amount / median_ms : 0; }
  double tflops() const { return per_second(flops) / 1e12; }
  double gigabytes_per_second() const { return per_second(bytes) / 1e9; }
  double percent_of(const Row& whole) const { return whole.total_ms > 0 ? 100 * total_ms / whole.total_ms : 0; }
};

std::vector<Row> measure_steps(Runner& runner, int runs, std::vector<ingot::StepTiming>& steps) {
  std::vector<std::vector<double>> times;
  for (int run = 0; run < runs; ++run) {
    fail_if_interrupted();
    steps = runner.profile();
    times.resize(steps.size());
    for (std::size_t i = 0; i < steps.size(); ++i) times[i].push_back(steps[i].milliseconds);
  }
  std::vector<Row> rows;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    ingot::StepTiming& step = steps[i];
    const Statistics time(std::move(times[i]));
    step.milliseconds = time.median();
    rows.push_back({step.name, step.kernel, time.sum(), time.mean(), time.median(), step.flops, step.bytes,
                    step.floor_milliseconds});
  }
  return rows;
}

Row total_of(std::span<const Row> rows) {
  Row total{"Total"};
  for (const Row& row : rows) {
    for (double Row::* column : {&Row::total_ms, &Row::mean_ms, &Row::median_ms, &Row::flops, &Row::bytes}) {
      total.*column += row.*column;
    }
  }
  return total;
}

void print_table(std::span<const Row> rows, int runs) {
  const Row total = total_of(rows);
  const auto print_row = [&](const Row& row) {
    info("{:10.2f} {:10.4f} {:10.4f} {:8.1f} {:9.3f} {:8.1f}   {}  {}", row.total_ms, row.mean_ms, row.median_ms,
         row.percent_of(total), row.tflops(), row.gigabytes_per_second(), row.name, row.kernel);
  };
  info("=== Profile ({} iterations ) ===", runs);
  info("  Time(ms)   Avg.(ms) Median(ms)  Time(%)   TFLOP/s     GB/s   Layer");
  std::ranges::for_each(rows, print_row);
  print_row(total);
}

std::string to_json(std::span<const Row> rows, int runs) {
  const Row total = total_of(rows);
  std::vector<std::string> objects{fmt::format(R"({{"count": {}}})", runs)};
  for (const Row& row : rows) {
    objects.push_back(fmt::format(
        R"({{"name": {}, "timeMs": {}, "averageMs": {}, "medianMs": {}, "percentage": {}, "tflops": {}, "gbps": {}, )"
        R"("floorMs": {}}})",
        json_string(row.name), row.total_ms, row.mean_ms, row.median_ms, row.percent_of(total), row.tflops(),
        row.gigabytes_per_second(), row.floor_ms));
  }
  return json_array(objects);
}

}  // namespace

std::vector<ingot::StepTiming> report_profile(Runner& runner, const Options& options) {
  if (!options.dump_profile && options.export_profile.empty() && options.export_report.empty()) return {};
  const int runs = std::max(options.iterations, 1);
  std::vector<ingot::StepTiming> steps;
  const std::vector<Row> rows = measure_steps(runner, runs, steps);
  if (options.dump_profile) print_table(rows, runs);
  if (!options.export_profile.empty()) write_file(options.export_profile, to_json(rows, runs));
  return steps;
}

}  // namespace ingot_tools::exec
