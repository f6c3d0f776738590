// Sorts, and the first few of a sort.
#include <fmt/format.h>

#include "cuda/emit/body.h"
#include "cuda/ranking/ranking.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kName = "sort";

Expr after_axis(const Task& task) {
  return product(std::span(task.inputs[0].shape).subspan(task.runs<op::Sort>()->axis + 1));
}

RankingProblem problem_of(const Task& task) {
  const Operand& input = task.inputs[0];
  const int axis = task.runs<op::Sort>()->axis;
  return {product(std::span(input.shape).first(axis)) * after_axis(task), input.shape[axis],
          task.outputs[0].shape[axis], size_of(compute_type(input.dtype)) == 8 ? 8 : 4};
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  return task.runs<op::Sort>() ? problem_of(task).candidates(kName, typical, target) : std::vector<Candidate>();
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  return problem_of(task).print(
      task, tactic, "ranking.cuh",
      fmt::format(R"(static DEVICE Index address(const Arguments& a, Index line, Index index, Index extent) {{
  const Index inner = {};
  return (line / inner * extent + index) * inner + line % inner;
}}
static DEVICE Item item(const Arguments& a, Index line, u32 index) {{
  return {{index, {}order_of(static_cast<{}>(a.in0[address(a, line, index, length(a))]))}};
}}
static DEVICE bool is_wanted(const Arguments&, Item) {{ return true; }}
static DEVICE void put(const Arguments& a, Index line, u32 rank, Item item) {{
  a.out0[address(a, line, rank, kept(a))] = item.index;
}}
)",
                  print(max(after_axis(task), 1)), task.runs<op::Sort>()->descending ? "~" : "",
                  sum_type(task.inputs[0].dtype)));
}

class SortKernel final : public RankingKernel {
 public:
  explicit SortKernel(const Loading& loading) : RankingKernel(loading, problem_of(loading.task)) {}

 private:
  void run(const Queue& queue) const override { rank(queue, true); }
};

}  // namespace

extern const Family kSort{kName, candidates, source, load_as<SortKernel>};

}  // namespace ingot::cuda
