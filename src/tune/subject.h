// All that the tuner knows of one task, at every size at which it is tried.
#pragma once

#include <list>

#include "tune/contest.h"

namespace ingot {

struct Subject {
  Task task;
  std::map<std::string, Contender> contenders;  ///< By the tactic's text.
  std::list<Contest> contests;                  ///< The first is at the typical size.
  bool is_compared = false;                     ///< A pair or its part, so timed even if it has only one tactic.
};

/// Symbols that `values` lacks get a guess.
Problem problem_at(const Task& task, const Bindings& values);
const Contest* find_contest(const Subject& subject, const Problem& problem);
/// Each size's winner serves as far as the geometric mean of it and the next size.
std::vector<Variant> variants_of(const Subject& subject);
/// The winner, and those so close behind that they might win among their real neighbours.
std::vector<const Contest::Entrant*> finalists_of(const Contest& contest);

}  // namespace ingot
