// Checks and times the kernels of single cases. Each function is one item of work for a process that may be lost.
#pragma once

#include "conformance/runner/check.h"
#include "cuda/family/family.h"
#include "support/kernel_cases.h"

namespace ingot::test {

struct KernelFlags {
  int most = 5;        ///< Candidates of one family for one task: the best guesses, and a seeded sample of the rest.
  int jobs = 1;        ///< Processes.
  int seconds = 5;     ///< That one launch may take.
  std::string family;  ///< If not empty, the only one to check.
};
KernelFlags& kernel_flags();

std::vector<cuda::Candidate> best_first(std::vector<cuda::Candidate> candidates);
Executor& shared_executor();

/// Runs a family's candidates for each task of a case at several sizes. They must match the reference, write nothing
/// else, and give the same bits twice. The outcome is `refused` if there is no GPU, and `failed` if it is now spoilt.
conformance::Result check_kernels(const KernelCase& one, const cuda::Family& family);

/// Prints the times of the candidates for each timed case whose name matches. Returns the number of failures.
int time_kernels(const std::string& pattern);

}  // namespace ingot::test
