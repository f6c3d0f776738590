// One list of fields for each plain struct drives its comparing, printing, hashing and serialisation.
#pragma once

#include <string_view>
#include <tuple>

/// Declares `kName`, `kFieldNames` (comma-separated) and `fields()`. Engine files store these names, so keep them.
/// A field given as `outer.inner` is named `inner`.
#define INGOT_FIELDS(name, ...)                                 \
  static constexpr std::string_view kName = name;               \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }               \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace ingot {

template <class T>
concept HasFields = requires(T value) { value.fields(); };

/// Calls `visit(name, field)` for each field, in order.
template <class T, class Visit>
void for_each_field(T& value, Visit&& visit) {
  std::string_view names = std::remove_const_t<T>::kFieldNames;
  [[maybe_unused]] auto next_name = [&names] {
    const std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(name.size() < names.size() ? name.size() + 2 : names.size());
    return name.substr(name.rfind('.') + 1);
  };
  std::apply([&](auto&... field) { (visit(next_name(), field), ...); }, value.fields());
}

/// Builds one visitor from several lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace ingot
