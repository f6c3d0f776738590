// Plugins and creators that are written in Python, as the library's interfaces. Their base classes are in _plugins.py.
#pragma once

#include <deque>

#include "callbacks.h"

namespace ingot::python {

/// A copy of a Python PluginFieldCollection.
class Fields {
 public:
  const PluginFieldCollection* assign(nb::handle given);
  static nb::object to_python(const PluginFieldCollection* fields);

 private:
  std::deque<std::string> texts_;
  std::vector<PluginField> fields_;
  PluginFieldCollection collection_{};
};

/// The object itself if it came from a library, and otherwise an adapter that keeps it.
std::shared_ptr<IPluginV2> plugin_v2_of(nb::handle plugin);
std::shared_ptr<IPluginV3> plugin_v3_of(nb::handle plugin);
/// The same, kept for the rest of the process.
IPluginCreatorInterface& creator_of(nb::handle creator);

/// The Python object behind an adapter, or else a reference to the library's own.
template <class Interface>
nb::object object_of(Interface* native) {
  const auto* adapter = dynamic_cast<const Callback*>(native);
  return adapter != nullptr ? nb::borrow(adapter->object) : nb::cast(native, nb::rv_policy::reference);
}

/// An adapter that holds a reference to its object.
class Holding : public Callback {
 public:
  explicit Holding(nb::handle given) : Callback(given.inc_ref()) {
    if (given.is_none()) throw std::runtime_error("a plugin was expected, not None");
  }
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding() {
    if (nb::is_alive()) locked([&] { object.dec_ref(); });
  }

 protected:
  /// A new adapter for the result of a method.
  template <class Adapter>
  Adapter* adapted(const char* method, const auto&... arguments) const {
    return locked([&] { return new Adapter(object.attr(method)(arguments...)); });
  }
};

}  // namespace ingot::python
