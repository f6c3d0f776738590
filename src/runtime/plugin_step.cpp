#include "runtime/plugin_step.h"

#include <utility>

#include "base/fail.h"
#include "plan/text.h"
#include "plugin/registry.h"

namespace ingot {

PluginStep::PluginStep(const Plan& plan, const Step& step, RunState& state)
    : plan_(plan),
      step_(step),
      state_(state),
      plugin_(plugin_for(std::get<op::Plugin>(*step.host_op).name)),
      buffers_(step.inputs) {
  buffers_.insert(buffers_.end(), step.outputs.begin(), step.outputs.end());
  for (const int buffer : buffers_) {
    const Type& type = plan.buffers[buffer].type;
    tensors_.push_back({static_cast<int>(type.dtype), static_cast<int>(type.shape.size())});
  }
  if (plugin_.open == nullptr) return;
  const auto& [name, saved] = std::get<op::Plugin>(*step.host_op);
  const auto entered = state.executor.enter();
  const int device = state.device == Device::cpu() ? INGOT_CPU : state.device.ordinal;
  void* instance = nullptr;
  check(plugin_.open(plugin_.user, name.c_str(), saved.data(), saved.size(), device, &instance));
  instance_.reset(instance, plugin_.close != nullptr ? plugin_.close : [](void*) {});
}

void PluginStep::run(std::span<void* const> addresses) {
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    tensors_[i].data = nullptr;
    for (std::int64_t* size = tensors_[i].shape; const Expr& extent : plan_.buffers[buffers_[i]].type.shape) {
      const std::int64_t now = extent.evaluate(state_.symbols);
      is_prepared_ &= std::exchange(*size++, now) == now;
    }
  }
  const ingot_operands operands{static_cast<int>(step_.inputs.size()), static_cast<int>(step_.outputs.size()),
                                tensors_.data(), tensors_.data() + step_.inputs.size()};
  if (!is_prepared_ && plugin_.prepare != nullptr)
    check(plugin_.prepare(instance_.get(), &operands, &workspace_bytes_));
  is_prepared_ = true;
  for (std::size_t i = 0; i < tensors_.size(); ++i) tensors_[i].data = addresses[buffers_[i]];
  check(plugin_.run(instance_.get(), &operands, state_.reserve(workspace_, workspace_bytes_), state_.stream));
}

void PluginStep::check(const char* error) const {
  if (error == nullptr) return;
  fail(ErrorCode::device, "the plugin {} failed at {}: {}", std::get<op::Plugin>(*step_.host_op).name,
       summary(step_.origins), error);
}

}  // namespace ingot
