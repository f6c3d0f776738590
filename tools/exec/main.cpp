// ingotexec: builds, runs and times an engine, with trtexec's flags, log lines and exit codes.

#include "common/console.h"
#include "common/plugins.h"
#include "generation.h"
#include "ingot/self_test.h"
#include "interrupt.h"
#include "options.h"
#include "outputs.h"
#include "paths.h"
#include "plan_report.h"
#include "profile_report.h"
#include "references.h"
#include "runner.h"
#include "setup.h"
#include "timing_report.h"

namespace ingot_tools::exec {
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

void test_kernels(ingot::Device device) {
  info("Checking the kernels of {} ({})", device.name(), device.model());
  std::size_t faults = 0;
  for (const ingot::FamilyCheck& check : ingot::self_test(device)) {
    info("{}: {} of {} right", check.family, check.kernels - std::ssize(check.faults), check.kernels);
    for (const std::string& fault : check.faults) warn("{}", fault);
    faults += check.faults.size();
  }
  if (faults > 0) fail("{} of the kernels failed. Please report this output, with the lines on the driver.", faults);
}

void run_engine(const Options& options) {
  info("Ingot version: {}", ingot::version());

  load_plugins(options.plugins, options.verbose);
  FileClaims claims = claim_files(options);
  Setup setup = set_up(options);
  report_plan(setup.engine, options);
  const References references(options, options.first_pair(), setup.engine.outputs());
  if (options.skip_inference) return export_page(setup.engine, {}, options);
  if (options.generated_tokens > 0) return time_generation(setup.engine, options);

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

bool run(Options& options) {
  print_library_messages(options.verbose);
  catch_interrupts();
  if (options.doctor || options.self_test) {
    report_health();
    if (options.self_test) test_kernels(options.device ? *options.device : ingot::Device::best());
  } else {
    settle(options);
    run_engine(options);
  }
  fail_if_interrupted();
  return true;
}

}  // namespace
}  // namespace ingot_tools::exec

int main(int argc, char** argv) {
  ingot_tools::exec::Options options;
  return command_line(options).run(argc, argv, [&] { return ingot_tools::exec::run(options); });
}
