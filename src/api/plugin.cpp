#include "ingot/plugin.h"

#include "plugin/description.h"
#include "plugin/registry.h"

int64_t ingot_dimension(ingot_node* node, ingot_arithmetic arithmetic, int64_t a, int64_t b) {
  return static_cast<ingot::Description*>(node)->apply(arithmetic, a, b);
}

ingot_range ingot_dimension_range(ingot_node* node, int64_t dimension) {
  return static_cast<ingot::Description*>(node)->range_of(dimension);
}

int32_t ingot_take_values(ingot_node* node, int32_t input, int64_t* values, int32_t most) {
  return static_cast<ingot::Description*>(node)->take_values(input, std::span(values, std::max(most, 0)));
}

int64_t ingot_size_from_output(ingot_node* node, int32_t output, int64_t most) {
  return static_cast<ingot::Description*>(node)->size_from_output(output, most);
}

void ingot_set_layout(ingot_node* node, int32_t operand, ingot_layout layout) {
  static_cast<ingot::Description*>(node)->layouts[operand] = layout;
}

void ingot_save_state(ingot_node* node, const void* state, size_t bytes) {
  static_cast<ingot::Description*>(node)->plugin_op.state.assign(static_cast<const char*>(state), bytes);
}

const char* ingot_register_plugin(const ingot_plugin* plugin) {
  if (plugin == nullptr || plugin->size != sizeof *plugin) return "set the table's size to sizeof(ingot_plugin)";
  if (plugin->implements == nullptr || plugin->describe == nullptr || plugin->run == nullptr) {
    return "a plugin needs implements(), describe() and run()";
  }
  ingot::register_plugin(*plugin);
  return nullptr;
}
