#include "plugin/registry.h"

#include <mutex>

#include "base/fail.h"
#include "base/platform/platform.h"

namespace ingot {
namespace {

struct Plugins {
  std::mutex mutex;
  std::vector<ingot_plugin> latest_first;
};

// Never destroyed, so that static destructors may run engines.
Plugins& plugins() {
  static Plugins& instance = *new Plugins;
  return instance;
}

}  // namespace

void register_plugin(const ingot_plugin& plugin) {
  platform::keep_library_at(reinterpret_cast<void*>(plugin.run));
  const std::lock_guard lock(plugins().mutex);
  plugins().latest_first.insert(plugins().latest_first.begin(), plugin);
}

std::optional<ingot_plugin> find_plugin(const std::string& op) {
  std::unique_lock lock(plugins().mutex);
  const std::vector<ingot_plugin> all = plugins().latest_first;
  lock.unlock();
  for (const ingot_plugin& plugin : all) {
    if (plugin.implements(plugin.user, op.c_str()) != 0) return plugin;
  }
  return std::nullopt;
}

ingot_plugin plugin_for(const std::string& op) {
  if (const std::optional<ingot_plugin> plugin = find_plugin(op)) return *plugin;
  fail(ErrorCode::unsupported,
       "the engine needs a plugin for '{}'. Load its library first, as ingotexec --plugins=FILE.so does", op);
}

std::vector<std::string> plugin_ops(const Graph& graph) {
  std::vector<std::string> ops;
  const auto add_from = [&](const Graph& nested) { std::ranges::move(plugin_ops(nested), std::back_inserter(ops)); };
  for (const Node& node : graph.nodes) {
    if (const auto* plugin = std::get_if<op::Plugin>(&node.op)) ops.push_back(plugin->name);
    if (const auto* loop = std::get_if<op::Loop>(&node.op)) add_from(*loop->body);
    if (const auto* choice = std::get_if<op::If>(&node.op)) {
      add_from(*choice->then_branch);
      add_from(*choice->else_branch);
    }
  }
  return ops;
}

}  // namespace ingot
