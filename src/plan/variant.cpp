#include "plan/variant.h"

namespace ingot {

double problem_size(const Task& task, const Bindings& symbols) {
  double size = 1;
  for (const Expr& symbol : symbols_of(task)) size *= static_cast<double>(symbol.evaluate(symbols));
  return size;
}

std::size_t way_to_run(const Routine& routine, double size) {
  for (std::size_t i = 0; i < routine.variants.size(); ++i) {
    if (routine.variants[i].least <= size && size <= routine.variants[i].most) return i + 1;
  }
  return 0;
}

}  // namespace ingot
