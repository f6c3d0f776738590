// The family of scatter.cuh.
#include "base/fail.h"
#include "base/rounding.h"
#include "cuda/emit/lanes.h"
#include "cuda/emit/members.h"
#include "cuda/ranking/ranking.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kName = "scatter";
constexpr std::int64_t kThreads = 128, kBucket = 8;
constexpr int kLevels = 3;

/// As in scatter.cuh.
struct Segments {
  void* starts;
  std::array<void*, kLevels> spans;
  void *counts, *buckets;
  std::int64_t level;
};

RankingProblem problem_of(const Task& task) { return {1, task.inputs[1].shape[0], task.inputs[1].shape[0]}; }

std::int64_t lanes_of(const Operand& data) {
  auto lanes = static_cast<std::int64_t>(16 / size_of(data.dtype));
  while (data.shape[1] % lanes != 0) lanes /= 2;
  return lanes;
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  return task.runs<op::Scatter>() ? problem_of(task).candidates(kName, typical, target) : std::vector<Candidate>();
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const Operand& data = task.inputs[0];
  const std::string members = print_combiner(task.runs<op::Scatter>()->reduction, compute_type(data.dtype)) +
                              print_ints({{"kLanes", lanes_of(data)}, {"kBucket", kBucket}}) +
                              print_extents({{"rows", data.shape[0]}, {"width", max(data.shape[1], lanes_of(data))}}) +
                              R"(static DEVICE Item item(const Arguments& a, Index, u32 index) {
  return {index, u32(min(u64(a.in1[index]), u64(rows(a))))};
}
static DEVICE bool is_wanted(const Arguments&, Item) { return true; }
)";
  std::string text = problem_of(task).print(task, tactic, "scatter.cuh", members);
  for (const std::string name : {"empty_buckets", "fill_buckets", "find_starts", "combine_spans", "combine_rows"}) {
    text += print_kernel(name, kThreads, "Scatter<Problem>::" + name, "Segments");
  }
  return text;
}

class ScatterKernel final : public RankingKernel {
 public:
  explicit ScatterKernel(const Loading& loading)
      : RankingKernel(loading, problem_of(loading.task)),
        empty_buckets_(function("empty_buckets")),
        fill_buckets_(function("fill_buckets")),
        find_starts_(function("find_starts")),
        combine_spans_(function("combine_spans")),
        combine_rows_(function("combine_rows")) {
    const Operand& data = loading.task.inputs[0];
    const Expr groups = data.shape[1] / lanes_of(data);
    rows_ = formula(data.shape[0]);
    updates_ = formula(loading.task.inputs[1].shape[0]);
    threads_[0] = formula(data.shape[0] * groups);
    Expr bytes = ceil_div(data.shape[0] + 1, 4) * 16;
    for (int level = 1; level <= kLevels; ++level) {
      const Expr threads = loading.task.inputs[1].shape[0] / (1 << 5 * level) * groups;
      threads_[level] = formula(threads);
      offsets_[level - 1] = formula(bytes);
      bytes = bytes + 32 * threads;
    }
    offsets_[kLevels] = formula(bytes);
  }

 private:
  std::size_t workspace_bytes(const Sizes& sizes) const override {
    if (sizes[rows_] >= UINT32_MAX)
      fail(ErrorCode::unsupported, "A GPU scatters into fewer than 2^32 rows, not {}.", sizes[rows_]);
    return RankingKernel::workspace_bytes(sizes) + sizes[offsets_[kLevels]] +
           (tries_buckets(sizes) ? 4 * (sizes[rows_] + 1) * (1 + kBucket) : 0);
  }

  /// With at most one update to a row on average, chance alone seldom fills a bucket.
  bool tries_buckets(const Sizes& sizes) const {
    constexpr std::int64_t kQuicklySorted = 4096;
    return sizes[updates_] > kQuicklySorted && sizes[updates_] <= sizes[rows_] && sizes[rows_] <= 64 * sizes[updates_];
  }

  void run(const Queue& queue) const override {
    const auto grid_of = [](std::int64_t threads) {
      return Grid{{grid_extent(divide_up(threads, kThreads)), 1, 1}, kThreads};
    };
    const std::int64_t rows = queue.sizes[rows_];
    Segments segments{after_ranking(queue)};
    const std::uint32_t* has_overflowed = nullptr;
    if (tries_buckets(queue.sizes)) {
      auto* counts = static_cast<std::uint32_t*>(segments.starts) + queue.sizes[offsets_[kLevels]] / 4;
      segments.counts = counts;
      segments.buckets = counts + rows + 1;
      has_overflowed = counts + rows;
      queue.add(empty_buckets_, grid_of(rows + 1), segments);
      queue.add(fill_buckets_, grid_of(queue.sizes[updates_]), segments);
    }
    rank(queue, false, has_overflowed);
    for (int i = 0; i < kLevels; ++i)
      segments.spans[i] = static_cast<std::byte*>(segments.starts) + queue.sizes[offsets_[i]];
    queue.add(find_starts_, grid_of(rows + 1), segments);
    while (++segments.level <= kLevels)
      queue.add(combine_spans_, grid_of(queue.sizes[threads_[segments.level]]), segments);
    queue.add(combine_rows_, grid_of(queue.sizes[threads_[0]]), segments);
  }

  Function empty_buckets_, fill_buckets_, find_starts_, combine_spans_, combine_rows_;
  Formula rows_, updates_;
  std::array<Formula, kLevels + 1> threads_, offsets_;
};

}  // namespace

extern const Family kScatter{kName, candidates, source, load_as<ScatterKernel>};

}  // namespace ingot::cuda
