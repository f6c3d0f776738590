// The family of suppression.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "cuda/emit/body.h"
#include "cuda/emit/members.h"
#include "cuda/ranking/ranking.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kName = "suppression";
constexpr std::int64_t kThreads = 512;

RankingProblem problem_of(const Task& task) {
  const Shape& scores = task.inputs[1].shape;
  if (task.runs<op::Nms>()) return {scores[0] * scores[1], scores[2], scores[2]};
  return {scores[0], scores[1] * scores[2], min(scores[1] * scores[2], op::Detect::kMostCandidates)};
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!task.runs<op::Nms>() && !task.runs<op::Detect>()) return {};
  return problem_of(task).candidates(kName, typical, target);
}

std::string print_nms(const Task& task, const op::Nms& nms) {
  return print_extents({{"classes", max(task.inputs[1].shape[1], 1)}, {"room", task.outputs[0].shape[0]}}) +
         fmt::format(R"(static DEVICE bool is_wanted(const Arguments& a, Item item) {{
  return item.key != 0 && {};
}}
static DEVICE Box box(const Arguments& a, Index line, u32 index) {{
  return Box::from<{}>(a.in0 + 4 * (line / classes(a) * length(a) + index), 0);
}}
static DEVICE i64 limit(const Arguments& a) {{ return *a.in2; }}
static DEVICE float overlap(const Arguments& a) {{ return float(*a.in3); }}
static DEVICE i64* total(const Arguments& a) {{ return a.out1; }}
)",
                     task.inputs.size() > 4 ? "item.key < ~order_of(float(*a.in4))" : "true", nms.centre_format);
}

std::string print_detect(const Task& task, const op::Detect& detect) {
  const auto bits_of = [](double value) { return std::bit_cast<std::uint32_t>(static_cast<float>(value)); };
  using fmt::arg;
  return print_extents({{"classes", max(task.inputs[1].shape[2], 1)},
                        {"boxes", task.inputs[0].shape[1]},
                        {"kinds", task.inputs[0].shape[2]}}) +
         fmt::format(R"(static DEVICE bool is_wanted(const Arguments& a, Item item) {{
  return item.key != 0 && item.key <= ~order_of(__uint_as_float({least}u)) && i64(item.index % classes(a)) != {background};
}}
static DEVICE Box box(const Arguments& a, Index line, u32 index) {{
  const Index place = line * boxes(a) * kinds(a) + (kinds(a) == 1 ? index / classes(a) : index);
  return Box::from<false>(a.in0 + 4 * place, {across} ? 0 : index % classes(a));
}}
static DEVICE i64 limit(const Arguments& a) {{ return {limit}; }}
static DEVICE float overlap(const Arguments&) {{ return __uint_as_float({overlap}u); }}
)",
                     arg("least", bits_of(detect.min_score)), arg("background", detect.background),
                     arg("across", detect.across_classes), arg("limit", print(task.outputs[0].shape[1])),
                     arg("overlap", bits_of(detect.overlap)));
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  // The best score has the least key, but for NaN, whose key is 0.
  constexpr std::string_view kItem = R"(static DEVICE Item item(const Arguments& a, Index line, u32 index) {
  return {index, ~order_of(float(a.in1[line * length(a) + index]))};
}
)";
  const auto* nms = task.runs<op::Nms>();
  const std::string members = print_ints({{"kThreads", kThreads}}).append(kItem) +
                              (nms ? print_nms(task, *nms) : print_detect(task, *task.runs<op::Detect>()));
  return problem_of(task).print(task, tactic, "suppression.cuh", members) +
         print_kernel("suppress", kThreads, "Suppression<Problem>::suppress", "int*") +
         print_kernel("list", kThreads,
                      nms ? "Suppression<Problem>::list_selections" : "Suppression<Problem>::list_positions", "int*");
}

class SuppressionKernel final : public RankingKernel {
 public:
  explicit SuppressionKernel(const Loading& loading)
      : RankingKernel(loading, problem_of(loading.task)), suppress_(function("suppress")), list_(function("list")) {
    const Task& task = loading.task;
    const Expr lines = problem_of(task).lines;
    const Shape &boxes = task.inputs[0].shape, &scores = task.inputs[1].shape;
    lines_ = listers_ = formula(lines);
    if (task.runs<op::Nms>()) {
      matches_ = formula(1);
      listers_ =
          formula(min(max(lines, 1 + task.outputs[0].shape[0] / kThreads), 2 * loading.gpu->target().processors));
    } else {
      matches_ = formula(both(both(equal(boxes[0], scores[0]), equal(boxes[1], scores[1])),
                              both(either(equal(boxes[2], 1), equal(boxes[2], scores[2])), equal(boxes[3], 4))));
    }
  }

 private:
  std::size_t workspace_bytes(const Sizes& sizes) const override {
    if (sizes[matches_] == 0)
      fail(ErrorCode::invalid_argument, "the shape of the boxes does not match that of the scores");
    return RankingKernel::workspace_bytes(sizes) + sizes[lines_] * sizeof(int);
  }

  void run(const Queue& queue) const override {
    rank(queue);
    queue.add(suppress_, {{grid_extent(queue.sizes[lines_]), 1, 1}, kThreads}, after_ranking(queue));
    queue.add(list_, {{grid_extent(queue.sizes[listers_]), 1, 1}, kThreads}, after_ranking(queue));
  }

  Function suppress_, list_;
  Formula lines_, listers_, matches_;
};

}  // namespace

extern const Family kSuppression{kName, candidates, source, load_as<SuppressionKernel>};

}  // namespace ingot::cuda
