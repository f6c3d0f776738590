// A plugin for the CPU: ClipTo(x), with the attribute `limit`. Load it with ingotexec --plugins=libclip_plugin.so.
#include <ingot/plugin.h>

#include <algorithm>
#include <cstring>

namespace {

int implements(void* /*user*/, const char* op) { return std::strcmp(op, "ClipTo") == 0 ? 1 : 0; }

const char* describe(void* /*user*/, ingot_node* node) {
  constexpr int kFloat = 1;
  if (node->input_count != 1 || node->output_count != 1) return "it has one input and one output";
  if (node->attribute_count != 1 || node->attributes[0].dtype != kFloat) return "it needs a float for its limit";
  node->inputs[0].dtype = kFloat;
  node->outputs[0] = node->inputs[0];
  ingot_save_state(node, node->attributes[0].data, sizeof(float));
  return nullptr;
}

const char* open(void* /*user*/, const char* /*op*/, const void* state, size_t bytes, int device, void** instance) {
  if (device != INGOT_CPU) return "it runs only on the CPU";
  if (bytes != sizeof(float)) return "the engine has another release's state for it";
  *instance = std::memcpy(new float, state, bytes);
  return nullptr;
}

const char* run(void* instance, const ingot_operands* operands, void* /*workspace*/, void* /*stream*/) {
  const ingot_tensor& x = operands->inputs[0];
  int64_t count = 1;
  for (int axis = 0; axis < x.rank; ++axis) count *= x.shape[axis];
  const float limit = *static_cast<float*>(instance);
  const auto* values = static_cast<const float*>(x.data);
  std::transform(values, values + count, static_cast<float*>(operands->outputs[0].data),
                 [=](float value) { return std::clamp(value, -limit, limit); });
  return nullptr;
}

void close(void* instance) { delete static_cast<float*>(instance); }

const ingot_plugin kPlugin{sizeof(ingot_plugin), nullptr, implements, describe, open, nullptr, run, close};
[[maybe_unused]] const char* const kFailure = ingot_register_plugin(&kPlugin);

}  // namespace
