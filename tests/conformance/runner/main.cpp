// ingot-conformance: runs folders in ONNX's test layout, and prints the failures and a count.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <thread>

#include "conformance/runner/workers.h"

namespace ingot::conformance {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUsage = R"(Usage: ingot-conformance FOLDER... [OPTIONS]
Each FOLDER holds model.onnx and test_data_set_N/, or holds such folders.
  --device=cpu|cuda|N  --fp16  --effort=0..5  --jobs=N  --timeout=SECONDS (for each model)
  --reference          run the imported graph on the reference evaluator, with no back end
  --rtol=X --atol=X    tolerances for each element (1e-3 and 1e-7)
  --norm=X             instead, bound the norm of the difference over the norm of the expected output
  --expected=FILE      the tests that must still fail, and how
  --verbose            list the tests that pass too
)";

constexpr std::array<std::string_view, 4> kOutcomes = {"passed", "refused", "wrong", "failed"};

struct Command {
  std::vector<fs::path> folders;
  Settings settings;
  std::map<std::string, std::string> expected;  ///< Outcomes by test name.
  int jobs = static_cast<int>(std::thread::hardware_concurrency()), timeout = 300;
  bool verbose = false;
};

void add_folders(const fs::path& root, std::vector<fs::path>& folders) {
  if (fs::exists(root / "model.onnx")) return folders.push_back(fs::canonical(root));
  for (const fs::path& folder : fs::directory_iterator(root)) {
    if (fs::exists(folder / "model.onnx")) folders.push_back(folder);
  }
}

/// Lines of "OUTCOME NAME", under comments that give the reason.
std::map<std::string, std::string> read_expected(const std::string& file) {
  std::ifstream lines(file);
  if (!lines) throw std::runtime_error("cannot read " + file);
  std::map<std::string, std::string> expected;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t space = line.find(' ');
    if (!line.empty() && line[0] != '#') expected[line.substr(space + 1)] = line.substr(0, space);
  }
  return expected;
}

void set_option(Command& command, const std::string& name, const std::string& value) {
  Settings& settings = command.settings;
  const std::map<std::string, std::function<void()>> options = {
      {"--device", [&] { settings.device = value; }},
      {"--fp16", [&] { settings.precision = Precision::fp16; }},
      {"--effort", [&] { settings.effort = std::stoi(value); }},
      {"--reference", [&] { settings.reference = true; }},
      {"--rtol", [&] { settings.rtol = std::stod(value); }},
      {"--atol", [&] { settings.atol = std::stod(value); }},
      {"--norm", [&] { settings.norm = std::stod(value); }},
      {"--jobs", [&] { command.jobs = std::max(std::stoi(value), 1); }},
      {"--timeout", [&] { command.timeout = std::stoi(value); }},
      {"--expected", [&] { command.expected = read_expected(value); }},
      {"--verbose", [&] { command.verbose = true; }},
  };
  if (!options.contains(name)) throw std::runtime_error(fmt::format("unknown option {}\n{}", name, kUsage));
  options.at(name)();
}

Command parse(std::span<char*> arguments) {
  Command command;
  for (const std::string argument : arguments) {
    const std::size_t equals = argument.find('=');
    if (argument.starts_with("--")) {
      set_option(command, argument.substr(0, equals), argument.substr(equals + 1));
    } else {
      add_folders(argument, command.folders);
    }
  }
  if (command.folders.empty()) throw std::runtime_error(fmt::format("no tests were found\n{}", kUsage));
  std::ranges::sort(command.folders);
  if (command.jobs > 1 && command.folders.size() > 1) command.settings.threads = 1;
  return command;
}

int run(const Command& command) {
  const std::vector<Result> results =
      run_in_workers(static_cast<int>(command.folders.size()), command.jobs, command.timeout,
                     [&](int index) { return check(command.folders[index], command.settings); });
  int passed = 0, surprises = 0;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string name = command.folders[i].filename();
    const std::string_view outcome = kOutcomes[static_cast<int>(results[i].outcome)];
    const bool listed = command.expected.contains(name);
    const bool surprising = outcome != (listed ? command.expected.at(name) : "passed");
    passed += results[i].outcome == Outcome::passed ? 1 : 0;
    surprises += surprising ? 1 : 0;
    if (surprising || command.verbose) {
      fmt::print("{} {}: {}{}\n", outcome, name, results[i].detail,
                 listed ? " (listed as " + command.expected.at(name) + ")" : "");
    }
  }
  fmt::print("{} of {} passed; {} results were unexpected\n", passed, results.size(), surprises);
  return surprises == 0 ? 0 : 1;
}

}  // namespace
}  // namespace ingot::conformance

int main(int argc, char** argv) {
  try {
    return ingot::conformance::run(ingot::conformance::parse(std::span(argv + 1, argc - 1)));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
