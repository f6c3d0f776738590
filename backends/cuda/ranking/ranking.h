// The host's side of ranking.cuh, for the families that begin by sorting.
#pragma once

#include "cuda/family/own_kernel.h"

namespace ingot::cuda {

/// Of each of so many lines, the `kept` least items.
struct RankingProblem {
  Expr lines, length, kept;
  int key_bytes = 4;

  /// They differ in how many items a block holds.
  std::vector<Candidate> candidates(std::string_view family, const Bindings& typical, const Target& target) const;
  /// A source up to the end of the ranking's kernels. `header` includes ranking.cuh, and `members` complete `struct
  /// Problem`.
  std::string print(const Task& task, const Tactic& tactic, std::string_view header, std::string_view members) const;
};

class RankingKernel : public OwnKernel {
 protected:
  RankingKernel(const Loading& loading, const RankingProblem& problem);

  std::size_t workspace_bytes(const Sizes& sizes) const override;
  /// Gives the result, [lines][kept] at the start of the workspace, or else hands it to `Problem::put`.
  /// It does nothing if `need` points to a u32 on the device that is 0 by then.
  void rank(const Queue& queue, bool puts = false, const void* need = nullptr) const;
  /// The rest of the workspace follows RankingKernel::workspace_bytes().
  void* after_ranking(const Queue& queue) const {
    return static_cast<std::byte*>(queue.launch.workspace) + RankingKernel::workspace_bytes(queue.sizes);
  }

 private:
  Function count_, make_runs_, merge_;
  Formula lines_, length_, kept_;
  std::int64_t capacity_, item_bytes_, processors_;
};

}  // namespace ingot::cuda
