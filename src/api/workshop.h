#pragma once

#include "api/state.h"
#include "calibrate/workshop.h"

namespace ingot {

class EngineWorkshop final : public Workshop {
 public:
  using Workshop::Workshop;
  Run plain(Graph portable) override;
  Run candidate(Model model, int effort) override;

  std::shared_ptr<Engine::State> last_candidate;
};

}  // namespace ingot
