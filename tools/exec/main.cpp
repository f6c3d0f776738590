// ingotexec: builds, runs and times an engine, with trtexec's flags, log lines and exit codes.

#include <fmt/ranges.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "console.h"
#include "interrupt.h"
#include "options.h"
#include "outputs.h"
#include "paths.h"
#include "plan_report.h"
#include "plugins.h"
#include "profile_report.h"
#include "references.h"
#include "runner.h"
#include "setup.h"
#include "timing_report.h"

namespace ingotexec {
namespace {

std::vector<Runner> start_runners(Setup& setup, const Options& options) {
  try {
    std::vector<Runner> runners;
    while (std::ssize(runners) < options.streams) {
      runners.push_back(
          setup.inputs.offer_to([&](const ingot::Tensors& inputs) { return Runner(setup.engine, inputs, options); }));
    }
    return runners;
  } catch (const ingot::Error& error) {
    fail("Inference set up failed: {}", error.what());
  }
}

void report_health() {
  for (const std::string& line : ingot::diagnose()) {
    print(line.starts_with("Problem: ") ? ingot::Severity::warning : ingot::Severity::info, line);
  }
}

void run(const Options& options) {
  print_library_messages(options.verbose);
  if (options.doctor) return report_health();
  info("Ingot version: {}", ingot::version());

  load_plugins(options);
  FileClaims claims = claim_files(options);
  Setup setup = set_up(options);
  report_plan(setup.engine, options);
  const References references(options, options.first_pair(), setup.engine.outputs());
  if (options.skip_inference) return export_page(setup.engine, {}, options);

  std::vector<Runner> runners = start_runners(setup, options);
  if (options.duration_seconds < 0) expect_interrupt();
  info("Starting inference");
  const Trace trace = Runner::measure(runners, options);
  report_timing(trace, setup.engine.device(), options);
  fail_if_interrupted();

  Runner& runner = runners.front();
  report_memory(runner);
  export_page(setup.engine, report_profile(runner, options), options);
  const std::vector<ingot::Tensor> outputs = runner.outputs();
  report_outputs(setup.engine, outputs, options);
  if (options.dump_raw_bindings) dump_raw_bindings(setup.engine, setup.inputs.tensors(), outputs, claims);
  references.check(outputs);
  check_further_pairs(setup.engine, options);
  if (options.identical_runs > 0) runner.check_identical(options.identical_runs);
}

void print_status(std::string_view status, std::span<const std::string_view> command) {
  const std::string line =
      fmt::format("&&&& {} Ingot.ingotexec [Ingot v{}] # {}", status, ingot::version(), fmt::join(command, " "));
  std::puts(line.c_str());
  std::fflush(stdout);
}

int run_command(std::span<const std::string_view> command) {
  print_status("RUNNING", command);
  try {
    const Options options = parse_options(command.subspan(1));
    if (options.help) {
      std::fputs(help_text().c_str(), stdout);
      return EXIT_SUCCESS;
    }
    catch_interrupts([=] {
      print(ingot::Severity::error, "Interrupted");
      print_status("FAILED", command);
    });
    run(options);
    fail_if_interrupted();
    print_status("PASSED", command);
    return EXIT_SUCCESS;
  } catch (const std::bad_alloc&) {
    print(ingot::Severity::error, "Out of host memory");
  } catch (const std::exception& error) {
    print(ingot::Severity::error, error.what());
  }
  print_status("FAILED", command);
  return EXIT_FAILURE;
}

}  // namespace
}  // namespace ingotexec

int main(int argc, char** argv) { return ingotexec::run_command(std::vector<std::string_view>(argv, argv + argc)); }
