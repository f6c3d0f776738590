#include "serve/core/json.h"

#include <algorithm>
#include <boost/json/parse.hpp>

#include "serve/core/text_file.h"

namespace ingot_tools::serve {
namespace {

const json::object& object_in(const json::value& value, std::string_view owner) {
  if (!value.is_object()) fail("{} must be a JSON object", owner);
  return value.get_object();
}

}  // namespace

json::value parse_json(std::string_view text, std::size_t most_bytes) {
  const std::size_t most_values = most_bytes / 8;
  const auto starts_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (text.size() > most_values && std::cmp_greater(std::ranges::count_if(text, starts_value), most_values))
    refuse(Status::too_large, "the JSON has over {} values (--max-request-mb). Send tensors as bytes", most_values);
  json::parse_options options;
  options.allow_infinity_and_nan = true;
  options.numbers = json::number_precision::precise;
  boost::system::error_code error;
  json::value value = json::parse(text, error, {}, options);
  if (error) fail("the request is not valid JSON: {}", error.message());
  return value;
}

std::string json_text(const json::value& value) { return only_utf8(json::serialize(value)); }

Fields::Fields(const json::value& value, std::string owner)
    : object_(object_in(value, owner)), owner_(std::move(owner)) {}

const json::value* Fields::find(std::string_view key) const {
  const json::value* value = object_.if_contains(key);
  return value != nullptr && value->is_null() ? nullptr : value;
}

Fields Fields::object(std::string_view key) const {
  static const json::value kNone = json::object();
  const json::value* value = find(key);
  if (value != nullptr && !value->is_object()) needs(key, "an object");
  return {value != nullptr ? *value : kNone, owner_};
}

const json::array& Fields::array(std::string_view key) const {
  static const json::array kNone;
  const json::value* value = find(key);
  if (value != nullptr && !value->is_array()) needs(key, "an array");
  return value != nullptr ? value->get_array() : kNone;
}

std::optional<std::string> Fields::text(std::string_view key) const {
  const json::value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) needs(key, "a string");
  return std::string(value->get_string());
}

std::optional<bool> Fields::flag(std::string_view key) const {
  const json::value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_bool()) needs(key, "true or false");
  return value->get_bool();
}

std::optional<double> Fields::number(std::string_view key) const {
  const json::value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number()) needs(key, "a number");
  return value->to_number<double>();
}

std::optional<std::int64_t> Fields::count(std::string_view key) const {
  const json::value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_int64() || value->get_int64() < 0) needs(key, "a whole number of at least 0");
  return value->get_int64();
}

void Fields::needs(std::string_view key, std::string_view kind) const {
  fail("{} needs \"{}\" to be {}", owner_, key, kind);
}

}  // namespace ingot_tools::serve
