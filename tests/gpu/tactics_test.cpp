// Candidates must be right whether or not the tuner would pick them.
//
// Besides Google Test's flags there are --most=N, --jobs=N, --seconds=N and --family=NAME, as in KernelFlags. With
// --time=REGEX the program times the matching layers of timed_cases() instead.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <map>

#include "conformance/runner/workers.h"
#include "cuda/select/choice.h"
#include "gpu/kernel_check.h"

namespace ingot::test {
namespace {

using conformance::Outcome;

/// Workers are forked, so they must run before any other test opens the GPU.
class Workers : public testing::Environment {
 public:
  static inline std::map<std::string, std::map<std::string_view, Outcome>> outcomes;

  void SetUp() override {
    const std::vector<std::string> names = selected_cases();
    if (names.empty()) return;
    const auto case_of = [&](int item) { return names[item % names.size()]; };
    const auto family_of = [&](int item) { return cuda::families()[item / names.size()]; };
    const auto check = [&](int item) { return check_kernels(kernel_case(case_of(item)), *family_of(item)); };
    const int count = static_cast<int>(names.size() * cuda::families().size());
    const auto report = [&](int item, const conformance::Result& result) {
      if (result.detail.empty()) return;
      fmt::print("{} by {}:\n{}\n", case_of(item), family_of(item)->name, result.detail);
      std::fflush(stdout);
    };
    std::fflush(stdout);
    const auto all =
        conformance::run_in_workers({count, check, report}, kernel_flags().jobs, 12 * kernel_flags().seconds);
    for (int item = 0; item < count; ++item) outcomes[case_of(item)][family_of(item)->name] = all[item];
  }

 private:
  static std::vector<std::string> selected_cases() {
    std::vector<std::string> names;
    const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
    for (int i = 0; i < tests.total_test_suite_count(); ++i) {
      const testing::TestSuite& suite = *tests.GetTestSuite(i);
      for (int j = 0; j < suite.total_test_count() && suite.name() == std::string_view("Tactics"); ++j) {
        if (suite.GetTestInfo(j)->should_run()) names.emplace_back(suite.GetTestInfo(j)->name());
      }
    }
    return names;
  }
};

class Tactics : public testing::Test {
 public:
  void TestBody() override {
    const char* name = testing::UnitTest::GetInstance()->current_test_info()->name();
    for (const auto& [family, outcome] : Workers::outcomes[name]) {
      if (outcome == Outcome::refused) GTEST_SKIP() << "There is no GPU.";
      if (outcome != Outcome::passed) ADD_FAILURE_AT("", -1) << family << " has the faults that are listed above";
    }
  }
};

}  // namespace
}  // namespace ingot::test

int main(int argc, char** argv) {
  using namespace ingot::test;
  for (const KernelCase& one : kernel_cases()) {
    testing::RegisterTest("Tactics", one.name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [] { return new Tactics; });
  }
  testing::InitGoogleTest(&argc, argv);
  const std::map<std::string, int*> numbers{
      {"--most", &kernel_flags().most}, {"--jobs", &kernel_flags().jobs}, {"--seconds", &kernel_flags().seconds}};
  std::optional<std::string> timed;
  for (const std::string flag : std::span(argv + 1, argc - 1)) {
    const std::string name = flag.substr(0, flag.find('=')),
                      value = flag.substr(std::min(name.size() + 1, flag.size()));
    if (name == "--time") {
      timed = value;
    } else if (name == "--family") {
      kernel_flags().family = ingot::cuda::family_named(value).name;
    } else if (numbers.contains(name) && std::strtol(value.c_str(), nullptr, 10) > 0) {
      *numbers.at(name) = std::stoi(value);
    } else if (name != "--help") {
      std::fprintf(stderr, "'%s' is not --time=REGEX, --family=NAME, --most=N, --jobs=N or --seconds=N.\n",
                   flag.c_str());
      return 1;
    }
  }
  if (timed) return time_kernels(*timed) == 0 ? 0 : 1;
  testing::AddGlobalTestEnvironment(new Workers);
  return RUN_ALL_TESTS();
}
