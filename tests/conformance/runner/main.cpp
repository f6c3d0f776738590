// ingot-conformance: runs folders in ONNX's test layout, and prints the failures and a count.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <thread>

#include "conformance/runner/workers.h"
#include "onnx/rule/operators.h"

namespace ingot::conformance {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUsage = R"(Usage: ingot-conformance FOLDER... [OPTIONS]
Each FOLDER holds model.onnx and test_data_set_N/, or holds such folders.
  --device=cpu|cuda|N  --fp16  --effort=0..5  --jobs=N  --timeout=SECONDS (for each model)
  --reference          run the imported graph on the reference evaluator, with no back end
  --compile            only plan for an H100 and compile the kernels, which needs no GPU
  --rtol=X --atol=X    tolerances for each element (1e-3 and 1e-7)
  --norm=X             instead, bound the norm of the difference over the norm of the expected output
  --expected=FILE      the tests that must still fail, and how
  --verbose            list the tests that pass too
With --operators alone, it prints the importer's table: a name, a tab and a note on each line.
)";

std::string_view name_of(Outcome outcome) {
  return std::array{"passed", "refused", "wrong", "failed"}[static_cast<int>(outcome)];
}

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
      {"--reference", [&] { settings.mode = Mode::reference; }},
      {"--compile", [&] { settings.mode = Mode::compile; }},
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
  const auto expected = [&](int index) -> std::string_view {
    const auto listed = command.expected.find(command.folders[index].filename().string());
    return listed == command.expected.end() ? name_of(Outcome::passed) : listed->second;
  };
  const auto report = [&](int index, const Result& result) {
    const bool surprising = name_of(result.outcome) != expected(index);
    if (!surprising && !command.verbose) return;
    const bool listed = surprising && expected(index) != name_of(Outcome::passed);
    fmt::print("{} {}: {:.1500}{}\n", name_of(result.outcome), command.folders[index].filename().string(),
               result.detail, listed ? fmt::format(" (listed as {})", expected(index)) : "");
    std::fflush(stdout);
  };
  const Work work{static_cast<int>(command.folders.size()),
                  [&](int index) { return check(command.folders[index], command.settings); }, report};
  const std::vector<Outcome> outcomes = run_in_workers(work, command.jobs, command.timeout);
  int surprises = 0;
  for (int index = 0; index < work.count; ++index) surprises += name_of(outcomes[index]) != expected(index) ? 1 : 0;
  fmt::print("{} of {} passed; {} results were unexpected\n", std::ranges::count(outcomes, Outcome::passed), work.count,
             surprises);
  return surprises == 0 ? 0 : 1;
}

int list_operators() {
  for (const importer::Operator& row : importer::all_operators()) fmt::print("{}\t{}\n", row.name, row.note);
  return 0;
}

}  // namespace
}  // namespace ingot::conformance

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--operators") return ingot::conformance::list_operators();
  try {
    return ingot::conformance::run(ingot::conformance::parse(std::span(argv + 1, argc - 1)));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
