#include "cuda/ranking/ranking.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/memory.h"
#include "base/rounding.h"
#include "cuda/emit/body.h"
#include "cuda/emit/members.h"
#include "cuda/family/speeds.h"

namespace ingot::cuda {
namespace {

constexpr const char* kSetting = "capacity";
constexpr std::int64_t kLongestCounted = 64, kFan = 8, kRankingThreads = 256;

// As in ranking.cuh.
struct Runs {
  void* items;
  std::uint32_t length, total;
};
struct Round {
  Runs from, to;
  std::uint32_t fan;
  const void* need;
};

/// The runs that result when each `span` of `total` items leaves at most `kept`.
Runs runs_after(std::int64_t total, std::int64_t span, std::int64_t kept) {
  const std::int64_t length = std::min({span, kept, total});
  return {nullptr, static_cast<std::uint32_t>(length),
          static_cast<std::uint32_t>(total / span * length + std::min(total % span, length))};
}

/// The items that one block streams through. It can drop some only if what it keeps leaves it room.
std::int64_t chunk_for(std::int64_t lines, std::int64_t length, std::int64_t kept, std::int64_t capacity,
                       std::int64_t processors) {
  if (2 * kept > capacity) return capacity;
  const std::int64_t blocks = processors * std::max<std::int64_t>(2048 / capacity, 1);
  return std::max(capacity, divide_up(length, std::max<std::int64_t>(blocks / lines, 1)));
}

int merges_after(Runs runs, std::int64_t kept) {
  int count = 0;
  for (; runs.total > runs.length; ++count) runs = runs_after(runs.total, kFan * runs.length, kept);
  return count;
}

}  // namespace

std::vector<Candidate> RankingProblem::candidates(std::string_view family, const Bindings& typical,
                                                  const Target& target) const {
  const std::int64_t count = max(lines, 1).evaluate(typical), items = max(length, 1).evaluate(typical);
  const std::int64_t wanted = max(kept, 1).evaluate(typical);
  std::vector<Candidate> all;
  for (std::int64_t capacity = 128; capacity * key_bytes <= 16 << 10; capacity *= 2) {
    const std::int64_t chunk = chunk_for(count, items, wanted, capacity, target.processors);
    const Runs runs = runs_after(items, chunk, wanted);
    const auto held = static_cast<double>(std::min(capacity, items)),
               streamed = static_cast<double>(std::min(chunk, items));
    const double sorts = 1 + std::log(streamed / held) / std::log(std::max(2.0, held / static_cast<double>(wanted)));
    const double turns = std::ceil(static_cast<double>(count * divide_up(items, chunk)) / target.processors);
    const double sorting = sorts * std::pow(std::log2(held), 2) * std::max(0.02, 2e-5 * turns * held);
    const double reading = streamed * std::max(0.3 / static_cast<double>(capacity), turns * 2e-4);
    const double merging = merges_after(runs, wanted) * (4 + 2e-5 * static_cast<double>(count * runs.total));
    all.push_back(
        {{std::string(family), {{kSetting, capacity}}}, Speeds::kLaunchMicroseconds + sorting + reading + merging});
    if (capacity >= length.range().max) break;
  }
  return all;
}

std::string RankingProblem::print(const Task& task, const Tactic& tactic, std::string_view header,
                                  std::string_view members) const {
  const std::int64_t capacity = tactic.settings.at(kSetting);
  const std::string own = fmt::format("using Item = Keyed<u{}>;\n", 8 * key_bytes) +
                          print_ints({{"kCapacity", capacity}, {"kFan", kFan}}) +
                          print_extents({{"lines", lines}, {"length", length}, {"kept", kept}});
  return fmt::format("{}#include \"{}\"\n\nstruct Problem {{\n{}{}}};\n", print_arguments(task), header, indented(own),
                     indented(members)) +
         print_kernel("count", kRankingThreads, "Ranking<Problem>::count", "Round") +
         print_kernel("make_runs", capacity / 4, "Ranking<Problem>::make_runs", "Round") +
         print_kernel("merge", kRankingThreads, "Ranking<Problem>::merge", "Round");
}

RankingKernel::RankingKernel(const Loading& loading, const RankingProblem& problem)
    : OwnKernel(loading),
      count_(function("count")),
      make_runs_(function("make_runs")),
      merge_(function("merge")),
      lines_(formula(problem.lines)),
      length_(formula(problem.length)),
      kept_(formula(problem.kept)),
      capacity_(loading.tactic.settings.at(kSetting)),
      item_bytes_(std::int64_t{2} * problem.key_bytes),
      processors_(loading.gpu->target().processors) {}

std::size_t RankingKernel::workspace_bytes(const Sizes& sizes) const {
  const std::int64_t lines = sizes[lines_], length = sizes[length_], kept = sizes[kept_];
  if (lines == 0 || kept == 0) return 0;
  if (kept > length) fail(ErrorCode::invalid_argument, "cannot take the first {} of {} elements", kept, length);
  if (length > 1 << 28) fail(ErrorCode::unsupported, "A GPU sorts at most 2^28 elements at once, not {}.", length);
  const Runs runs = runs_after(length, chunk_for(lines, length, kept, capacity_, processors_), kept);
  return 2 * align_up(lines * runs.total * item_bytes_, kBufferAlignment);
}

void RankingKernel::rank(const Queue& queue, bool puts, const void* need) const {
  const std::int64_t lines = queue.sizes[lines_], length = queue.sizes[length_], kept = queue.sizes[kept_];
  if (lines == 0 || kept == 0) return;
  const auto thread_for_each = [lines](std::int64_t items) {
    return Grid{{grid_extent(divide_up(lines * items, kRankingThreads)), 1, 1}, kRankingThreads};
  };
  const std::int64_t chunk = chunk_for(lines, length, kept, capacity_, processors_);
  Round round{{.total = static_cast<std::uint32_t>(length)},
              runs_after(length, chunk, kept),
              static_cast<std::uint32_t>(chunk),
              need};
  // Rounds write to the halves of the workspace in turn, and end in the first.
  int left = merges_after(round.to, kept);
  const auto place = [&, half = RankingKernel::workspace_bytes(queue.sizes) / 2] {
    round.to.items = left == 0 && puts ? nullptr : static_cast<std::byte*>(queue.launch.workspace) + left % 2 * half;
  };
  place();
  if (length <= kLongestCounted) return queue.add(count_, thread_for_each(length), round);
  queue.add(make_runs_,
            {{grid_extent(lines * divide_up(length, chunk)), 1, 1},
             static_cast<unsigned>(capacity_ / 4),
             static_cast<unsigned>(capacity_ * item_bytes_)},
            round);
  while (left-- > 0) {
    round = {round.to, runs_after(round.to.total, kFan * round.to.length, kept), kFan, need};
    place();
    queue.add(merge_, thread_for_each(round.from.total), round);
  }
}

}  // namespace ingot::cuda
