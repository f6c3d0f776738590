// The family of scan.cuh: running sums, and the positions of a mask's true elements.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/rounding.h"
#include "cuda/emit/body.h"
#include "cuda/emit/lanes.h"
#include "cuda/emit/members.h"
#include "cuda/family/plain_launches.h"
#include "cuda/family/speeds.h"

namespace ingot::cuda {
namespace {

struct Teaming {
  std::int64_t team, threads;
  std::int64_t run = 4;  ///< Neighbouring elements for each member.
  INGOT_FIELDS("scan", team, threads, run)
};

struct Lines {
  explicit Lines(const Task& task) {
    const Shape& shape = task.inputs[0].shape;
    if (task.runs<op::Compact>()) {
      length = shape[0];
    } else {
      std::tie(count, length, inner) = std::tuple(shape[0] * shape[2], shape[1], shape[2]);
    }
  }
  Expr blocks(const Teaming& teaming) const { return ceil_div(count, teaming.threads / teaming.team); }

  Expr count = 1, length, inner = 1;
};

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!task.runs<op::Scan>() && !task.runs<op::Compact>()) return {};
  const Lines lines(task);
  const std::int64_t length = max(lines.length, 1).evaluate(typical), count = max(lines.count, 1).evaluate(typical);
  const double bytes = cost_of(task, typical).bytes;
  std::vector<Candidate> all;
  for (const Teaming& teaming : {Teaming{1, 128, 8}, {8, 256}, {32, 256}, {256, 256}, {1024, 1024}}) {
    const std::int64_t blocks = divide_up(count, teaming.threads / teaming.team),
                       tiles = divide_up(length, teaming.team * teaming.run);
    const std::int64_t most_parts = std::clamp<std::int64_t>(1024 * target.processors / (blocks * teaming.threads), 1,
                                                             std::min(tiles, 16 * teaming.team));
    // Neighbouring threads read neighbouring memory only if there are enough of them along it.
    const std::int64_t together = lines.inner == 1 ? std::min(teaming.team * teaming.run, length)
                                                   : std::min(teaming.threads / teaming.team, count);
    const double scattering = together >= std::min<std::int64_t>(lines.inner == 1 ? length : count, 16) ? 1 : 3;
    for (const std::int64_t parts : std::set<std::int64_t>{1, most_parts}) {
      const double waves = std::ceil(static_cast<double>(blocks * parts * teaming.threads) / 2048 / target.processors);
      const double waiting = waves * static_cast<double>(divide_up(tiles, parts)) * (teaming.team > 32 ? 1 : 0.6);
      const double time = std::max(waiting, scattering * bytes / speeds_of(target).memory_bytes) + 0.1 * waiting;
      all.push_back(
          {in_parts(to_tactic(teaming), parts), Speeds::kLaunchMicroseconds + (parts > 1 ? 2 + 1.5 * time : time)});
    }
  }
  return all;
}

std::string print_running_sum(const Task& task, const op::Scan& scan) {
  return print_combiner(scan.reduction, task.inputs[0].dtype) +
         fmt::format(R"(static DEVICE Index address(const Arguments& a, Index line, Index i) {{
  return (line / inner(a) * length(a) + {}) * inner(a) + line % inner(a);
}}
static DEVICE Sum load(const Arguments& a, Index line, Index i) {{ return a.in0[address(a, line, i)]; }}
static DEVICE void store(const Arguments& a, Index line, Index i, Sum before, Sum own, Sum) {{
  a.out0[address(a, line, i)] = {};
}}
)",
                     scan.reverse ? "length(a) - 1 - i" : "i", scan.exclusive ? "before" : "combine(before, own)");
}

std::string print_compact() {
  return print_combiner(Reduction::sum, DType::i64) +
         R"(static DEVICE Sum load(const Arguments& a, Index, Index i) { return a.in0[i]; }
static DEVICE void store(const Arguments& a, Index, Index i, Sum before, Sum own, Sum total) {
  if (own != 0) a.out0[before] = i;
  if (i >= total) a.out0[i] = 0;
}
static DEVICE void store_total(const Arguments& a, Sum total) { *a.out1 = total; }
)";
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const auto teaming = from_tactic<Teaming>(tactic);
  const Lines lines(task);
  const auto* scan = task.runs<op::Scan>();
  const std::string members =
      print_settings(teaming) + print_ints({{"kParts", parts_of(tactic)}}) +
      print_bools({{"kIsContiguous", lines.inner == 1}, {"kNeedsTotal", scan == nullptr}}) +
      print_extents({{"lines", lines.count}, {"length", lines.length}, {"inner", max(lines.inner, 1)}}) +
      (scan ? print_running_sum(task, *scan) : print_compact());
  return fmt::format("{}#include \"scan.cuh\"\n\nstruct Problem {{\n{}}};\n", print_arguments(task),
                     indented(members)) +
         (parts_of(tactic) > 1 ? print_kernel("add_up", teaming.threads, "Scan<Problem>::add_up") : "") +
         print_kernel("run", teaming.threads, "Scan<Problem>::run");
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const auto teaming = from_tactic<Teaming>(loading.tactic);
  const Lines lines(loading.task);
  const std::int64_t parts = parts_of(loading.tactic);
  PlainLaunches step;
  if (parts > 1) step = {{{lines.blocks(teaming), teaming.threads, 0, parts, "add_up"}}, {}, lines.count * parts * 8};
  step.launches.push_back({lines.blocks(teaming), teaming.threads, 0, parts});
  return load_plain(loading, loading.task, step);
}

}  // namespace

extern const Family kScan{Teaming::kName, candidates, source, load};

}  // namespace ingot::cuda
