#include "cuda/select/choice.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "base/fail.h"
#include "cuda/device/known_gpus.h"
#include "plan/sparse_layers.h"

namespace ingot::cuda {
namespace {

/// By effort. Each family's best comes on top of these.
constexpr std::array<std::size_t, 6> kMostCandidates{1, 2, 3, 5, 12, SIZE_MAX};
/// Its estimates were fitted to measured times. A fifth guess gains 0.1% there, and up to 2% with the other kernels.
constexpr std::array<std::size_t, 6> kMostForHopper{1, 2, 3, 4, 12, SIZE_MAX};
/// A candidate whose estimate is this many times the best one is not timed.
constexpr double kHopeless = 2.2;

bool is_library(const Family& family) { return family.library != nullptr; }

bool is_requested(const Family& family) {
  const char* names = std::getenv("INGOT_TACTICS");
  return names && ("," + std::string(names) + ",").find("," + std::string(family.name) + ",") != std::string::npos;
}

/// Merely asking a library for candidates would load it. On a stand-in, it would use all that the hardware has. And it
/// would compute spare rows, which no timing shows.
bool is_needless_library(const Family& family, const Task& task, const Bindings& typical, const Target& target) {
  return is_library(family) &&
         (is_stand_in(target) || task.has_spare_rows() ||
          (!family.yields_to.empty() && !family_named(family.yields_to).offer(task, typical, target).empty()));
}

/// Fastest first, except that an untimed build never comes to depend on a library.
std::vector<Candidate> ranked_candidates(const Task& task, const Bindings& typical, int effort, const Target& target) {
  const auto gather = [&](const Task& subject, auto wanted) {
    std::vector<Candidate> all;
    for (const Family* family : families()) {
      if (!wanted(*family) || is_needless_library(*family, subject, typical, target)) continue;
      std::ranges::move(family->offer(subject, typical, target), std::back_inserter(all));
    }
    return all;
  };
  std::vector<Candidate> all = gather(task, is_requested);
  // A pair must not take its first part away from the families that were asked for.
  if (all.empty() && (!task.is_pair() || gather(task.parts[0], is_requested).empty())) {
    all = gather(task, [effort](const Family& family) { return effort > 0 || !is_library(family); });
  }

  std::ranges::stable_sort(all, {}, &Candidate::microseconds);
  // Estimates of different families are too rough to overrule what is known.
  std::set<std::string> offered;
  for (const Candidate& one : all) offered.insert(one.tactic.kernel);
  std::ranges::stable_partition(
      all, [&](const Candidate& one) { return !offered.contains(std::string(family_of(one.tactic).yields_to)); });
  const auto own = std::ranges::find_if(all, [](const Candidate& one) { return !is_library(family_of(one.tactic)); });
  if (own != all.end()) std::rotate(all.begin(), own, own + 1);
  return all;
}

}  // namespace

bool may_pair() {
  return std::getenv("INGOT_TACTICS") == nullptr || std::ranges::any_of(families(), [](const Family* family) {
           return family->runs_pairs && is_requested(*family);
         });
}

Expr when_to_bypass(const Task& bypass, const Target& target) {
  for (const Family* family : families()) {
    if (family->when_to_bypass == nullptr || (std::getenv("INGOT_TACTICS") != nullptr && !is_requested(*family)))
      continue;
    if (Expr condition = family->when_to_bypass(bypass, target); condition != 0) return condition;
  }
  return 0;
}

double estimate_best(const Task& task, const Bindings& typical, const Target& target) {
  const std::vector<Candidate> ranked = ranked_candidates(task, typical, 0, target);
  return ranked.empty() ? std::numeric_limits<double>::infinity() : ranked[0].microseconds;
}

std::vector<Tactic> choose_tactics(const Task& task, const Bindings& typical, int effort, const Target& target) {
  const std::vector<Candidate> ranked = ranked_candidates(task, typical, effort, target);
  if (ranked.empty()) fail(ErrorCode::internal, "No GPU kernel can run this task:\n{}", text(task));
  const std::size_t most =
      (target.architecture == 90 ? kMostForHopper
                                 : kMostCandidates)[std::clamp<int>(effort, 0, kMostCandidates.size() - 1)];
  std::vector<Tactic> chosen;
  std::set<std::string_view> seen;
  // Sparse kernels come on top of the others, so that allowing them can lose nothing.
  std::size_t dense_count = 0, sparse_count = 0;
  for (const auto& [tactic, microseconds] : ranked) {
    const bool leads_family = seen.insert(tactic.kernel).second;
    if (most != SIZE_MAX && seen.contains(family_of(tactic).yields_to)) continue;
    const bool has_a_chance = microseconds <= kHopeless * ranked.front().microseconds;
    std::size_t& count = is_sparse(tactic) ? sparse_count : dense_count;
    if (most == SIZE_MAX || (has_a_chance && (count < most || (leads_family && effort > 0)))) {
      chosen.push_back(tactic);
      ++count;
    }
  }
  return chosen;
}

}  // namespace ingot::cuda
