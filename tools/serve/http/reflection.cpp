#include "serve/http/reflection.h"

namespace ingot_tools::serve::http {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

/// `index` is -1 unless the field is repeated.
json::value value_of(const Message& m, const FieldDescriptor* f, int index) {
  const google::protobuf::Reflection& r = *m.GetReflection();
  const bool is_one = index < 0;
  switch (f->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return is_one ? r.GetBool(m, f) : r.GetRepeatedBool(m, f, index);
    case FieldDescriptor::CPPTYPE_INT32:
      return is_one ? r.GetInt32(m, f) : r.GetRepeatedInt32(m, f, index);
    case FieldDescriptor::CPPTYPE_INT64:
      return is_one ? r.GetInt64(m, f) : r.GetRepeatedInt64(m, f, index);
    case FieldDescriptor::CPPTYPE_UINT32:
      return is_one ? r.GetUInt32(m, f) : r.GetRepeatedUInt32(m, f, index);
    case FieldDescriptor::CPPTYPE_UINT64:
      return is_one ? r.GetUInt64(m, f) : r.GetRepeatedUInt64(m, f, index);
    case FieldDescriptor::CPPTYPE_STRING:
      return json::string(is_one ? r.GetString(m, f) : r.GetRepeatedString(m, f, index));
    case FieldDescriptor::CPPTYPE_ENUM:
      return json::string((is_one ? r.GetEnum(m, f) : r.GetRepeatedEnum(m, f, index))->name());
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return to_json(is_one ? r.GetMessage(m, f) : r.GetRepeatedMessage(m, f, index));
    default:
      return nullptr;  // Only inference has floats.
  }
}

json::object map_of(const json::array& entries) {
  json::object map;
  for (const json::value& entry : entries) {
    const json::value& key = entry.at("key");
    map[key.is_string() ? std::string(key.get_string()) : json::serialize(key)] = entry.at("value");
  }
  return map;
}

}  // namespace

json::object to_json(const Message& message) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  json::object object;
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor* field = type.field(i);
    if (field->is_repeated()) {
      json::array values;
      for (int j = 0; j < reflection.FieldSize(message, field); ++j) values.push_back(value_of(message, field, j));
      object[field->name()] = field->is_map() ? json::value(map_of(values)) : json::value(std::move(values));
    } else if (!field->has_presence() || reflection.HasField(message, field) || type.map_key() != nullptr) {
      object[field->name()] = value_of(message, field, -1);
    }
  }
  return object;
}

}  // namespace ingot_tools::serve::http
