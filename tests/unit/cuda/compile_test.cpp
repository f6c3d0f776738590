// NVRTC needs no GPU, so every kernel family is compiled here, for every architecture that it serves.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <regex>

#include "base/system.h"
#include "cuda/backend.h"
#include "cuda/device/nvrtc.h"
#include "cuda/select/choice.h"
#include "ingot/error.h"
#include "plan/sparse_layers.h"
#include "support/cuda_targets.h"
#include "support/expectations.h"
#include "support/kernel_cases.h"
#include "verify/family_checks.h"

namespace ingot::test {
namespace {

/// The best guess for each heavy task of a case, or the best sparse one.
std::vector<Routine> best_routines(const KernelCase& one, const Target& target) {
  std::vector<Routine> routines = one.plan(cuda::backend(), target).routines;
  const auto is_heavy = [](const Routine& routine) { return routine.task.main().anchor.has_value(); };
  if (std::ranges::any_of(routines, is_heavy)) std::erase_if(routines, std::not_fn(is_heavy));
  for (Routine& routine : routines) {
    const std::vector<Tactic> tactics =
        cuda::backend().tactics(routine.task, typical_sizes(), one.is_sparse ? 5 : 0, target);
    const auto sparse = std::ranges::find_if(tactics, is_sparse);
    routine.tactic = sparse != tactics.end() ? *sparse : tactics.at(0);
  }
  return routines;
}

/// Warnings count as failures, unless only a few registers are spilled.
void expect_clean(const KernelCase& one, const Target& target) {
  // Google Test's own patterns have no groups on Windows.
  const std::regex small_spill("ptxas warning : Registers are spilled [^,]*, [0-9]{1,2} bytes spill stores[^:]*");
  for (const auto& [task, tactic, code, variants] : best_routines(one, target)) {
    const std::string name = one.name + " for " + target.model + " by " + text(tactic);
    try {
      const std::string source = cuda::family_of(tactic).source(task, tactic, target);
      const std::string warnings = cuda::compile_source(source, target).warnings;
      EXPECT_TRUE(warnings.empty() || std::regex_match(warnings, small_spill)) << name << ": " << warnings;
    } catch (const Error& error) {
      ADD_FAILURE() << name << ": " << error.what();
    }
  }
}

TEST(Kernels, CompileForHopper) {
  parallel_for(kernel_cases().size(), [](std::size_t i) { expect_clean(kernel_cases()[i], h100()); });
}

TEST(Kernels, CompileForTheOtherArchitectures) {
  std::vector<Target> targets;
  for (const char* name : {"t4", "a100", "rtx3060", "l4", "rtx5090"}) targets.push_back(cuda::known_gpus().at(name));
  const std::array names{"conv_3x3",
                         "conv_depthwise",
                         "dense_large_gelu",
                         "attention_masked",
                         "layer_norm",
                         "int8_ragged",
                         "fp8_conv",
                         "sort_first_few",
                         "nms",
                         "scan_long",
                         "scatter_rows",
                         "fourier_real",
                         "lstm",
                         "packed_4_bits",
                         "few_rows_gated",
                         "few_queries",
                         "stem_pooled",
                         "chain_ragged",
                         "sparse_conv_3x3",
                         "sparse_int8_dense",
                         "padded_classifier"};
  parallel_for(targets.size() * names.size(),
               [&](std::size_t i) { expect_clean(kernel_case(names[i % names.size()]), targets[i / names.size()]); });
}

TEST(Kernels, AreLeftAsPtxForAGpuThatIsNewerThanNvrtc) {
  Target future = cuda::known_gpus().at("rtx5090");
  future.architecture = 990;
  const Routine routine = best_routines(kernel_case("dense_gelu"), future).at(0);
  const std::string code = cuda::backend().compile(routine.task, routine.tactic, future);
  EXPECT_THAT(code, testing::AllOf(testing::HasSubstr("\n.target sm_"), testing::HasSubstr("mma.sync")));
}

TEST(SelfTest, ReachesEveryFamily) {
  std::set<std::string, std::less<>> reached;
  for (const Target& target : {h100(), cuda::known_gpus().at("t4"), cuda::known_gpus().at("rtx3060")}) {
    for (const Routine& routine : routines_to_check(cuda::backend(), target)) reached.insert(routine.tactic.kernel);
  }
  for (const cuda::Family* family : cuda::families()) EXPECT_TRUE(reached.contains(family->name)) << family->name;
}

TEST(Kernels, ACachedFileOfVersion1IsUsedAndADamagedOneIsNot) {
  const TemporaryFolder cache;
  const Variable variable("INGOT_CACHE_DIR", cache.path().string());
  const std::string source = R"(extern "C" __global__ void fresh() {})", fresh = cuda::compile_cached(source, h100());
  const std::filesystem::path file = std::filesystem::directory_iterator(cache.path() / "kernels")->path();
  std::filesystem::copy(INGOT_FIXTURES "/version1/kernel.cache", file,
                        std::filesystem::copy_options::overwrite_existing);
  EXPECT_THAT(cuda::compile_cached(source, h100()), testing::HasSubstr(".text.nest"));
  std::filesystem::resize_file(file, 100);
  EXPECT_EQ(cuda::compile_cached(source, h100()), fresh);
}

}  // namespace
}  // namespace ingot::test
