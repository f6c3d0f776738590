#include "tune/subject.h"

#include <algorithm>
#include <cmath>

#include "plan/variant.h"
#include "tune/tuning_sizes.h"

namespace ingot {

Problem problem_at(const Task& task, const Bindings& values) {
  Problem problem{task, {}};
  for (const Expr& symbol : symbols_of(task))
    problem.symbols[symbol.atom()->id] = value_or_guess(*symbol.atom(), values);
  return problem;
}

const Contest* find_contest(const Subject& subject, const Problem& problem) {
  const auto is_same = [&](const Contest& contest) { return contest.problem.symbols == problem.symbols; };
  const auto found = std::ranges::find_if(subject.contests, is_same);
  return found == subject.contests.end() ? nullptr : &*found;
}

std::vector<Variant> variants_of(const Subject& subject) {
  std::map<double, const Contender*> winners;
  for (const Contest& contest : subject.contests) {
    if (contest.winner && subject.contests.size() > 1)
      winners.emplace(problem_size(subject.task).evaluate(contest.problem.symbols), contest.winner);
  }
  std::vector<Variant> variants;
  double least = 0;
  for (auto size = winners.begin(); size != winners.end(); ++size) {
    const auto next = std::next(size);
    if (next != winners.end() && next->second == size->second) continue;
    const double most = next == winners.end() ? Contest::kNever : std::floor(std::sqrt(size->first * next->first));
    const Contender* winner = size->second;
    if (winner != subject.contests.front().winner) variants.push_back({winner->tactic, winner->code, least, most});
    least = most + 1;
  }
  return variants;
}

std::vector<const Contest::Entrant*> finalists_of(const Contest& contest) {
  constexpr std::size_t kMostFinalists = 5;
  constexpr double kClose = 1.1, kCloseMicroseconds = 1.5;
  std::vector<const Contest::Entrant*> finalists = contest.ranking();
  const double limit = kClose * finalists[0]->microseconds + kCloseMicroseconds;
  finalists.resize(limit == Contest::kNever ? 1 : std::min(finalists.size(), kMostFinalists));
  std::erase_if(finalists, [&](const Contest::Entrant* entrant) { return entrant->microseconds > limit; });
  return finalists;
}

}  // namespace ingot
