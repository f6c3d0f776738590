// Refitting for the sake of graphs that the caller has captured, which hold the addresses of the old weights.
#include "runtime/overwrite.h"

#include "api/state.h"
#include "runtime/modules.h"

namespace ingot {

void Engine::write_weights_over(const Engine& earlier, const Stream& stream) const {
  const auto &fresh = state_->programs, &old = earlier.state_->programs;
  if (device() == Device::cpu() || device() != earlier.device() || device() != stream.device() ||
      fresh.size() != old.size()) {
    fail(ErrorCode::invalid_argument, "weights can be written only over an engine's own forerunner, on its GPU");
  }
  std::vector<DeviceCopy> copies;
  for (std::size_t profile = 0; profile < old.size(); ++profile) {
    const auto more = copies_of_weights(*fresh[profile], *old[profile]);
    if (!more) {
      fail(ErrorCode::unsupported,
           "the new weights need other kernels than those in a graph that was captured from this engine, as happens "
           "when it was built with placeholders such as zeros. Destroy the contexts that were captured, refit, and "
           "capture again");
    }
    copies.insert(copies.end(), more->begin(), more->end());
  }
  Executor& executor = executor_for(device(), stream.handle());
  const auto entered = executor.enter();
  for (const auto& [to, from, bytes] : copies) executor.copy(to, from, bytes, stream.handle());
  executor.synchronize(stream.handle());
}

}  // namespace ingot
