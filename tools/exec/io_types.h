// --inputIOFormats and --outputIOFormats.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/model.h"
#include "options.h"

namespace ingot_tools::exec {

/// Reads "type:layout[+layout]" items, or layouts alone. Fails unless each allows the row-major layout.
std::vector<std::optional<ingot::DType>> parse_formats(std::string_view text);

/// Gives `tensors` the types that `formats` asks for, and adds those that change to `changed`.
void apply_formats(const IoFormats& formats, std::vector<ingot::TensorInfo>& tensors,
                   std::map<std::string, ingot::DType>& changed);

}  // namespace ingot_tools::exec
