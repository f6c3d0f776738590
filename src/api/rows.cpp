#include "api/state.h"
#include "verify/independence.h"

namespace ingot {

bool Engine::rows_are_independent() const {
  return translating_errors("following the batch through the graph",
                            [&] { return ingot::rows_are_independent(state_->whole_model().graph); });
}

}  // namespace ingot
