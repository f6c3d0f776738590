// The words that the bindings are written in.
#pragma once

#include <functional>

#include "../extension/gil.h"
#include "values.h"

namespace ingot::python {

using namespace nvinfer1;      // NOLINT(google-build-using-namespace)
using namespace nb::literals;  // NOLINT(google-build-using-namespace)

/// Any call may log, so each releases the GIL: the thread that is logging may be waiting for it.
using Unlocked = nb::call_guard<WithoutGil>;

/// For Class::property(), from getName() and setName().
#define INGOT_GET(Name) [](auto& self) -> decltype(auto) { return self.get##Name(); }
#define INGOT_BOTH(Name) INGOT_GET(Name), [](auto& self, auto value) { self.set##Name(value); }

/// What a method or property returns keeps its object alive.
template <class T, class... Bases>
class Class : public nb::class_<T, Bases...> {
 public:
  using nb::class_<T, Bases...>::class_;

  Class& method(const char* name, auto function, const auto&... extras) {
    this->def(name, function, extras..., Unlocked(), nb::rv_policy::reference_internal);
    return *this;
  }
  /// For a function that touches Python's objects, and itself releases the GIL.
  Class& with_gil(const char* name, auto function, const auto&... extras) {
    this->def(name, function, extras..., nb::rv_policy::reference_internal);
    return *this;
  }
  Class& property(const char* name, auto get) {
    this->def_prop_ro(name, [get](T& self) -> decltype(auto) { return std::invoke(get, self); }, Unlocked());
    return *this;
  }
  Class& property(const char* name, auto get, auto set) {
    using Value = std::invoke_result_t<decltype(get), T&>;
    this->def_prop_rw(
        name, [get](T& self) { return get(self); }, [set](T& self, const Value& value) { set(self, value); },
        Unlocked());
    return *this;
  }
  /// A property that holds a Python object, which `attach` is given through an Adapter, or as null.
  template <class Adapter>
  Class& callback(const char* name, auto attach) {
    this->def_prop_rw(
        name, [name](T& self) { return kept(self, name); },
        [name, attach](T& self, nb::handle given) { std::invoke(attach, self, keep<Adapter>(self, name, given)); },
        nb::for_setter(nb::arg().none()));
    return *this;
  }
  /// Leaving a `with` block does nothing: the object goes when Python lets go of it.
  Class& usable_in_with() {
    this->def("__enter__", [](T& self) -> T& { return self; }, nb::rv_policy::none);
    this->def("__exit__", [](T& /*self*/, const nb::args& /*raised*/) {});
    return *this;
  }

  /// The object's class must have nb::dynamic_attr().
  static nb::dict store_of(const T& self) { return nb::borrow<nb::dict>(nb::find(self).attr("__dict__")); }
  static nb::object kept(const T& self, const std::string& slot) {
    return store_of(self).get(("_" + slot).c_str(), nb::none());
  }
  template <class Adapter>
  static Adapter* keep(const T& self, const std::string& slot, nb::handle given) {
    auto* adapter = given.is_none() ? nullptr : new Adapter(given);
    store_of(self)[("_" + slot).c_str()] = given;
    store_of(self)[("_adapter of " + slot).c_str()] =
        adapter == nullptr ? nb::none()
                           : nb::capsule(adapter, [](void* done) noexcept { delete static_cast<Adapter*>(done); });
    return adapter;
  }
};

/// For a class that adds nothing to its base.
template <class T, class Base>
Class<T, Base> define_bare(nb::module_& module, const char* name) {
  return {module, name};
}

/// Gives Python an object that the library made. It is deleted without the GIL.
template <class T>
std::shared_ptr<T> owned(T* made) {
  if (made == nullptr) return nullptr;
  return {made, [](T* done) { without_gil([&] { delete done; }); }};
}

/// The same for a constructor, which cannot give None.
template <class Make>
auto constructed(Make make) {
  auto made = owned(without_gil(make));
  if (!made) throw std::runtime_error("it could not be made. The logger has the reason");
  return made;
}

/// Element `index` of a sequence, counted as Python counts.
inline int checked_index(int index, int count) {
  if (index < -count || index >= count) throw nb::index_error();
  return index < 0 ? index + count : index;
}

void define_enumerations(nb::module_& module);
void define_layers(nb::module_& module);
void define_network(nb::module_& module);
void define_builder(nb::module_& module);
void define_runtime(nb::module_& module);
void define_plugins(nb::module_& module);

}  // namespace ingot::python
