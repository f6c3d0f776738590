#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ingot/plugin.h"
#include "runtime/run_state.h"

namespace ingot {

/// One context's instance of the plugin behind one step.
class PluginStep {
 public:
  PluginStep(const Plan& plan, const Step& step, RunState& state);

  /// Queues it on the state's stream, over the plan's buffers at these addresses.
  void run(std::span<void* const> addresses);

 private:
  void check(const char* error) const;

  const Plan& plan_;
  const Step& step_;
  RunState& state_;
  ingot_plugin plugin_;
  std::shared_ptr<void> instance_;
  std::vector<int> buffers_;  // The inputs, then the outputs.
  std::vector<ingot_tensor> tensors_;
  bool is_prepared_ = false;
  std::size_t workspace_bytes_ = 0;
  Reserve workspace_;
};

}  // namespace ingot
