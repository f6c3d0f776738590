// JSON from clients, with errors that name what is wrong.
#pragma once

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <optional>

#include "serve/core/refusal.h"

namespace ingot_tools::serve {

namespace json = boost::json;

/// Takes NaN and Infinity too, as Python writes them. A value takes far more memory than its text, so there may be
/// only one for every 8 of `most_bytes`.
json::value parse_json(std::string_view text, std::size_t most_bytes);
/// Valid even if a string in it is not UTF-8.
std::string json_text(const json::value& value);
inline std::string json_string(std::string_view text) { return json_text(json::string(text)); }

/// The members of an object, which must outlive it. A member that is null counts as absent.
class Fields {
 public:
  /// `owner` is what messages call it.
  Fields(const json::value& value, std::string owner);

  const json::value* find(std::string_view key) const;
  const json::object& all() const { return object_; }
  /// These give an empty one if it is absent.
  Fields object(std::string_view key) const;
  const json::array& array(std::string_view key) const;

  std::optional<std::string> text(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  /// A whole number that is not negative.
  std::optional<std::int64_t> count(std::string_view key) const;

  [[noreturn]] void needs(std::string_view key, std::string_view kind) const;

 private:
  const json::object& object_;
  std::string owner_;
};

}  // namespace ingot_tools::serve
