#include "cuda/device/known_gpus.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <utility>

#include "base/fail.h"

namespace ingot::cuda {

Target as_requested(Target real) {
  constexpr int kNewestInstructions = 90;  // Later GPUs are given none that Hopper lacks.
  const char* name = std::getenv("INGOT_ACT_AS");
  if (name == nullptr || *name == '\0') return real;
  const auto found = known_gpus().find(name);
  if (found == known_gpus().end()) {
    fail(ErrorCode::invalid_argument, "INGOT_ACT_AS is '{}'. Give one of {}, or leave it unset.", name,
         fmt::join(std::views::keys(known_gpus()), ", "));
  }
  const Target& role = found->second;
  if (std::min(role.architecture, kNewestInstructions) > real.architecture || role.shared_bytes > real.shared_bytes) {
    fail(ErrorCode::invalid_argument,
         "{} lacks the instructions or the shared memory to act as {}. Unset INGOT_ACT_AS.", real.model, role.model);
  }
  real.model += " as " + found->first;
  real.stand_in_architecture = std::exchange(real.architecture, role.architecture);
  real.shared_bytes = role.shared_bytes;
  return real;
}

}  // namespace ingot::cuda
