// What a network says of its engine beyond the model. It is kept as JSON, in the engine's metadata.
#pragma once

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "common/formats.h"

namespace ingot::nv {

/// A shape input's values in one profile, by OptProfileSelector, in both of the widths that programs ask for.
struct ShapeValues {
  std::array<std::vector<std::int64_t>, 3> wide;
  std::array<std::vector<std::int32_t>, 3> narrow;
};
using ProfileValues = std::map<std::string, ShapeValues>;

struct Facts {
  static constexpr const char* kKey = "nvinfer.facts";

  /// The engine's name for an input or output that is not linear. A parsed model's own is taken.
  static std::string port_name(const std::string& name, const Format& format) {
    return format.is_linear() ? name : fmt::format("{} ({})", name, format.name());
  }
  static std::string debug_port(const std::string& name) { return name + " (debug)"; }

  std::map<std::string, Format> formats;
  std::vector<ProfileValues> values;
  std::set<std::string> shape_outputs;
  std::vector<std::string> debug_tensors;  ///< The engine's last outputs, which are no bindings.
  std::map<std::string, std::string> aliased_inputs;
  std::int64_t weights_bytes = -1;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Format, kind, channels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShapeValues, wide, narrow)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Facts, formats, values, shape_outputs, debug_tensors, aliased_inputs,
                                                weights_bytes)

}  // namespace ingot::nv
